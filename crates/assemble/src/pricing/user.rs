//! The `[[price]]` entries of the configuration.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Deserializer, Serialize};
use tracelake_model::{Price, SpanKind, Text, Time};

use super::bare_model;
use super::rates::{Rates, Schedule};
use crate::Call;
use crate::RulesError;

/// Token prices are in US dollars per million. Other kinds of input default to the input's, and of output to the output's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserPrice {
    pub model: Option<String>,
    pub tool: Option<String>,
    pub provider: Option<String>,
    pub service_tier: Option<String>,
    #[serde(deserialize_with = "date_or_time", serialize_with = "Time::serialize_optional_as_text")]
    pub from: Option<Time>,
    pub input: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
    pub output: Option<f64>,
    pub reasoning: Option<f64>,
    pub per_call: Option<f64>,
    pub per_web_search: Option<f64>,
    pub audio_input: Option<f64>,
    pub audio_cache_read: Option<f64>,
    pub audio_output: Option<f64>,
    pub image_input: Option<f64>,
    pub image_output: Option<f64>,
    pub tiers: Vec<PriceTier>,
}

/// The rates for calls with more than `above` input tokens. What it leaves out stays as it is below.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceTier {
    pub above: i64,
    pub input: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
    pub output: Option<f64>,
    pub reasoning: Option<f64>,
}

/// How closely a price fits a call; the greatest wins.
pub(super) type Fit = (u8, bool, bool, Option<Time>);

impl UserPrice {
    pub(crate) fn rule(&self) -> String {
        let subject = self.model.clone().or_else(|| Some(format!("tool {}", self.tool.as_ref()?))).unwrap_or_default();
        let provider = self.provider.as_ref().map(|provider| format!(" at {provider}"));
        let tier = self.service_tier.as_ref().map(|tier| format!(" as {tier}"));
        let from = self.from.map(|from| format!(" from {}", from.to_string().trim_end_matches("T00:00:00Z")));
        [Some(subject), provider, tier, from].into_iter().flatten().collect()
    }

    pub(crate) fn validate(&self) -> Result<(), RulesError> {
        let rates = self.schedule().tiers.into_iter().flat_map(|(_, rates)| rates.all());
        let thresholds = std::iter::once(0).chain(self.tiers.iter().map(|tier| tier.above));
        let problem = if self.model.is_some() == self.tool.is_some() {
            "must name either a `model` or a `tool`"
        } else if self.rule().contains('*') {
            "has a `*`, but names are matched whole; list each, or join them under [aliases]"
        } else if self.per_call.is_none() && self.tool.is_some() {
            "needs `per_call`, in dollars"
        } else if self.per_call.is_none() && (self.input.is_none() || self.output.is_none()) {
            "needs both `input` and `output`, in dollars per million tokens; write 0 for one that is free"
        } else if !rates.into_iter().all(|rate| rate.is_finite() && rate >= 0.0) {
            "has a rate that is negative or not a number"
        } else if !thresholds.is_sorted_by(|lower, higher| lower < higher) {
            "must list its tiers by rising `above`, each more than 0"
        } else {
            return Ok(());
        };
        Err(RulesError(format!("the price for `{}` {problem}", self.rule())))
    }

    pub(super) fn schedule(&self) -> Schedule {
        let Self { input, cache_read, cache_write, cache_write_1h, output, reasoning, .. } = *self;
        let mut stated = PriceTier { above: 0, input, cache_read, cache_write, cache_write_1h, output, reasoning };
        let mut tiers = vec![(0, self.rates(&stated))];
        for tier in &self.tiers {
            stated = PriceTier {
                above: tier.above,
                input: tier.input.or(stated.input),
                cache_read: tier.cache_read.or(stated.cache_read),
                cache_write: tier.cache_write.or(stated.cache_write),
                cache_write_1h: tier.cache_write_1h.or(stated.cache_write_1h),
                output: tier.output.or(stated.output),
                reasoning: tier.reasoning.or(stated.reasoning),
            };
            tiers.push((tier.above, self.rates(&stated)));
        }
        Schedule { rule: format!("user: {}", self.rule()).into(), tiers }
    }

