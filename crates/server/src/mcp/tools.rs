//! The tools. All of them only read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use tracelake_analyses::canary::{self, CanaryRequest};
use tracelake_analyses::explain::{self, ExplainRequest};
use tracelake_analyses::trace::{TraceView, find, stored_id};
use tracelake_assemble::{ExplainedSpan, Role};
use tracelake_model::{AuditAction, Time};
use tracelake_query::workers::Workers;
use tracelake_query::{Engine, Job, Sight, parse_moment};
use tracelake_render::{Links, sentence};

use super::fit::Answer;
use crate::access::Holder;
use crate::audit::Audit;
use crate::row_format::{Request, RowFormat};

#[derive(Clone)]
pub struct Tools {
    pub(crate) engine: Engine,
    pub(crate) workers: Arc<Workers>,
    pub(crate) jobs_folder: Option<PathBuf>,
    pub(crate) canaries: Arc<BTreeMap<String, CanaryRequest>>,
    pub(crate) links: Links,
    pub(crate) sight: Sight,
    /// Who is asking a server.
    pub(crate) audited: Option<(Audit, Holder)>,
}

pub(super) fn descriptions() -> Vec<Value> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let settings = |description: &str| json!({ "type": "object", "description": description });
    let since = text("A time, a date, or an age such as 24h");
    let tool = |name: &str, description: &str, properties: Value, required: &[&str]| {
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": true, "openWorldHint": false } })
    };
    vec![
        tool(
            "schema",
            "List the tables, or one table's columns with their meanings.",
            json!({ "table": text("Such as tasks, calls or spans") }),
            &[],
        ),
        tool(
            "sql",
            "Run one query in DataFusion's SQL. Sum cost over tasks or calls, never over spans, and multiply by weight.",
            json!({ "sql": text("One statement that only reads"), "since": since, "until": since }),
            &["sql"],
        ),
        tool(
            "job",
            "Run a ready analysis, such as success_rate, cost_distribution or failures. Without a name, list them.",
            json!({ "name": text("The job"), "since": since, "until": since, "by": text("Dimensions, joined by commas"), "parameters": settings("The job's own") }),
            &[],
        ),
        tool(
            "task",
            "Outline one task: its figures, question and answer, and then each of its spans.",
            json!({ "trace_id": text("From the table tasks") }),
            &["trace_id"],
        ),
        tool(
            "span",
            "Give one span whole, with its input and output.",
            json!({ "trace_id": text("Its task"), "span_id": text("From the task's outline") }),
            &["trace_id", "span_id"],
        ),
        tool(
            "verdict",
            "Say whether to promote a release, roll it back or wait, and what accounts for any harm.",
            json!({ "baseline": text("The present release"), "candidate": text("The new one"), "name": text("A configured canary, in place of those"), "since": since, "where": text("DIMENSION=VALUE") }),
            &[],
        ),
        tool(
            "explain",
            "Find the slices of tasks that account for a change in a metric since the period before, or between two releases.",
            json!({ "metric": text("Such as success_rate, spend or latency"), "since": since, "until": since, "baseline": text("A release"), "candidate": text("Another") }),
            &[],
        ),
    ]
}

/// The members of an object, as text.
fn pairs(object: &Value) -> BTreeMap<String, String> {
    let members = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    members.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into))).collect()
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}

impl Tools {
    /// For someone who has the lake's files anyway.
    pub fn new(
        engine: Engine,
        workers: Workers,
        jobs_folder: Option<PathBuf>,
        canaries: BTreeMap<String, CanaryRequest>,
        url: Option<String>,
    ) -> Self {
        let (links, sight) = (Links { server: url }, Sight::default());
        Self { engine, workers: workers.into(), jobs_folder, canaries: canaries.into(), links, sight, audited: None }
    }

    fn note(&self, action: AuditAction, detail: &str) {
        if let Some((audit, holder)) = &self.audited {
            audit.note(holder, action, detail);
        }
    }

