use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use serde::de::DeserializeOwned;

use crate::catalogue::{CATALOGUE, Catalogue, SCHEMA, in_memory};
use crate::error::Result;
use crate::statement::{Arguments, plan, read_only};
use crate::{Engine, Period, Records};

/// Queries that all see the same versions of the tables.
pub struct Session {
    pub(crate) context: SessionContext,
    catalogue: Arc<Catalogue>,
}

impl Session {
    pub(crate) fn new(state: SessionState, catalogue: Catalogue) -> Result<Self> {
        let (context, catalogue) = (SessionContext::new_with_state(state), Arc::new(catalogue));
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema(SCHEMA, catalogue.clone())?;
        context.register_catalog(CATALOGUE, Arc::new(schemas));
        Ok(Self { context, catalogue })
    }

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
