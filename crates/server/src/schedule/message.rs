//! A stored result as each kind of target takes it.

use anyhow::Result;
use lettre::Message;
use lettre::message::header::ContentType;
use lettre::message::{Attachment, MultiPart, SinglePart};
use serde_json::{Value, json};
use tracelake_analytics::{CostReport, Records};
use tracelake_model::ScheduledResult;

use super::settings::Mail;

const MOST_ROWS_QUOTED: usize = 20;

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Content {
    Report(Box<CostReport>),
    Rows(Records),
    Failure(String),
}

fn content(result: &ScheduledResult) -> Result<Content> {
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

fn first_rows(records: &Records) -> String {
    let shown = Records {
        columns: records.columns.clone(),
        rows: records.rows.iter().take(MOST_ROWS_QUOTED).cloned().collect(),
    };
    match records.rows.len() - shown.rows.len() {
        _ if shown.rows.is_empty() => "No rows.".into(),
        0 => shown.to_markdown(),
        more => format!("{}\n\nAnd {more} more.", shown.to_markdown()),
    }
}

pub(super) fn brief(result: &ScheduledResult) -> Result<String> {
    let content = content(result)?;
    let body = match &content {
        Content::Report(report) => [report.summary.join("\n"), report.warnings.join("\n")].join("\n\n"),
        Content::Rows(records) => first_rows(records),
        Content::Failure(why) => why.clone(),
    };
    Ok(format!("{}\n{}", title(result, &content), body.trim_end()))
}

pub(super) fn webhook(result: &ScheduledResult) -> Value {
    json!({
        "schedule": result.schedule,
        "analysis": result.analysis,
        "due_at": result.due_at.to_string(),
        "ran_at": result.ran_at.to_string(),
        "since": result.since.map(|since| since.to_string()),
        "until": result.until.to_string(),
        "result": result.result.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok()),
        "error": result.error,
    })
}

/// Most mail readers drop inline charts, so the page is attached as well.
pub(super) fn email(result: &ScheduledResult, mail: &Mail, id: &str) -> Result<Message> {
    let content = content(result)?;
    let csv = |name: &str, records: &Records| {
        anyhow::Ok(Attachment::new(name.into()).body(records.to_csv(), ContentType::parse("text/csv; charset=utf-8")?))
    };
    let body = match &content {
        Content::Report(report) => {
            let page = report.to_html()?;
            MultiPart::mixed()
                .multipart(MultiPart::alternative_plain_html(report.to_markdown(), page.clone()))
                .singlepart(Attachment::new("report.html".into()).body(page, ContentType::TEXT_HTML))
                .singlepart(csv("report.csv", &report.to_records())?)
        }
        Content::Rows(records) => MultiPart::mixed()
            .singlepart(SinglePart::plain(first_rows(records)))
            .singlepart(csv("result.csv", records)?),
        Content::Failure(why) => MultiPart::mixed().singlepart(SinglePart::plain(why.clone())),
    };
    let message = Message::builder().from(mail.from.clone()).to(mail.to.clone()).subject(title(result, &content));
    Ok(message.message_id(Some(format!("<{id}@{}>", mail.from.email.domain()))).multipart(body)?)
}
