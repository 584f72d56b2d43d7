use arrow_schema::SchemaRef;

use crate::{
    Alert, AuditEntry, Call, ColumnDescription, Judgement, Reject, Row, ScheduledResult, Score, Span, Task,
    VerdictRecord,
};

/// One of the tables that a lake stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TableKind {
    Spans,
    Scores,
    Rejects,
    Tasks,
    Calls,
    Alerts,
    Verdicts,
    Results,
    Judgements,
    Audit,
}

impl TableKind {
    /// Its name in SQL, and its folder's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spans => "spans",
            Self::Scores => "scores",
            Self::Rejects => "rejects",
            Self::Tasks => "tasks",
            Self::Calls => "calls",
            Self::Alerts => "alerts",
            Self::Verdicts => "verdicts",
            Self::Results => "results",
            Self::Judgements => "judgements",
            Self::Audit => "audit",
        }
    }

    /// Whether its rows are computed from other tables, and so can be computed again.
    pub fn is_derived(self) -> bool {
        matches!(self, Self::Tasks | Self::Calls)
    }

    /// The column whose range is noted for each file.
    pub fn time_column(self) -> &'static str {
        match self {
            Self::Spans | Self::Tasks => "start_time",
            Self::Scores | Self::Rejects => "received_at",
            Self::Calls => "task_start_time",
            Self::Alerts => "resolved_at",
            Self::Verdicts | Self::Judgements | Self::Audit => "time",
            Self::Results => "ran_at",
        }
    }

    /// The column by which single values are looked up, and which so has a bloom filter.
    pub fn filtered_column(self) -> Option<&'static str> {
        matches!(self, Self::Spans | Self::Calls).then_some("trace_id")
    }

    /// Whether only tracelake's SQL has the column's values.
    pub fn computes(self, column: &str) -> bool {
        self == Self::Calls && Call::COMPUTED_COLUMNS.contains(&column)
    }

    /// Its Arrow schema, and the same columns with their meanings.
    pub fn shape(self) -> (SchemaRef, Vec<ColumnDescription>) {
        match self {
            Self::Spans => self.shape_of::<Span>(),
            Self::Scores => self.shape_of::<Score>(),
            Self::Rejects => self.shape_of::<Reject>(),
            Self::Tasks => self.shape_of::<Task>(),
            Self::Calls => self.shape_of::<Call>(),
            Self::Alerts => self.shape_of::<Alert>(),
            Self::Verdicts => self.shape_of::<VerdictRecord>(),
            Self::Results => self.shape_of::<ScheduledResult>(),
            Self::Judgements => self.shape_of::<Judgement>(),
            Self::Audit => self.shape_of::<AuditEntry>(),
        }
    }

    fn shape_of<R: Row>(self) -> (SchemaRef, Vec<ColumnDescription>) {
        (R::schema(), ColumnDescription::of::<R>(self.name()))
    }
}

impl std::fmt::Display for TableKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
