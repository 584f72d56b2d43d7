//! The `[[judge]]` sections of the configuration.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use tracelake_analyses::canary::CanaryRequest;
use tracelake_analyses::judging::{Draw, apply_rule};
use tracelake_judge::{Api, Client, Endpoint, Rubric, version_of};
use tracelake_mask::Masker;
use tracelake_query::Engine;

const MODELS_SHARE: f64 = 0.1;
const LEAST_SHARE: f64 = 1e-6;
const LEAST_TRANSCRIPT_BYTES: usize = 1000;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JudgeSettings {
    /// The score that it gives.
    pub name: String,
    pub url: Option<String>,
    pub api: Api,
    pub model: Option<String>,
    pub api_key: Option<String>,
    /// A built-in rubric or a file; the built-in one of the judge's name if unset.
    pub rubric: Option<String>,
    /// A SQL condition that a task passes by, in place of a model.
    pub condition: Option<String>,
    pub agent: Option<String>,
    pub share: Option<f64>,
    pub canary_share: Option<f64>,
    pub max_usd_per_day: f64,
    pub max_transcript_bytes: usize,
    /// The default leaves a reasoning model room to think.
    pub max_output_tokens: u32,
    pub concurrency: usize,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for JudgeSettings {
    fn default() -> Self {
        Self {
            name: String::new(),
            url: None,
            api: Api::default(),
            model: None,
            api_key: None,
            rubric: None,
            condition: None,
            agent: None,
            share: None,
            canary_share: None,
            max_usd_per_day: 5.0,
            max_transcript_bytes: 24_000,
            max_output_tokens: 4096,
            concurrency: 4,
            timeout: Duration::from_secs(120),
        }
    }
}

/// A judge whose settings have been checked.
#[derive(Clone)]
pub struct Judge {
    pub draw: Draw,
    pub masker: Masker,
    pub(super) method: Method,
}

#[derive(Clone)]
pub(super) enum Method {
    Model(Arc<Model>),
    Rule(String),
}

pub(super) struct Model {
    pub(super) client: Client,
    pub(super) rubric: Rubric,
    pub(super) max_usd_per_day: f64,
    pub(super) concurrency: usize,
}

impl Judge {
    /// The paths of rubrics start from `folder`.
    pub fn all(
        settings: &[JudgeSettings],
        canaries: &BTreeMap<String, CanaryRequest>,
        folder: &Path,
    ) -> Result<Vec<Self>> {
        let mut judges = Vec::new();
        for (position, own) in settings.iter().enumerate() {
            ensure!(
                !own.name.trim().is_empty(),
                "a [[judge]] has no name; set it to the score that it gives, such as \"success\""
            );
            let overlaps = |earlier: &JudgeSettings| {
                earlier.name == own.name
                    && (earlier.agent.is_none() || own.agent.is_none() || earlier.agent == own.agent)
            };
            ensure!(
                !settings[..position].iter().any(overlaps),
                "two judges would give the score {} to the same tasks; give each another name or another agent",
                own.name
            );
            judges.push(Self::of(own, canaries, folder).map_err(|error| anyhow!("the judge {}: {error}", own.name))?);
        }
        Ok(judges)
    }

    fn of(settings: &JudgeSettings, canaries: &BTreeMap<String, CanaryRequest>, folder: &Path) -> Result<Self> {
        let (method, version, usual_share) = match (&settings.condition, &settings.url, &settings.model) {
            (Some(condition), None, None) if settings.rubric.is_none() => {
                (Method::Rule(condition.clone()), version_of(condition.trim()), 1.0)
            }
            (None, Some(url), Some(model)) => {
                let model = Model::of(settings, url, model, folder)?;
                let version = version_of(&model.rubric.instructions);
                (Method::Model(model.into()), version, MODELS_SHARE)
            }
            _ => bail!("give it either a url and a model, or a condition alone"),
        };
        let share = settings.share.unwrap_or(usual_share);
        let canary_share = settings.canary_share.unwrap_or(share);
        ensure!((LEAST_SHARE..=1.0).contains(&share), "share must be above 0 and at most 1, such as 0.1 for a tenth");
        ensure!((share..=1.0).contains(&canary_share), "canary_share must be from share to 1");
        let draw = Draw {
            name: settings.name.clone(),
            model: settings.model.clone(),
            version,
            agent: settings.agent.clone(),
            share,
            canary_share,
            canaries: canaries.values().cloned().collect(),
        };
        Ok(Self { draw, method, masker: Masker::default() })
    }

    /// Tries a rule's condition on no tasks.
    pub async fn check(&self, engine: &Engine) -> Result<()> {
        if let Method::Rule(condition) = &self.method {
            apply_rule(engine, condition, &[]).await.map_err(|error| anyhow!("the judge {}: {error}", self.title()))?;
        }
        Ok(())
    }

    /// Tells it from every other judge.
    pub fn title(&self) -> String {
        let Draw { name, agent, .. } = &self.draw;
        agent.as_ref().map_or_else(|| name.clone(), |agent| format!("{name} of {agent}"))
    }
}

impl Model {
    fn of(settings: &JudgeSettings, url: &str, model: &str, folder: &Path) -> Result<Self> {
        let JudgeSettings { api, max_usd_per_day, max_transcript_bytes, concurrency, timeout, .. } = *settings;
        ensure!(max_usd_per_day >= 0.0, "max_usd_per_day must be 0 or more");
        ensure!(
            max_transcript_bytes >= LEAST_TRANSCRIPT_BYTES,
            "max_transcript_bytes must be at least {LEAST_TRANSCRIPT_BYTES}"
        );
        ensure!(
            concurrency > 0 && settings.max_output_tokens > 0 && !timeout.is_zero(),
            "concurrency, max_output_tokens and timeout must be above 0"
        );
        // A secret that is read from a file often ends in a line break.
        let key = settings.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty()).map(str::to_owned);
        let endpoint = Endpoint {
            url: url.into(),
            api,
            model: model.into(),
            key,
            timeout,
            most_bytes: max_transcript_bytes,
            most_output_tokens: settings.max_output_tokens,
        };
        Ok(Self {
            client: Client::new(endpoint).map_err(anyhow::Error::msg)?,
            rubric: Rubric::find(settings.rubric.as_ref().unwrap_or(&settings.name), folder)
                .map_err(anyhow::Error::msg)?,
            max_usd_per_day,
            concurrency,
        })
    }
}
