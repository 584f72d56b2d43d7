//! A stored result as each kind of target takes it.

use serde_json::{Value, json};
use tracelake_model::ScheduledResult;
use tracelake_model::figures::Records;

use crate::report::CostReport;
use crate::table::{to_csv, to_markdown, to_narrow_text};
use crate::{Links, RenderError};

const MOST_ROWS_QUOTED: usize = 20;

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Content {
    Report(Box<CostReport>),
    Rows(Records),
    Failure(String),
}

fn content(result: &ScheduledResult) -> Result<Content, RenderError> {
    Ok(match &result.result {
        Some(json) => serde_json::from_str(json)?,
        None => Content::Failure(format!("The run failed: {}", result.error.as_deref().unwrap_or_default())),
    })
}

fn title(result: &ScheduledResult, content: &Content) -> String {
    match content {
        Content::Report(report) => format!("{}: {}", result.schedule, report.title),
        Content::Rows(_) => format!("{}: {} up to {}", result.schedule, result.analysis, result.until),
        Content::Failure(_) => format!("{}: {} up to {} failed", result.schedule, result.analysis, result.until),
    }
}

fn first_rows(records: &Records, as_table: fn(&Records) -> String) -> String {
    let shown = Records {
        columns: records.columns.clone(),
        rows: records.rows.iter().take(MOST_ROWS_QUOTED).cloned().collect(),
    };
    match records.rows.len() - shown.rows.len() {
        _ if shown.rows.is_empty() => "No rows.".into(),
        0 => as_table(&shown),
        more => format!("{}\n\nAnd {more} more.", as_table(&shown)),
    }
}

pub fn slack(result: &ScheduledResult, links: &Links) -> Result<Value, RenderError> {
    let content = content(result)?;
    let title = title(result, &content);
    let link = links.to_result(result);
    let body = match &content {
        Content::Report(report) => [report.summary.join("\n"), report.warnings.join("\n")].join("\n\n"),
        Content::Rows(records) => {
            return Ok(crate::slack::with_table(&title, &first_rows(records, to_narrow_text), link.as_deref()));
        }
        Content::Failure(why) => why.clone(),
    };
    Ok(crate::slack::message(&format!("{title}\n{}", body.trim_end()), link.as_deref()))
}

pub fn webhook(result: &ScheduledResult, links: &Links) -> Value {
    json!({
        "schedule": result.schedule,
        "analysis": result.analysis,
        "due_at": result.due_at.to_string(),
        "ran_at": result.ran_at.to_string(),
        "since": result.since.map(|since| since.to_string()),
        "until": result.until.to_string(),
        "result": result.result.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok()),
        "error": result.error,
        "url": links.to_result(result),
    })
}

pub struct Email {
    pub subject: String,
    pub plain: String,
    pub html: Option<String>,
    pub attachments: Vec<Attachment>,
}

pub struct Attachment {
    pub name: &'static str,
    pub media_type: &'static str,
    pub content: Vec<u8>,
}

pub fn email(result: &ScheduledResult, links: &Links) -> Result<Email, RenderError> {
    let content = content(result)?;
    let subject = title(result, &content);
    let csv =
        |name, records: &Records| Attachment { name, media_type: "text/csv; charset=utf-8", content: to_csv(records) };
    let link = links.to_result(result);
    let mut email = match content {
        Content::Report(report) => {
            // Most mail readers drop inline charts, so the page is attached as well.
            let page = report.to_page(link.as_deref())?;
            let attachments = vec![
                Attachment {
                    name: "report.html",
                    media_type: "text/html; charset=utf-8",
                    content: page.clone().into(),
                },
                csv("report.csv", &report.to_records()),
            ];
            Email { subject, plain: report.to_markdown(), html: Some(page), attachments }
        }
        Content::Rows(records) => Email {
            subject,
            plain: first_rows(&records, to_markdown),
            html: None,
            attachments: vec![csv("result.csv", &records)],
        },
        Content::Failure(why) => Email { subject, plain: why, html: None, attachments: Vec::new() },
    };
    email.plain.extend(link.map(|link| format!("\n\n{link}\n")));
    Ok(email)
}
