use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tracelake_analyses::budget::Budget;
use tracelake_analyses::canary::CanaryRequest;
use tracelake_analyses::drift::DriftSettings;
use tracelake_assemble::Rules;
use tracelake_derive::{RefreshSettings, UpkeepSettings};
use tracelake_ingest::{Pushes, TopicReader};
use tracelake_mask::Masker;
use tracelake_query::workers::{SqlLimits, WorkerLaunch};
use tracelake_query::{Engine, QueryError};
use tracelake_store::Lake;

use crate::access::AccessSettings;
use crate::alerts::AlertSettings;
use crate::judging::Judge;
use crate::logged_jobs::LoggedJob;
use crate::role::Role;
use crate::schedule::Schedule;
use crate::tls::Certificate;

/// Everything that a server is to do. Running it takes it apart, and no part sees the whole.
pub struct Service {
    pub roles: Vec<Role>,
    pub lake: Lake,
    pub rules: Rules,
    pub refresh: RefreshSettings,
    pub upkeep: UpkeepSettings,
    /// Read only by the role that ingests. To the others they say that spans may be waiting.
    pub topics: Option<TopicReader>,
    pub pushes: Pushes,
    pub jobs: Vec<LoggedJob>,
    pub jobs_folder: Option<PathBuf>,
    pub judges: Vec<Judge>,
    pub schedules: Vec<Schedule>,
    pub budgets: Vec<Budget>,
    pub drift: DriftSettings,
    pub alerts: AlertSettings,
    pub canaries: BTreeMap<String, CanaryRequest>,
    pub sql: SqlLimits,
    pub sql_worker: WorkerLaunch,
    pub access: AccessSettings,
    pub certificate: Option<Arc<Certificate>>,
    pub idle_timeout: Duration,
    /// For the queries that the audit notes.
    pub masker: Masker,
    /// Names that browsers may reach it by, beyond `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// Where people reach the dashboard, for the links in messages.
    pub url: Option<String>,
}

impl Service {
    /// Fails on a rule, a schedule, a judge or a logged job that cannot be planned, and so would never give anything.
    pub async fn check(&self) -> Result<()> {
        let engine = Engine::new(&self.lake, self.rules.clone())?;
        for rule in &self.alerts.rule {
            if let Err(mistake @ QueryError::Usage(_)) = rule.check(&engine).await {
                return Err(mistake.into());
            }
        }
        for schedule in &self.schedules {
            if let Err(error) = schedule.work.check(&engine).await {
                return Err(QueryError::Usage(format!("in the schedule `{}`: {error}", schedule.name)).into());
            }
        }
        for judge in &self.judges {
            judge.check(&engine).await.map_err(|error| QueryError::Usage(error.to_string()))?;
        }
        for LoggedJob { job, request, .. } in &self.jobs {
            if let Err(QueryError::Usage(mistake)) = job.check(&engine, request).await {
                return Err(QueryError::Usage(format!("in the [[serve.job]] `{}`: {mistake}", job.name)).into());
            }
        }
        Ok(())
    }

    /// The dimensions that budgets and drift go by. One that no task has would leave them silent.
    pub(crate) fn watched_dimensions(&self) -> Vec<String> {
        self.budgets.iter().flat_map(Budget::dimensions).map(Into::into).chain(self.drift.by.clone()).collect()
    }
}
