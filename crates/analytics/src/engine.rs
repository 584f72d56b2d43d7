use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider};
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::Expr;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use serde::de::DeserializeOwned;
use tracelake_assemble::Rules;
use tracelake_lake::{ColumnCache, Lake};
use tracelake_model::Time;

use crate::catalogue::{Catalogue, in_memory};
use crate::error::Result;
use crate::one_pass::OnePassByUnit;
use crate::scan::STORE_URL;
use crate::statement::{Arguments, plan, read_only};
use crate::{AnalyticsError, Records};

/// Shared by the queries that run at once. Sorts and groupings spill to disk beyond it.
const QUERY_MEMORY_BYTES: usize = 4 << 30;
/// For decoded columns of `tasks`.
const CACHE_BYTES: usize = 384 << 20;

/// `[since, until)`, by the time that tasks started. The default is all time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Reads a time, a date in UTC, `now`, or an age such as `24h`.
pub fn parse_moment(text: &str, now: Time) -> Result<Time> {
    parse_local_moment(text, now, chrono_tz::UTC)
}

/// As [`parse_moment`], with a date or a time that names no offset read in `zone`.
pub fn parse_local_moment(text: &str, now: Time, zone: chrono_tz::Tz) -> Result<Time> {
    if let Ok(date) = text.parse() {
        return Ok(crate::calendar::start_of(date, zone));
    }
    let age = if text == "now" { Some(Duration::ZERO) } else { humantime::parse_duration(text).ok() };
    let time = age.map(|age| now.minus(age)).or_else(|| tracelake_decode::parse_time(text, zone, None).ok());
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
    task_columns: Arc<ColumnCache>,
}

/// Queries that all see the same versions of the tables.
pub struct Session {
    pub(crate) context: SessionContext,
    catalogue: Arc<Catalogue>,
}

impl Engine {
    pub fn new(lake: &Lake, rules: Rules) -> Result<Self> {
        Self::with(
            lake,
            Arc::new(rules),
            RuntimeEnvBuilder::new().with_memory_limit(QUERY_MEMORY_BYTES, 1.0),
            CACHE_BYTES,
        )
    }

    /// The same lake, for queries that get this much memory and can reach no file of this machine, not even to spill to.
    pub fn confined(self, memory_bytes: usize) -> Result<Self> {
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory_bytes, 1.0).with_disk_manager_builder(no_disk);
        let engine = Self::with(&self.lake, self.rules, runtime, memory_bytes / 4)?;
        engine.runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        Ok(engine)
    }

    fn with(lake: &Lake, rules: Arc<Rules>, runtime: RuntimeEnvBuilder, cache_bytes: usize) -> Result<Self> {
        let runtime = runtime.build_arc()?;
        runtime.register_object_store(ObjectStoreUrl::parse(STORE_URL)?.as_ref(), lake.store());
        Ok(Self {
            lake: lake.clone(),
            rules,
            runtime,
            task_columns: Arc::new(ColumnCache::new(&lake.tasks, cache_bytes)),
        })
    }

    /// For a caller that parses statements itself.
    pub fn open_session(&self) -> Result<Session> {
        self.session(Period::default(), Vec::new())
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
        // The check fails sound queries that group by a `coalesce`, over whether it can be NULL.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(self.runtime.clone());
        let state = state.with_physical_optimizer_rule(Arc::new(OnePassByUnit));
        let mut context = SessionContext::new_with_state(state.with_default_features().build());
        datafusion_functions_json::register_all(&mut context)?;
        crate::functions::register(&context, &self.rules);
        let (lake, rules) = (self.lake.clone(), self.rules.clone());
        let catalogue = Arc::new(Catalogue {
            lake,
            rules,
            task_columns: self.task_columns.clone(),
            period,
            computed,
            opened: Mutex::default(),
            snapshots: Mutex::default(),
        });
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema("public", catalogue.clone())?;
        context.register_catalog("lake", Arc::new(schemas));
        Ok(Session { context, catalogue })
    }
}

impl Session {
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Refuses a statement that does more than read. `query` is the text that it was parsed from.
    pub async fn plan_parsed(&self, statement: ast::Statement, query: &str) -> Result<DataFrame> {
        self.add_views_named_in(query).await?;
        read_only(&self.context, Statement::Statement(Box::new(statement))).await
    }

    pub(crate) async fn plan(&self, query: &str, arguments: &Arguments) -> Result<DataFrame> {
        self.add_views_named_in(query).await?;
        plan(&self.context, query, arguments).await
    }

    async fn add_views_named_in(&self, query: &str) -> Result<()> {
        for (name, view) in crate::queries::within("views").filter(|(name, _)| query.to_lowercase().contains(name)) {
            let view = plan(&self.context, view, &Arguments::default()).await?.into_view();
            self.catalogue.register_table(name.into(), view)?;
        }
        Ok(())
    }

    pub(crate) async fn collect(&self, query: &str, arguments: &Arguments) -> Result<Vec<RecordBatch>> {
        Ok(self.plan(query, arguments).await?.collect().await?)
    }

    pub(crate) async fn rows<T: DeserializeOwned>(&self, query: &str, arguments: &Arguments) -> Result<Vec<T>> {
        let records = Records::collect(self.plan(query, arguments).await?.execute_stream().await?).await?;
        let read = |row| serde_json::from_value(serde_json::Value::Object(row));
        Ok(records
            .objects()
            .map(read)
            .collect::<serde_json::Result<_>>()
            .map_err(|error| DataFusionError::Internal(error.to_string()))?)
    }

    /// Runs the query now, and keeps its rows under a name.
    pub(crate) async fn add_result(&self, name: &str, query: &str, arguments: &Arguments) -> Result<()> {
        self.catalogue.register_table(name.into(), self.plan(query, arguments).await?.cache().await?.into_view())?;
        Ok(())
    }

    pub(crate) async fn add_view(&self, name: &str, query: &str, arguments: &Arguments) -> Result<()> {
        self.catalogue.register_table(name.into(), self.plan(query, arguments).await?.into_view())?;
        Ok(())
    }

    pub(crate) fn add_rows(&self, name: &str, rows: RecordBatch) -> Result<()> {
        self.catalogue.register_table(name.into(), in_memory(rows)?)?;
        Ok(())
    }

    /// Fixes the versions of these tables now, and not when a query first needs each.
    pub(crate) async fn pin(&self, tables: &[&str]) -> Result<()> {
        for table in self.catalogue.lake.tables().into_iter().filter(|table| tables.contains(&table.name())) {
            let snapshot = table.snapshot().await?;
            self.catalogue.snapshots().insert(table.name().into(), snapshot);
        }
        Ok(())
    }

    /// A session over another period, with the versions that this one has fixed so far.
    pub(crate) fn narrowed(&self, engine: &Engine, period: Period) -> Result<Self> {
        let session = engine.session(period, Vec::new())?;
        session.catalogue.snapshots().clone_from(&self.catalogue.snapshots());
        Ok(session)
    }

    /// The Delta version that the queries so far have read a table at.
    pub(crate) fn version_of(&self, table: &str) -> Option<i64> {
        self.catalogue.snapshots().get(table).map(|snapshot| snapshot.version)
    }
}
