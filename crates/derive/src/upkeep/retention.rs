use std::time::Duration;

use serde::Deserialize;
use tracelake_mask::Labels;

const SHORTEST_PERIOD: Duration = Duration::from_secs(60);
const SHORTEST_FOR_JUDGEMENTS: Duration = Duration::from_secs(2 * 24 * 3600);

/// How long each table keeps its rows. Without a period, for ever.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub spans: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub calls: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub tasks: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub scores: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub rejects: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub alerts: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub verdicts: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub results: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub judgements: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub audit: Option<Duration>,
    /// For the text within spans, tasks, scores and rejects.
    #[serde(with = "humantime_serde")]
    pub text: Option<Duration>,
    /// The attributes that outlive the text.
    #[serde(skip)]
    pub labels: Labels,
}

impl Retention {
    pub fn validate(&self) -> std::result::Result<(), String> {
        if self.shortest().is_some_and(|period| period < SHORTEST_PERIOD) {
            return Err("a period under [retention] is below a minute; to keep a table for ever, leave it out".into());
        }
        if self.judgements.is_some_and(|period| period < SHORTEST_FOR_JUDGEMENTS) {
            return Err(
                "retention.judgements is below two days, and judges' daily caps go by that table; raise it".into()
            );
        }
        for ((source, sooner), (derived, later)) in
            [(("spans", self.spans), ("calls", self.calls)), (("calls", self.calls), ("tasks", self.tasks))]
        {
            if later.is_some_and(|later| sooner.is_none_or(|sooner| sooner > later)) {
                return Err(format!(
                    "retention.{derived} needs a retention.{source} that is no longer, since {source} would be left without their {derived}; set one"
                ));
            }
        }
        Ok(())
    }

    pub fn shortest(&self) -> Option<Duration> {
        let Self {
            spans,
            calls,
            tasks,
            scores,
            rejects,
            alerts,
            verdicts,
            results,
            judgements,
            audit,
            text,
            labels: _,
        } = *self;
        [spans, calls, tasks, scores, rejects, alerts, verdicts, results, judgements, audit, text]
            .into_iter()
            .flatten()
            .min()
    }
}
