/// A share of the service's work that a process can take on alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    Ingest,
    Refresh,
    Query,
    Schedules,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Ingest, Self::Refresh, Self::Query, Self::Schedules];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ingest => "ingest",
            Self::Refresh => "refresh",
            Self::Query => "query",
            Self::Schedules => "schedules",
        }
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::Ingest => "Store what comes from Kafka and OTLP",
            Self::Refresh => "Derive tasks and calls, and keep the files tidy; up to eight processes divide a lake",
            Self::Query => "Serve the dashboard, the API and Postgres",
            Self::Schedules => "Check alerts, run schedules and send both, and run the judges; one process at a time",
        }
    }
}
