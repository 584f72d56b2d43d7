//! A report as HTML, Markdown or CSV.

mod causes;
mod chart;
mod document;
mod grid;
mod savings;
mod sections;
mod summary;

use itertools::Itertools;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracelake_model::figures::{CostFigures, Coverage, Records};

use self::document::Document;
use crate::RenderError;
use crate::table::{markdown_table, markdown_text};

/// The figures with their words. Its JSON form is what a schedule stores.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CostReport {
    pub title: String,
    /// What was spent, what changed and why.
    pub summary: Vec<String>,
    /// What makes the figures incomplete, or the periods unlike.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    figures: CostFigures,
}

impl CostReport {
    pub fn new(figures: CostFigures, coverage: &Coverage) -> Self {
        Self {
            title: format!("Agent spend, {}", figures.conditions.period),
            summary: summary::sentences(&figures, coverage),
            warnings: summary::warnings(&figures, coverage),
            figures,
        }
    }

    fn document(&self) -> Document<'_> {
        Document::of(&self.title, &self.summary, &self.warnings, &self.figures)
    }

    /// One page that needs no other file, script or network.
    pub fn to_html(&self) -> Result<String, RenderError> {
        self.to_page(None)
    }

    /// The same, with a link to where it is on the dashboard.
    pub(crate) fn to_page(&self, link: Option<&str>) -> Result<String, RenderError> {
        // The name's extension turns escaping on.
        Ok(minijinja::Environment::new().render_named_str(
            "report.html",
            include_str!("report.html"),
            Serde(Document { link, ..self.document() }),
        )?)
    }

    pub fn to_markdown(&self) -> String {
        let document = self.document();
        let mut blocks = vec![
            format!("# {}", markdown_text(document.title)),
            markdown_text(&document.subtitle),
            document.summary.iter().map(|sentence| markdown_text(sentence)).join("\n"),
        ];
        blocks.extend(document.warnings.iter().map(|warning| format!("> {}", markdown_text(warning))));
        blocks.push(
            document
                .headlines
                .iter()
                .map(|figure| format!("- {}: {} ({})", figure.name, figure.value, figure.note))
                .join("\n"),
        );
        for section in &document.sections {
            blocks.extend([format!("## {}", section.title), markdown_text(&section.text)]);
            let tables = section.tables.iter().filter(|table| !table.rows.is_empty());
            blocks.extend(tables.map(|table| {
                markdown_table(
                    table.columns.iter().map(|(heading, is_number)| (heading.as_str(), *is_number)),
                    table.rows.iter().cloned(),
                )
            }));
            for note in &section.notes {
                blocks.push(markdown_text(&note.text));
                // An indented block is code whatever it holds.
                blocks.extend(note.sql.iter().map(|sql| format!("    {}", sql.replace(char::is_control, " "))));
            }
        }
        blocks.push("## Conditions".into());
        blocks.push(
            document.conditions.iter().map(|(name, text)| format!("- {name}: {}", markdown_text(text))).join("\n"),
        );
        blocks.iter().filter(|block| !block.is_empty()).join("\n\n") + "\n"
    }

    /// Every figure on a row of its own, so that one sheet holds all the tables.
    pub fn to_records(&self) -> Records {
        let mut records =
            Records { columns: ["section", "item", "measure", "value"].map(Into::into).into(), rows: Vec::new() };
        let mut figures = json!(self);
        figures["by"] = self.figures.by.iter().map(|by| (by.dimension.clone(), json!(by.rows))).collect();
        flatten("totals", &figures, &mut records.rows);
        records
    }
}

fn flatten(section: &str, object: &Value, rows: &mut Vec<Vec<Value>>) {
    for (key, value) in object.as_object().into_iter().flatten() {
        let inner = if section == "totals" { key.clone() } else { format!("{section}.{key}") };
        match value {
            Value::Object(_) => flatten(&inner, value, rows),
            // A table's first column names its rows.
            Value::Array(items) => {
                for (index, row) in items.iter().enumerate() {
                    let Some(columns) = row.as_object() else {
                        rows.push(vec![json!(inner), json!(index + 1), json!("text"), row.clone()]);
                        continue;
                    };
                    let name = columns.values().next().cloned().unwrap_or_default();
                    rows.extend(
                        columns
                            .iter()
                            .skip(1)
                            .map(|(measure, value)| vec![json!(inner), name.clone(), json!(measure), value.clone()]),
                    );
                }
            }
            _ => rows.push(vec![json!(section), Value::Null, json!(key), value.clone()]),
        }
    }
}
