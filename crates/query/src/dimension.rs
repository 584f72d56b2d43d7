//! A dimension is what tasks are grouped or filtered by: a column of `tasks`, or `attributes.KEY`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, cast, ident, lit};
use parking_lot::Mutex;
use serde::Deserialize;
use tracelake_model::{Row, Task};

use crate::arguments::{Arguments, literal};
use crate::engine::Engine;
use crate::error::{QueryError, Result, unknown};
use crate::period::Period;

pub const ATTRIBUTE_PREFIX: &str = "attributes.";
const MOST_KEYS_LISTED: usize = 30;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The keys that some task has been seen to have.
pub(crate) type KnownKeys = Arc<Mutex<BTreeSet<String>>>;

/// The dimension's value, checked and never pasted into SQL.
pub fn task_column(name: &str) -> Result<Expr> {
    let columns: Vec<_> = Task::COLUMNS.iter().map(|(name, _)| *name).collect();
    match name.strip_prefix(ATTRIBUTE_PREFIX) {
        Some(key) => Ok(datafusion_functions_json::udfs::json_as_text_udf().call(vec![ident("attributes"), lit(key)])),
        None if columns.contains(&name) => Ok(ident(name)),
        None => Err(unknown("task column", name, &[&columns[..], &["attributes.KEY"]].concat())),
    }
}

/// Its value as text.
pub fn task_text(name: &str) -> Result<Expr> {
    let is_text = Task::schema().field_with_name(name).map_or(true, |field| field.data_type().is_string());
    Ok(if is_text { task_column(name)? } else { cast(task_column(name)?, DataType::Utf8) })
}

/// The same as SQL, for a query that a person is shown.
pub fn task_text_as_sql(name: &str) -> Result<String> {
    task_column(name)?;
    Ok(match name.strip_prefix(ATTRIBUTE_PREFIX) {
        Some(key) => format!("(attributes ->> {})", literal(&key.into())),
        None if task_text(name)? == ident(name) => name.into(),
        None => format!("CAST({name} AS VARCHAR)"),
    })
}

/// An empty value matches where the dimension is unknown.
pub fn has_value(name: &str, value: &str) -> Result<Expr> {
    Ok(if value.is_empty() { task_column(name)?.is_null() } else { task_text(name)?.eq(lit(value)) })
}

/// Reads `DIMENSION=VALUE`.
pub fn parse_condition(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| {
        QueryError::Usage(format!("`{text}` is not DIMENSION=VALUE, such as task_type=refund or attributes.region=eu"))
    })?;
    task_column(name.trim())?;
    Ok((name.trim().into(), value.into()))
}

#[derive(Deserialize)]
struct Key {
    key: String,
}

impl Engine {
    /// Fails on a column that there is not, and on an attribute that none of the lake's tasks has, if it has any tasks.
    pub async fn check_dimensions(&self, names: &[impl AsRef<str>]) -> Result<()> {
        for name in names {
            task_column(name.as_ref())?;
            if let Some(key) = name.as_ref().strip_prefix(ATTRIBUTE_PREFIX)
                && !self.known_keys.lock().contains(key)
            {
                self.look_for(key).await?;
            }
        }
        Ok(())
    }

    /// Each text is `DIMENSION=VALUE`.
    pub async fn conditions(&self, texts: &[String]) -> Result<Vec<Expr>> {
        let mut conditions = Vec::new();
        for text in texts {
            let (name, value) = parse_condition(text)?;
            self.check_dimensions(&[&name]).await?;
            conditions.push(has_value(&name, &value)?);
        }
        Ok(conditions)
    }

    async fn look_for(&self, key: &str) -> Result<()> {
        let tasks = self.lake().tasks.snapshot().await?;
        if tasks.files().iter().all(|file| file.holds_running) {
            return Ok(());
        }
        let newest = tasks.newest(self.lake().now());
        let last_day = Period { since: newest.map(|newest| newest.minus(DAY)), until: None };
        let arguments = Arguments::default().with("key", key);
        let any = "SELECT $key AS key FROM tasks WHERE json_contains(attributes, $key) LIMIT 1";
        for period in [last_day, Period::default()] {
            if !self.session(period.into())?.rows::<Key>(any, &arguments).await?.is_empty() {
                self.known_keys.lock().insert(key.into());
                return Ok(());
            }
        }
        let some = "SELECT DISTINCT unnest(json_object_keys(attributes)) AS key
            FROM (SELECT attributes FROM tasks WHERE attributes IS NOT NULL LIMIT 50000)";
        let mut keys: Vec<Key> = self.session(last_day.into())?.rows(some, &Arguments::default()).await?;
        let likeness = |other: &Key| strsim::jaro_winkler(key, &other.key);
        keys.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then(a.key.cmp(&b.key)));
        let nearest: Vec<&str> = keys.iter().take(MOST_KEYS_LISTED).map(|other| other.key.as_str()).collect();
        Err(unknown("task with the attribute", key, &nearest))
    }
}
