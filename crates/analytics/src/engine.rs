use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider};
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::Expr;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use tracelake_assemble::Rules;
use tracelake_lake::Lake;
use tracelake_model::Time;

use crate::AnalyticsError;
use crate::catalogue::{Catalogue, in_memory};
use crate::error::Result;
use crate::scan::STORE_URL;
use crate::statement::{Arguments, plan};

/// Shared by the queries that run at once. Sorts and groupings spill to disk beyond it.
const QUERY_MEMORY_BYTES: usize = 4 << 30;

/// `[since, until)`, by the time that tasks started. The default is all time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Reads a time, a date in UTC, `now`, or an age such as `24h`.
pub fn parse_moment(text: &str, now: Time) -> Result<Time> {
    let age = if text == "now" { Some(Duration::ZERO) } else { humantime::parse_duration(text).ok() };
    let time = age.map(|age| now.minus(age)).or_else(|| tracelake_decode::parse_time(text, chrono_tz::UTC, None).ok());
    time.ok_or_else(|| {
        AnalyticsError::Usage(format!(
            "`{text}` is not a time (2026-11-02T09:00:00Z), a date (2026-11-02) or an age (24h)"
        ))
    })
}

/// Runs read-only SQL over one lake. Clones share their memory budget.
#[derive(Clone)]
pub struct Engine {
    pub(crate) lake: Lake,
    pub(crate) rules: Arc<Rules>,
    runtime: Arc<RuntimeEnv>,
}

/// Queries that all see the same versions of the tables.
pub(crate) struct Session {
    pub(crate) context: SessionContext,
    catalogue: Arc<Catalogue>,
}

impl Engine {
    pub fn new(lake: &Lake, rules: Rules) -> Result<Self> {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(QUERY_MEMORY_BYTES, 1.0).build_arc()?;
        runtime.register_object_store(ObjectStoreUrl::parse(STORE_URL)?.as_ref(), lake.store());
        Ok(Self { lake: lake.clone(), rules: Arc::new(rules), runtime })
    }

    /// `period` narrows `tasks` and `calls`.
    pub async fn sql(&self, query: &str, period: Period) -> Result<SendableRecordBatchStream> {
        Ok(self.session(period, Vec::new())?.plan(query, &Arguments::of(period)).await?.execute_stream().await?)
    }

    pub(crate) fn session(&self, mut period: Period, computed: Vec<Expr>) -> Result<Session> {
        // Otherwise a task from a wrong clock would be within "the last hour" for years.
        let tomorrow = self.lake.now().plus(Duration::from_secs(24 * 3600));
        period.until = period.until.or(period.since.filter(|since| *since < tomorrow).map(|_| tomorrow));

        let mut config =
            SessionConfig::new().with_information_schema(true).with_default_catalog_and_schema("lake", "public");
        config.options_mut().execution.time_zone = Some("UTC".into());
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;
        let mut context = SessionContext::new_with_config_rt(config, self.runtime.clone());
        datafusion_functions_json::register_all(&mut context)?;
        let (lake, rules) = (self.lake.clone(), self.rules.clone());
        let catalogue =
            Arc::new(Catalogue { lake, rules, period, computed, opened: Mutex::default(), versions: Mutex::default() });
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema("public", catalogue.clone())?;
        context.register_catalog("lake", Arc::new(schemas));
        Ok(Session { context, catalogue })
    }
}

impl Session {
    pub(crate) async fn plan(&self, query: &str, arguments: &Arguments) -> Result<DataFrame> {
        plan(&self.context, query, arguments).await
    }

    pub(crate) async fn collect(&self, query: &str, arguments: &Arguments) -> Result<Vec<RecordBatch>> {
        Ok(self.plan(query, arguments).await?.collect().await?)
    }

    pub(crate) async fn add_view(&self, name: &str, query: &str, arguments: &Arguments) -> Result<()> {
        self.catalogue.register_table(name.into(), self.plan(query, arguments).await?.into_view())?;
        Ok(())
    }

    pub(crate) fn add_rows(&self, name: &str, rows: RecordBatch) -> Result<()> {
        self.catalogue.register_table(name.into(), in_memory(rows)?)?;
        Ok(())
    }

    /// The Delta version that the queries so far have read a table at.
    pub(crate) fn version_of(&self, table: &str) -> Option<i64> {
        self.catalogue.versions.lock().unwrap_or_else(PoisonError::into_inner).get(table).copied()
    }
}