    pub(super) async fn call(&self, tool: &str, arguments: &Value) -> Result<Answer> {
        let given = pairs(arguments);
        let needed = |name: &str| given.get(name).cloned().with_context(|| format!("the tool `{tool}` needs `{name}`"));
        let moment = |name: &str| given.get(name).map(|text| parse_moment(text, self.engine.lake().now())).transpose();
        let (since, until): (Option<Time>, _) = (moment("since")?, moment("until")?);
        match tool {
            "schema" => self.schema(given.get("table")),
            "sql" => {
                let sql = needed("sql")?;
                self.note(AuditAction::Query, &sql);
                let link = self.links.page("sql", &[("q", &sql)]);
                Ok(self.rows(Request::Sql { sql, since, until, format: RowFormat::Json }).await?.linked(link))
            }
            "job" => {
                let Some(name) = given.get("name").cloned() else { return self.jobs() };
                let parameters = pairs(&arguments["parameters"]);
                self.note(AuditAction::Query, &format!("job {name} {}", json!(parameters)));
                let sql = Job::named(&name, self.jobs_folder.as_deref())?.sql;
                let by = given.get("by").iter().flat_map(|by| by.split(',')).map(|name| name.trim().into()).collect();
                self.rows(Request::Job { name, sql, since, until, by, parameters, format: RowFormat::Json }).await
            }
            "task" => self.trace(&needed("trace_id")?, None).await,
            "span" => self.trace(&needed("trace_id")?, Some(&needed("span_id")?)).await,
            "verdict" => self.verdict(given).await,
            "explain" => {
                let request: ExplainRequest = serde_json::from_value(json!(given))?;
                Ok(Answer::of(vec![json!(explain::explain(&self.engine, &request, sentence).await?)]))
            }
            _ => bail!("there is no tool `{tool}`"),
        }
    }

    fn schema(&self, table: Option<&String>) -> Result<Answer> {
        let mut columns = self.engine.columns();
        let Some(table) = table else {
            columns.dedup_by_key(|column| column.table_name.clone());
            return Ok(Answer::of(
                columns
                    .iter()
                    .map(|first| json!({ "table": first.table_name, "about": first.table_description }))
                    .collect(),
            ));
        };
        columns.retain(|column| column.table_name == *table);
        anyhow::ensure!(!columns.is_empty(), "there is no table `{table}`; leave `table` out to list them");
        Ok(Answer::of(
            columns.iter().map(|column| json!([column.column_name, column.data_type, column.description])).collect(),
        ))
    }

    fn jobs(&self) -> Result<Answer> {
        let describe = |job: Job| json!({ "name": job.name, "summary": job.summary, "parameters": job.parameters });
        Ok(Answer::of(Job::all(self.jobs_folder.as_deref())?.into_iter().map(describe).collect()))
    }

    async fn rows(&self, request: Request) -> Result<Answer> {
        let json = self.workers.encoded(&self.sight, &request).await.map_err(|failure| anyhow!(failure.message))?;
        Ok(Answer::of(serde_json::from_slice(&json)?).advising("aggregate, or select fewer rows and columns"))
    }

    async fn trace(&self, id: &str, span_id: Option<&str>) -> Result<Answer> {
        self.note(AuditAction::ReadText, &stored_id(id));
        let TraceView { task, spans, conversation, .. } =
            find(&self.engine, id).await?.with_context(|| format!("there is no trace `{id}`"))?;
        let link = self.links.page("trace", &[("id", id)]);
        if let Some(span_id) = span_id {
            let found = spans
                .iter()
                .find(|found| found.span.span_id == span_id)
                .with_context(|| format!("it has no span `{span_id}`"))?;
            return Ok(Answer::of(vec![without_nulls(json!(found.span))])
                .linked(link)
                .advising("read the rest with substr() in the tool `sql`"));
        }
        let outline = |ExplainedSpan { span, depth, role, .. }: &ExplainedSpan| {
            let cost = if let Role::Counted(call) = role { call.cost_usd } else { None };
            without_nulls(json!({
                "span_id": span.span_id, "depth": depth, "kind": span.kind, "name": span.name, "status": span.status,
                "error": span.error_type, "model": span.model, "tool": span.tool, "cost_usd": cost,
            }))
        };
        let head = json!({ "task": without_nulls(json!(task)), "question": conversation.question, "answer": conversation.answer });
        let rows = [head].into_iter().chain(spans.iter().map(outline)).collect();
        Ok(Answer::of(rows).linked(link).advising("use the tool `span`, or query `calls` by this trace_id"))
    }

    /// It is not recorded, since nothing acts on it.
    async fn verdict(&self, mut given: BTreeMap<String, String>) -> Result<Answer> {
        let link = self
            .links
            .page("canary", &Vec::from_iter(given.iter().map(|(name, value)| (name.as_str(), value.as_str()))));
        let configured = |name: String| {
            self.canaries.get(&name).cloned().with_context(|| format!("the configuration has no [canary.{name}]"))
        };
        let mut request = given.remove("name").map(configured).transpose()?.unwrap_or_default();
        given.iter().try_for_each(|(name, value)| request.set(name, value))?;
        let report = canary::judge(&self.engine, &request.check(self.engine.lake().now())?, true, sentence).await?;
        let report = json!(report);
        let shown = ["verdict", "reasons", "baseline_tasks", "candidate_tasks", "metrics", "explanation"];
        Ok(Answer::of(shown.map(|name| json!({ name: report[name] })).into()).linked(link))
    }
}
