//! What Postgres clients ask about the server itself: its tables, its version and its settings.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::catalog::{CatalogProvider, SchemaProvider};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::setup_pg_catalog;

pub(super) const CATALOGUE: &str = "lake";
/// Of the functions that come with the catalogue and do not start with `pg_`.
const FUNCTION_PREFIXES: [&str; 7] =
    ["current_", "session_user", "has_", "format_type", "_ident", "array_upper", "array_lower"];

/// What `SHOW` answers. `SET` may give one of these its present value, or any value if that is empty.
const SETTINGS: &[(&str, &str)] = &[
    ("application_name", ""),
    ("bytea_output", "hex"),
    ("client_encoding", "UTF8"),
    ("client_min_messages", ""),
    ("datestyle", "ISO"),
    ("extra_float_digits", ""),
    ("search_path", "public"),
    ("server_version", "16.6"),
    ("server_version_num", "160006"),
    ("standard_conforming_strings", "on"),
    ("timezone", "UTC"),
    ("transaction_isolation", "read committed"),
    ("transaction_isolation_level", "read committed"),
    ("transaction_read_only", "on"),
];

pub(super) fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

pub(super) fn setting(name: &str) -> Option<&'static (&'static str, &'static str)> {
    SETTINGS.iter().find(|(known, _)| letters(known) == letters(name))
}

pub(super) fn is_mentioned(sql: &str) -> bool {
    ["pg_", "regclass", "information_schema"].iter().any(|word| sql.to_lowercase().contains(word))
}

/// Clients carry a table's number from one query to the next, which may run in another worker. Numbers are given out
/// as tables are first listed, so every session lists them in the same order before anything else.
pub(super) async fn install(context: &SessionContext, sql: &str) -> Result<()> {
    register_identity(context);
    // Loading the catalogue takes longer than a small query does.
    if !is_mentioned(sql) && !FUNCTION_PREFIXES.iter().any(|prefix| sql.to_lowercase().contains(prefix)) {
        return Ok(());
    }
    setup_pg_catalog(context, CATALOGUE, EmptyContextProvider)?;
    context.register_catalog(
        CATALOGUE,
        Arc::new(InOrder(context.catalog(CATALOGUE).context("the session has no catalogue")?)),
    );
    if is_mentioned(sql) {
        context.sql("SELECT oid FROM pg_catalog.pg_class").await?.collect().await?;
    }
    Ok(())
}

#[derive(Debug)]
struct InOrder(Arc<dyn CatalogProvider>);

impl CatalogProvider for InOrder {
    fn schema_names(&self) -> Vec<String> {
        let mut names = self.0.schema_names();
        names.sort();
        names
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        self.0.schema(name)
    }
}

/// Clients such as Grafana and SQLAlchemy ask which Postgres this is before anything else.
fn register_identity(context: &SessionContext) {
    let version = |_: &[ColumnarValue]| {
        Ok(ColumnarValue::Scalar(concat!("PostgreSQL 16.6 (tracelake ", env!("CARGO_PKG_VERSION"), ")").into()))
    };
    let current_setting = |names: &[ColumnarValue]| {
        let names = ColumnarValue::values_to_arrays(names)?;
        let values: StringArray = names[0].as_string::<i32>().iter().map(|name| Some(setting(name?)?.1)).collect();
        Ok(ColumnarValue::Array(Arc::new(values)))
    };
    context.register_udf(create_udf("version", Vec::new(), DataType::Utf8, Volatility::Stable, Arc::new(version)));
    context.register_udf(create_udf(
        "current_setting",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Stable,
        Arc::new(current_setting),
    ));
}
