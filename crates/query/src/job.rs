//! A job is a SQL file. `{by}` in it stands for the grouping columns, each followed by a comma.

use std::collections::BTreeMap;
use std::path::Path;

use datafusion::common::Column;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::arguments::Arguments;
use crate::dimension::task_column;
use crate::engine::Engine;
use crate::error::{QueryError, Result, unknown};
use crate::files;
use crate::parameter::{self, Parameter};
use crate::period::Period;
use crate::scope::Scope;

const BY: &str = "{by}";
/// Keeps a grouping column apart from a job's own column of the same name.
const BY_PREFIX: &str = "by:";

#[derive(Debug, Clone, serde::Serialize)]
pub struct Job {
    pub name: String,
    /// The file's first comment line.
    pub summary: String,
    pub parameters: Vec<Parameter>,
    pub sql: String,
}

#[derive(Debug, Clone, Default)]
pub struct JobRequest {
    pub period: Period,
    /// Columns of `tasks`, or `attributes.KEY`.
    pub by: Vec<String>,
    pub parameters: BTreeMap<String, String>,
}

impl Job {
    pub fn new(name: &str, sql: &str) -> Result<Self> {
        let sql = sql.trim_start_matches('\u{feff}');
        let summary =
            sql.lines().next().and_then(|line| line.strip_prefix("--")).filter(|line| !line.starts_with(" param "));
        let parameters =
            Parameter::declared_in(sql).map_err(|error| QueryError::Usage(format!("in the job {name}: {error}")))?;
        Ok(Self { name: name.into(), summary: summary.unwrap_or_default().trim().into(), parameters, sql: sql.into() })
    }

    fn from_file(path: &Path) -> Result<Self> {
        let sql = std::fs::read_to_string(path)
            .map_err(|error| QueryError::Usage(format!("cannot read {}: {error}", path.display())))?;
        Self::new(&path.file_stem().unwrap_or_default().to_string_lossy(), &sql)
    }

    /// The built-in jobs and those in `folder`, which replace built-in ones of the same name.
    pub fn all(folder: Option<&Path>) -> Result<Vec<Self>> {
        let mut jobs = files::jobs().map(|(name, sql)| Self::new(name, sql)).collect::<Result<Vec<_>>>()?;
        if let Some(folder) = folder {
            let unreadable =
                |error| QueryError::Usage(format!("cannot read the jobs folder {}: {error}", folder.display()));
            for entry in folder.read_dir().map_err(unreadable)? {
                let path = entry.map_err(unreadable)?.path();
                if path.extension().is_some_and(|extension| extension == "sql") {
                    jobs.push(Self::from_file(&path)?);
                }
            }
        }
        Ok(jobs.into_iter().map(|job| (job.name.clone(), job)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// By name, or by the path of a `.sql` file.
    pub fn find(name: &str, folder: Option<&Path>) -> Result<Self> {
        if name.ends_with(".sql") {
            return Self::from_file(Path::new(name));
        }
        Self::named(name, folder)
    }

    pub fn named(name: &str, folder: Option<&Path>) -> Result<Self> {
        let jobs = Self::all(folder)?;
        let names: Vec<_> = jobs.iter().map(|job| job.name.as_str()).collect();
        jobs.iter().find(|job| job.name == name).cloned().ok_or_else(|| unknown("job", name, &names))
    }

    fn arguments(&self, request: &JobRequest) -> Result<Arguments> {
        let mut arguments = Arguments { untyped: request.parameters.clone(), ..Arguments::of(request.period) };
        for parameter in &self.parameters {
            let given = arguments.untyped.remove(&parameter.name);
            if parameter.type_name != parameter::COLUMN {
                arguments.typed.insert(parameter.name.clone(), parameter.value(given.as_deref())?);
            }
        }
        Ok(arguments)
    }

    pub async fn run(&self, engine: &Engine, request: &JobRequest) -> Result<SendableRecordBatchStream> {
        let columns = self.parameters.iter().filter(|parameter| parameter.type_name == parameter::COLUMN);
        let named: Vec<_> =
            columns.filter_map(|column| request.parameters.get(&column.name)).chain(&request.by).collect();
        engine.check_dimensions(&named).await?;
        self.start(engine, request).await
    }

    /// Fails if the job could never run. An attribute that no task has may yet come.
    pub async fn check(&self, engine: &Engine, request: &JobRequest) -> Result<()> {
        self.start(engine, request).await.map(drop)
    }

    async fn start(&self, engine: &Engine, request: &JobRequest) -> Result<SendableRecordBatchStream> {
        if !request.by.is_empty() && !self.sql.contains(BY) {
            return Err(QueryError::Usage(format!("the job {} cannot be grouped: its SQL has no {BY}", self.name)));
        }
        let by: Vec<&String> = request.by.iter().unique().collect();
        let alias = |index: usize| format!("{BY_PREFIX}{index}");
        let mut scope = Scope::from(request.period);
        for (index, name) in by.iter().enumerate() {
            scope.computed.push(task_column(name)?.alias(alias(index)));
        }
        let mut sql = self.sql.clone();
        for parameter in self.parameters.iter().filter(|parameter| parameter.type_name == parameter::COLUMN) {
            let name = &parameter.name;
            let column = parameter.text(request.parameters.get(name).map(String::as_str))?.unwrap_or_default();
            scope.computed.push(task_column(column)?.alias(format!("column:{name}")));
            sql = sql.replace(&format!("{{{name}}}"), &format!("\"column:{name}\""));
        }
        let columns: String = (0..by.len()).map(|index| format!("\"{}\", ", alias(index))).collect();
        let mut frame = engine.session(scope)?.plan(&sql.replace(BY, &columns), &self.arguments(request)?).await?;

        if !by.is_empty() {
            let schema = frame.schema().clone();
            let rename = |column: Column| match (0..by.len()).find(|index| alias(*index) == column.name) {
                Some(index) if schema.has_column_with_unqualified_name(by[index]) => {
                    Expr::Column(column).alias(format!("by_{}", by[index]))
                }
                Some(index) => Expr::Column(column).alias(by[index]),
                None => Expr::Column(column),
            };
            frame = frame.select(schema.columns().into_iter().map(rename).collect::<Vec<_>>())?;
        }
        Ok(frame.execute_stream().await?)
    }
}
