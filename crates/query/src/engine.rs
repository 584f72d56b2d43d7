use std::sync::Arc;
use std::time::Duration;

use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tracelake_assemble::Rules;
use tracelake_model::ColumnDescription;
use tracelake_store::Lake;

use crate::arguments::Arguments;
use crate::catalogue::{CATALOGUE, Caches, Catalogue, SCHEMA, TASK_SPANS, descriptions, table_names, unnarrowed};
use crate::column_cache::ColumnCache;
use crate::computed::ComputedColumns;
use crate::dimension::KnownKeys;
use crate::error::Result;
use crate::files::{rollups, views};
use crate::one_pass::OnePassByNearlyUniqueKey;
use crate::period::Period;
use crate::recipe::Recipe;
use crate::rollup::RollupCache;
use crate::scan::STORE_URL;
use crate::scope::Scope;
use crate::session::Session;
use crate::sight::Sight;
use crate::success::HistoryCache;

/// Shared by the queries that run at once. Sorts and groupings spill to disk beyond it.
const QUERY_MEMORY_BYTES: usize = 4 << 30;
/// For decoded columns of `tasks`.
const CACHE_BYTES: usize = 384 << 20;
/// Roll-ups get this fraction of that beside it.
const ROLLUP_DIVISOR: usize = 6;

/// Runs read-only SQL over one lake. Clones share their memory budget.
#[derive(Clone)]
pub struct Engine {
    lake: Lake,
    rules: Arc<Rules>,
    /// Each session starts from a copy, since registering the functions takes longer than a small query does.
    state: Arc<SessionState>,
    computed: Arc<ComputedColumns>,
    place: Place,
    labels: Arc<HistoryCache>,
    pub(crate) known_keys: KnownKeys,
    sight: Sight,
}

/// Where the lake's files are read.
#[derive(Clone)]
enum Place {
    Here(Caches),
    Elsewhere(Arc<dyn Fn(SessionState) -> SessionState + Send + Sync>),
}

impl Engine {
    pub fn new(lake: &Lake, rules: Rules) -> Result<Self> {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(QUERY_MEMORY_BYTES, 1.0);
        Self::with(lake, Arc::new(rules), runtime, CACHE_BYTES)
    }

    /// The same lake, for queries that get this much memory and can reach no file of this machine, not even to spill to.
    pub fn confined(self, memory_bytes: usize) -> Result<Self> {
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory_bytes, 1.0).with_disk_manager_builder(no_disk);
        let engine = Self::with(&self.lake, self.rules, runtime, memory_bytes / 4)?;
        engine.state.runtime_env().deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        Ok(engine)
    }

    /// The same lake, for queries that other processes run. `adapt` gives each session the planner that sends them there.
    pub fn distributed(self, adapt: impl Fn(SessionState) -> SessionState + Send + Sync + 'static) -> Self {
        Self { place: Place::Elsewhere(Arc::new(adapt)), ..self }
    }

    /// The same engine for background work, which reads its lake [at leisure](Lake::at_leisure).
    pub fn at_leisure(&self) -> Self {
        Self { lake: self.lake.at_leisure(), ..self.clone() }
    }

    /// The same engine for someone who may read only this much.
    pub fn within(&self, sight: Sight) -> Self {
        let known_keys = if sight.only_labels.is_some() { Arc::default() } else { self.known_keys.clone() };
        Self { sight, known_keys, ..self.clone() }
    }

    /// The settings and functions that a plan of ours counts on, wherever it runs. Plans read the lake at [`Self::STORE_URL`].
    pub fn bare_state(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> datafusion::error::Result<SessionState> {
        let mut config = config.with_information_schema(true).with_default_catalog_and_schema(CATALOGUE, SCHEMA);
        config.options_mut().execution.time_zone = Some("UTC".into());
        // The check fails sound queries that group by a `coalesce`, over whether it can be NULL.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        // It would give each field that is taken from a struct, such as `success()`, a computation of its own.
        config.options_mut().optimizer.enable_leaf_expression_pushdown = false;
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime);
        let mut state =
            state.with_physical_optimizer_rule(Arc::new(OnePassByNearlyUniqueKey)).with_default_features().build();
        datafusion_functions_json::register_all(&mut state)?;
        crate::functions::register(&mut state)?;
        for aggregate in crate::percentile::aggregates() {
            state.register_udaf(aggregate.into())?;
        }
        state.register_udf(crate::one_pass::nearly_unique().into())?;
        Ok(state)
    }

    /// The name under which plans look for [`Lake::store`].
    pub const STORE_URL: &str = STORE_URL;

    fn with(lake: &Lake, rules: Arc<Rules>, runtime: RuntimeEnvBuilder, cache_bytes: usize) -> Result<Self> {
        let runtime = runtime.build_arc()?;
        runtime.register_object_store(ObjectStoreUrl::parse(STORE_URL)?.as_ref(), lake.store());
        let place = Place::Here(Caches {
            task_columns: Arc::new(ColumnCache::new(&lake.tasks, cache_bytes)),
            rollups: Arc::new(RollupCache::new(cache_bytes / ROLLUP_DIVISOR)),
        });
        let mut state = Self::bare_state(SessionConfig::new(), runtime)?;
        state.register_udf(Arc::new(Recipe::CostOn((*rules).clone()).into_function()))?;
        state.register_udf(Arc::new(Recipe::KnownCostOn((*rules).clone()).into_function()))?;
        state.register_udf(Arc::new(Recipe::PriceCatalogue(rules.catalogue.to_string()).into_function()))?;
        let state = Arc::new(state);
        Ok(Self {
            lake: lake.clone(),
            rules,
            computed: ComputedColumns::of_calls(state.clone(), lake.calls.plain_schema()).into(),
            state,
            place,
            labels: Arc::default(),
            known_keys: Arc::default(),
            sight: Sight::default(),
        })
    }

    pub fn lake(&self) -> &Lake {
        &self.lake
    }

    /// The rules that SQL's own prices follow.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn columns(&self) -> Vec<ColumnDescription> {
        descriptions(&self.lake)
    }

    /// Whether the name is that of one of the lake's tables or views.
    pub(crate) fn has_table(&self, name: &str) -> bool {
        let views = views().chain(rollups()).map(|(view, _)| view);
        table_names(&self.lake).chain(views).chain([TASK_SPANS]).any(|known| known == name)
            || unnarrowed(&self.lake, name).is_some()
    }

    pub async fn sql(&self, query: &str, period: Period) -> Result<SendableRecordBatchStream> {
        Ok(self.session(period.into())?.plan(query, &Arguments::of(period)).await?.execute_stream().await?)
    }

    pub fn session(&self, mut scope: Scope) -> Result<Session> {
        // Otherwise a task from a wrong clock would be within "the last hour" for years.
        let tomorrow = self.lake.now().plus(Duration::from_secs(24 * 3600));
        if scope.period.until.is_none() && scope.period.since.is_some_and(|since| since < tomorrow) {
            scope.period.until = Some(tomorrow);
        }

        let state = SessionState::clone(&self.state);
        let (state, caches) = match &self.place {
            Place::Here(caches) => (state, Some(caches.clone())),
            Place::Elsewhere(adapt) => (adapt(state), None),
        };
        let catalogue = Catalogue {
            lake: self.lake.clone(),
            rules: self.rules.clone(),
            computed: self.computed.clone(),
            caches,
            labels: self.labels.clone(),
            eras: OnceCell::new(),
            scope,
            sight: self.sight.clone(),
            opened: Mutex::default(),
            snapshots: Mutex::default(),
        };
        Session::new(state, catalogue)
    }
}
