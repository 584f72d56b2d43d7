use anyhow::Result;
use serde_json::json;
use tracelake_analyses::budget::{Budget, Ledger, Standing};
use tracelake_render::sentence;

use super::Context;
use crate::output::{self, Format, note};

pub(super) async fn run(context: &Context) -> Result<()> {
    let engine = context.engine().await?;
    let ledger = Ledger::new(context.config.budget.clone(), sentence).refreshed(engine.lake(), engine.rules()).await?;
    let standings = ledger.standings(engine.lake().now());
    let brief = |standing: &Standing| {
        let Standing { budget, subject, level, unit, spent, limit, used, uncounted, .. } = standing;
        json!({ "budget": budget, "subject": subject, "level": level, "unit": unit, "spent": spent, "limit": limit, "used": used, "uncounted": uncounted })
    };
    let is_json = matches!(context.format, Format::Json | Format::Jsonl);
    let records = if is_json { output::records(&standings) } else { output::records(standings.iter().map(brief)) };
    if output::print(context.format, records)? == 0 {
        note(if context.config.budget.is_empty() {
            "No budgets are set; add a [[budget]] to the configuration."
        } else {
            "Nothing has been spent against any budget."
        });
    }
    let dimensions: Vec<_> = context.config.budget.iter().flat_map(Budget::dimensions).collect();
    Ok(engine.check_dimensions(&dimensions).await?)
}
