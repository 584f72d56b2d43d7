use std::borrow::Cow;

/// Names a number that a table keeps beside its files, and that changes with them or not at all. Each is one of Delta's
/// `txn` actions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Marker {
    /// The offset after the last stored record of a source, such as a Kafka partition.
    Offset(String),
    /// The version of `spans` up to which a derived table has read.
    SpansCursor,
    /// The version of `scores` up to which a derived table has read.
    ScoresCursor,
    /// The fingerprint of the rules that the rows were derived under.
    Rules,
    /// When facts were last taken back. `tasks` holds the value that it has been derived anew for.
    Withdrawn,
    /// No sealed row has a later time than this.
    Sealed,
    /// The id of the file of pending rows, or zero if there is none.
    Pending,
    /// Rows from before this time may have expired.
    ExpiredBefore,
    /// The highest id that an alert has had.
    LastAlert,
    /// The time up to which the runs of the named schedule are stored.
    Schedule(String),
    /// How many batches of scores the judges have stored. It fences a process that has lost its lease.
    Judged,
    /// The rows that commits have added, less those that they meant to remove. A check holds the files to it.
    Rows,
    /// Uncommitted files that were written up to this time may have been deleted, so no commit may add one.
    Swept,
}

impl Marker {
    /// Its `appId` in the log, which is part of the lake's format.
    pub(crate) fn id(&self) -> Cow<'_, str> {
        match self {
            Self::Offset(source) => source.into(),
            Self::SpansCursor => "tracelake/cursor/spans".into(),
            Self::ScoresCursor => "tracelake/cursor/scores".into(),
            Self::Rules => "tracelake/rules".into(),
            Self::Withdrawn => "tracelake/withdrawn".into(),
            Self::Sealed => "tracelake/sealed".into(),
            Self::Pending => "tracelake/pending".into(),
            Self::ExpiredBefore => "tracelake/expired-before".into(),
            Self::LastAlert => "tracelake/last-alert".into(),
            Self::Schedule(name) => format!("tracelake/schedule/{name}").into(),
            Self::Judged => "tracelake/judged".into(),
            Self::Rows => "tracelake/rows".into(),
            Self::Swept => "tracelake/swept".into(),
        }
    }
}
