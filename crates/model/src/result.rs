use crate::row::row;
use crate::{Text, Time};

row! {
    /// One run of a scheduled report or job.
    pub struct ScheduledResult {
        /// The schedule's name.
        pub schedule: Text,
        /// report, or the name of a job.
        pub analysis: Text,
        /// The time that the run was scheduled for.
        pub due_at: Time,
        /// When it ran, which is later if it was made up.
        pub ran_at: Time,
        /// The start of the period that it covers.
        pub since: Option<Time>,
        /// The end of that period.
        pub until: Time,
        /// JSON: the report, or the job's columns and rows; NULL if the run failed.
        pub result: Option<Text>,
        /// Why the run failed.
        pub error: Option<Text>,
    }
}
