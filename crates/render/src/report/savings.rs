//! What a report says could be saved.

use tracelake_model::figures::{CostFigures, Saving, SavingKind};

use super::sections::{Note, Section};
use crate::words::{counted, percent, usd};

/// A report opens with a saving of this share of the spend.
const WORTH_A_HEADLINE: f64 = 0.05;

pub(super) fn section(savings: &[Saving]) -> Section {
    Section {
        title: "What could be saved",
        text: "In this period's dollars. The savings overlap, so they do not add up.".into(),
        notes: savings.iter().map(|saving| Note { text: sentence(saving), sql: None }).collect(),
        ..Section::default()
    }
}

/// Failed work has a sentence of its own in the summary.
pub(super) fn headline(figures: &CostFigures) -> Option<String> {
    let largest = figures.savings.iter().find(|saving| saving.kind != SavingKind::FailedWork)?;
    (figures.current.share(Some(largest.usd))? >= WORTH_A_HEADLINE).then(|| sentence(largest))
}

fn sentence(saving: &Saving) -> String {
    let agent = saving.agent.as_deref().unwrap_or("an unnamed agent");
    let subject = saving.subject.as_deref().unwrap_or("(unknown)");
    let amount = usd(saving.usd);
    let tasks = counted(saving.tasks, "task");
    match saving.kind {
        SavingKind::Cache => {
            let cached = saving
                .share
                .filter(|share| *share > 0.0)
                .map_or_else(|| "none".into(), |share| format!("only {}", percent(share)));
            format!(
                "Caching prompts could save up to {amount}: {agent} reads {cached} of its input to {subject} from the cache."
            )
        }
        SavingKind::Loops => format!(
            "Ending loops could save {amount}: {tasks} of {agent} looped over {subject}, and cost that much more than the others."
        ),
        SavingKind::FailedWork => {
            format!("Failed work cost {amount}: {tasks} of {agent} failed. The job failures groups them by cause.")
        }
        SavingKind::CheaperModel => {
            let [dear, cheap] =
                [&saving.from_model, &saving.to_model].map(|model| model.as_deref().unwrap_or_default());
            let [dear_rate, cheap_rate] = [saving.share, saving.to_share].map(|rate| percent(rate.unwrap_or_default()));
            let kind = saving.subject.as_deref().unwrap_or("untyped");
            format!(
                "A cheaper model could save {amount}: {kind} tasks of {agent} succeed {cheap_rate} of the time on {cheap}, against {dear_rate} on {dear}. Try it as a canary, in case it gets the easier tasks."
            )
        }
    }
}
