//! Asks what accounts for each firing series, and remembers the answers.

use std::collections::BTreeMap;

use tracelake_model::Time;
use tracelake_model::figures::{Explanation, Wording};
use tracelake_query::{Engine, Period, Result, Session};
use tracelake_stats::drift::{Assessment, WINDOWS_PER_DAY};

use super::series::Series;
use super::{Episode, SeriesDrift, start_of};
use crate::explain::{Measure, Question, Side, answer};

/// One check explains this many series, the weightiest first. A server comes to the rest in later checks.
const MOST_AT_ONCE: usize = 12;
const MOST_TASKS_A_SIDE: f64 = 125_000.0;
const LONGEST_SIDE: i64 = 7 * WINDOWS_PER_DAY;

/// Each explanation is kept until its series has had twice the tasks.
#[derive(Default)]
pub(super) struct Causes(BTreeMap<Episode, (u64, Explanation)>);

impl Causes {
    /// Gives each of `described` its explanation. They are in the order of `assessed`.
    pub(super) async fn fill(
        &mut self,
        engine: &Engine,
        pinned: &Session,
        assessed: &[(&Series, Assessment)],
        described: &mut [SeriesDrift],
        as_of: Time,
        wording: Wording,
    ) -> Result<()> {
        self.0.retain(|episode, _| described.iter().any(|series| series.episode() == *episode));
        let known_tasks = |series: &SeriesDrift| self.0.get(&series.episode()).map(|(tasks, _)| *tasks);
        let mut due: Vec<_> = described.iter().zip(assessed).collect();
        due.retain(|(series, _)| {
            series.onset.is_some() && known_tasks(series).is_none_or(|tasks| series.tasks >= 2 * tasks)
        });
        due.sort_by_key(|(series, _)| (known_tasks(series).is_some(), series.rank()));
        for (described, (series, assessment)) in due.into_iter().take(MOST_AT_ONCE) {
            if let Some(question) = question(series, assessment, as_of)? {
                self.0
                    .insert(described.episode(), (described.tasks, answer(engine, pinned, &question, wording).await?));
            }
        }
        for series in described {
            series.explanation = self.0.get(&series.episode()).map(|(_, explanation)| explanation.clone());
        }
        Ok(())
    }
}

fn question(series: &Series, assessment: &Assessment, as_of: Time) -> Result<Option<Question>> {
    let Some((reference, alert)) = assessment.reference.as_ref().zip(assessment.firing) else { return Ok(None) };
    let last_part = |first: i64, end: i64| Period {
        since: Some(start_of(first.max(end - LONGEST_SIDE))),
        until: Some(start_of(end).min(as_of)),
    };
    let before = last_part(reference.windows.start, reference.windows.end.min(alert.onset));
    let after = last_part(alert.onset, series.windows.last().map_or(alert.onset, |window| window.index) + 1);
    let sides = [Side::during("the reference".into(), before), Side::during("the time since the onset".into(), after)];
    Ok(Some(Question {
        filter: series.conditions()?,
        only_current: true,
        most_tasks_a_side: MOST_TASKS_A_SIDE,
        ..Question::new(
            Measure::parse(series.metric.name())?,
            sides,
            Period { since: before.since, until: after.until },
        )
    }))
}
