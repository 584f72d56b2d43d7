use crate::row::row;
use crate::{Text, Time};

row! {
    /// A canary verdict that was given, with what is needed to audit it.
    pub struct VerdictRecord {
        /// When it was given.
        pub time: Time,
        /// The baseline arm.
        pub baseline: Text,
        /// The candidate arm.
        pub candidate: Text,
        /// promote, rollback or wait.
        pub verdict: Text,
        /// Who asked: cli, api, flagger or schedule.
        pub asked_by: Text,
        /// The Delta version of `tasks` that it was computed from.
        pub tasks_version: i64,
        /// JSON: the settings that it was asked with.
        pub settings: Text,
        /// JSON: the whole result, with the horizon, steps and margins that were used.
        pub result: Text,
    }
}
