use std::borrow::Cow;

use crate::shard::Shard;

/// Names a number that a table keeps beside its files, and that changes with them or not at all. Each is one of Delta's
/// `txn` actions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Marker {
    /// The offset after the last stored record of a source, such as a Kafka partition.
    Offset(String),
    /// The version of `spans` up to which `tasks` has read.
    SpansCursor(Shard),
    /// The version of `spans` after which running tasks may have spans that their rows do not show yet.
    Replay(Shard),
    /// The version of `scores` up to which `tasks` has read.
    ScoresCursor(Shard),
    /// A random number that the process which derives the shard has chosen. It fences those that did so before.
    Owner(Shard),
    /// The version of `spans` at which a command last asked for pending rows to be folded in.
    SweepRequest,
    /// The fingerprint of the rules that the rows were derived under, or zero while they are being renewed.
    Rules,
    /// The same for the rules other than prices.
    Assembly,
    /// What the rows are being renewed for, or zero if they are not.
    Renewal,
    /// The version of this table up to which its files are yet to be renewed.
    Stale,
    /// The version of `spans` up to which a renewal assembles their traces again.
    RenewedSpans,
    /// It has done so for the files that were written up to this time.
    RenewedUntil,
    /// Names the last piece of a renewal that went by `calls`. The two tables differ in it after a crash between them.
    Repriced,
    /// One while `forget` may have given traces new ids in only some of the tables.
    Renaming,
    /// When facts were last taken back. `tasks` holds the value that it has been derived anew for.
    Withdrawn,
    /// No sealed row has a later time than this.
    Sealed,
    /// The id of the file of pending rows, or zero if there is none.
    Pending(Shard),
    /// Rows from before this time may have expired.
    ExpiredBefore,
    /// Rows from before this time have lost their text, in the files up to the next marker's version.
    TextExpiredBefore,
    TextCursor,
    /// A digest of the attributes that were kept as labels.
    TextLabels,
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
            Self::SpansCursor(shard) => format!("tracelake/cursor/spans/{}", shard.0).into(),
            Self::Replay(shard) => format!("tracelake/replay/{}", shard.0).into(),
            Self::ScoresCursor(shard) => format!("tracelake/cursor/scores/{}", shard.0).into(),
            Self::Owner(shard) => format!("tracelake/owner/{}", shard.0).into(),
            Self::SweepRequest => "tracelake/sweep-request".into(),
            Self::Rules => "tracelake/rules".into(),
            Self::Assembly => "tracelake/assembly".into(),
            Self::Renewal => "tracelake/renewal".into(),
            Self::Stale => "tracelake/renewal/stale".into(),
            Self::RenewedSpans => "tracelake/renewal/spans".into(),
            Self::RenewedUntil => "tracelake/renewal/until".into(),
            Self::Repriced => "tracelake/renewal/repriced".into(),
            Self::Renaming => "tracelake/renaming".into(),
            Self::Withdrawn => "tracelake/withdrawn".into(),
            Self::Sealed => "tracelake/sealed".into(),
            Self::Pending(shard) => format!("tracelake/pending/{}", shard.0).into(),
            Self::ExpiredBefore => "tracelake/expired-before".into(),
            Self::TextExpiredBefore => "tracelake/text/expired-before".into(),
            Self::TextCursor => "tracelake/text/cursor".into(),
            Self::TextLabels => "tracelake/text/labels".into(),
            Self::LastAlert => "tracelake/last-alert".into(),
            Self::Schedule(name) => format!("tracelake/schedule/{name}").into(),
            Self::Judged => "tracelake/judged".into(),
            Self::Rows => "tracelake/rows".into(),
            Self::Swept => "tracelake/swept".into(),
        }
    }

    /// Format 1 had no shards. Its one marker stands for each shard until that has its own.
    pub(crate) fn id_in_format_1(&self) -> Option<&'static str> {
        match self {
            Self::SpansCursor(_) | Self::Replay(_) => Some("tracelake/cursor/spans"),
            Self::ScoresCursor(_) => Some("tracelake/cursor/scores"),
            Self::Pending(_) => Some("tracelake/pending"),
            _ => None,
        }
    }
}