    fn rates(&self, stated: &PriceTier) -> Rates {
        let input = stated.input.unwrap_or(0.0);
        let output = stated.output.unwrap_or(0.0);
        Rates {
            input,
            cache_read: stated.cache_read.unwrap_or(input),
            cache_write: stated.cache_write.unwrap_or(input),
            cache_write_1h: stated.cache_write_1h.or(stated.cache_write).unwrap_or(input),
            output,
            reasoning: stated.reasoning.unwrap_or(output),
            per_call: self.per_call.unwrap_or(0.0),
            per_web_search: self.per_web_search.unwrap_or(0.0),
            audio_input: self.audio_input.unwrap_or(input),
            audio_cache_read: self.audio_cache_read.or(stated.cache_read).unwrap_or(input),
            audio_output: self.audio_output.unwrap_or(output),
            image_input: self.image_input.unwrap_or(input),
            image_output: self.image_output.unwrap_or(output),
        }
    }

    pub(super) fn describe(&self) -> Price {
        let text = |value: &Option<String>| value.as_deref().map(Text::from);
        Price {
            source: "user".into(),
            provider: text(&self.provider),
            model: text(&self.model),
            tool: text(&self.tool),
            service_tier: text(&self.service_tier),
            valid_from: self.from,
            ..Price::default()
        }
    }

    /// `None` if the price is not for this call.
    pub(super) fn fit(&self, call: &Call, alias: Option<&str>, time: Time) -> Option<Fit> {
        let closeness = match (&self.tool, &self.model) {
            (Some(tool), _) => (call.kind == SpanKind::Tool && call.tool == Some(tool)).then_some(0)?,
            (None, wanted) => {
                let wanted = wanted.as_deref()?;
                let model = call.model.filter(|_| call.usage().is_reported())?;
                let spellings =
                    [alias.map(bare_model), alias, Some(bare_model(model)), model.rsplit('/').next(), Some(model)];
                spellings.iter().rposition(|name| name.is_some_and(|name| name.eq_ignore_ascii_case(wanted)))? as u8
            }
        };
        // `openai` also stands for `openai.chat`, and `bedrock` for `aws.bedrock`.
        let is_from = |wanted: &str| {
            let names = call.provider.into_iter().flat_map(|provider| provider.split('.').chain([provider]));
            names.into_iter().any(|name| name.eq_ignore_ascii_case(wanted))
        };
        let is_served_as = |wanted: &str| call.service_tier.is_some_and(|tier| tier.eq_ignore_ascii_case(wanted));
        let applies = self.provider.as_deref().is_none_or(is_from)
            && self.service_tier.as_deref().is_none_or(is_served_as)
            && self.from.is_none_or(|from| from <= time);
        applies.then_some((closeness, self.provider.is_some(), self.service_tier.is_some(), self.from))
    }
}

/// Takes a string, or one of TOML's own dates, which reach serde as a map with one entry.
fn date_or_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a date such as 2026-11-02")]
    enum Written {
        Text(String),
        Native(BTreeMap<String, String>),
    }
    let text = match Option::<Written>::deserialize(deserializer)? {
        Some(Written::Text(text)) => text,
        Some(Written::Native(map)) => map.into_values().collect(),
        None => return Ok(None),
    };
    let in_utc =
        text.parse::<NaiveDateTime>().or_else(|_| text.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN)));
    let time =
        DateTime::parse_from_rfc3339(&text).map(Time::from).or_else(|_| in_utc.map(|time| time.and_utc().into()));
    time.map(Some).map_err(|_| serde::de::Error::custom(format!("`{text}` is not a date such as 2026-11-02")))
}
