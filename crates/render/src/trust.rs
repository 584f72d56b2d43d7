//! What the doctor's findings come to, in a sentence each for success and cost.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::RenderError;
use crate::words::{capitalised, percent};

/// The harm from which a figure may be a little off, and from which it cannot be trusted.
const SLIGHT: f64 = 0.005;
const GRAVE: f64 = 0.05;

type Row = Map<String, Value>;

/// A row of `doctor.sql`, or the sum of those of one finding.
#[derive(Deserialize)]
struct Finding {
    finding: String,
    share: f64,
    affects: Option<String>,
    harm: f64,
    meaning: Option<String>,
}

/// Puts the rows of the most harmful finding first, and says how far success and cost can be trusted.
pub fn rank_by_harm(rows: &mut [Row]) -> Result<String, RenderError> {
    let mut findings: Vec<Finding> = Vec::new();
    for row in &*rows {
        let row = Finding::deserialize(row)?;
        match findings.iter_mut().find(|known| known.finding == row.finding) {
            Some(known) => (known.share, known.harm) = (known.share + row.share, known.harm + row.harm),
            None => findings.push(row),
        }
    }
    findings.sort_by(|a, b| b.harm.total_cmp(&a.harm));
    rows.sort_by_key(|row| findings.iter().position(|found| row["finding"] == *found.finding));

    let sound = |figures: &str| format!("Nothing was found that would bias {figures}.");
    Ok(match (doubt("success", &findings), doubt("cost", &findings)) {
        (None, None) => sound("success or cost"),
        (success, cost) => format!("{} {}", success.unwrap_or(sound("success")), cost.unwrap_or(sound("cost"))),
    })
}

fn doubt(figure: &str, ranked: &[Finding]) -> Option<String> {
    let bears = |found: &&Finding| found.affects.as_ref().is_some_and(|figures| figures.contains(figure));
    let worst = ranked.iter().find(bears).filter(|worst| worst.harm >= SLIGHT)?;
    let how = if worst.harm >= GRAVE { "cannot be trusted yet" } else { "may be a little off" };
    let why = worst.meaning.as_deref().unwrap_or_default().replace("{share}", &percent(worst.share.min(1.0)));
    Some(format!("{} {how}: {why}.", capitalised(figure)))
}
