//! What the doctor's findings come to, in a sentence each for success and cost.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::RenderError;
use crate::words::{capitalised, percent};

/// The harm from which a figure may be a little off, and from which it cannot be trusted.
const SLIGHT: f64 = 0.005;
const GRAVE: f64 = 0.05;

/// A row of `doctor.sql`.
#[derive(Deserialize)]
struct Finding {
    finding: String,
    share: f64,
    affects: Option<String>,
    harm: f64,
    meaning: Option<String>,
}

/// Puts the most harmful first. The rows of one finding stay together.
pub fn rank_by_harm(findings: &mut [Map<String, Value>]) {
    let harm = |finding: &Map<String, Value>| finding.get("harm").and_then(Value::as_f64).unwrap_or_default();
    findings.sort_by(|a, b| harm(b).total_cmp(&harm(a)));
}

/// The findings are ranked by harm.
pub fn trust(findings: &[Map<String, Value>]) -> Result<String, RenderError> {
    let findings = findings.iter().map(Finding::deserialize).collect::<Result<Vec<_>, _>>()?;
    let on = |figure: &str| {
        let bears = |found: &&Finding| found.affects.as_ref().is_some_and(|figures| figures.contains(figure));
        let worst = findings.iter().filter(bears).find(|found| found.harm >= SLIGHT)?;
        let share: f64 = findings.iter().filter(|found| found.finding == worst.finding).map(|found| found.share).sum();
        let how = if worst.harm >= GRAVE { "cannot be trusted yet" } else { "may be a little off" };
        let why = worst.meaning.as_deref().unwrap_or_default().replace("{share}", &percent(share));
        Some(format!("{} {how}: {why}.", capitalised(figure)))
    };
    let sound = |figures: &str| format!("Nothing was found that would bias {figures}.");
    Ok(match (on("success"), on("cost")) {
        (None, None) => sound("success or cost"),
        (success, cost) => format!("{} {}", success.unwrap_or(sound("success")), cost.unwrap_or(sound("cost"))),
    })
}
