//! Prices from `genai-prices`.
//!
//! The crate prices a call but does not show its rates, and scans its rules every time. So the rates are recovered
//! once by pricing a few made-up calls, which also lets SQL list them.

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};
use tracelake_model::{Price, Time};

use super::rates::{Rates, Schedule};

/// The release of `genai-prices` that is built in; a test compares it with the lock file.
pub const CATALOGUE_VERSION: &str = "0.2.1";

/// More input than any tier's threshold.
const LONGEST_INPUT: i64 = 1 << 24;
const MILLION: i64 = 1_000_000;
const SERVICE_TIERS: [&str; 4] = ["flex", "priority", "fast", "batch"];

/// Models that run on the user's own machines cost nothing like their hosted namesakes.
const SELF_HOSTED: &[&str] = &["ollama", "ollama_chat", "vllm", "hosted_vllm", "lmstudio", "lm_studio", "llamacpp"];

pub(super) fn find(provider: Option<&str>, model: &str, service_tier: Option<&str>, time: Time) -> Option<Schedule> {
    let provider = provider.map(str::to_lowercase);
    let (prefix, unprefixed) = model.split_once('/').map_or((None, model), |(prefix, rest)| (Some(prefix), rest));
    if provider.as_deref().into_iter().chain(prefix).any(|name| SELF_HOSTED.contains(&name)) {
        return None;
    }
    let provider = provider.as_deref().map(catalogue_id);
    let last = model.rsplit('/').next().unwrap_or(model);
    let on_vertex = last.replace('@', "-");
    let is_bedrock_id = last.contains("anthropic.claude") || last.ends_with(":0");
    let spellings = [
        is_bedrock_id.then_some((Some("aws"), last)),
        last.contains('@').then_some((Some("google"), on_vertex.as_str())),
        provider.map(|provider| (Some(provider), model)),
        prefix.map(|prefix| (Some(catalogue_id(prefix)), unprefixed)),
        provider.map(|provider| (Some(provider), last)),
        Some((None, model)),
        Some((None, last)),
    ];
    let probe = |(provider, model)| Probe { provider, model, service_tier: None, time };
    let standard = spellings.into_iter().flatten().map(probe).find(|probe| probe.price(&[]).is_some())?;
    let tier = service_tier.and_then(|tier| SERVICE_TIERS.into_iter().find(|known| known.eq_ignore_ascii_case(tier)));
    let schedule = standard.schedule()?;
    Some(tier.and_then(|tier| standard.variant(tier, &schedule)).unwrap_or(schedule))
}

/// The catalogue finds most providers by a part of their name, and would take these for another or for none.
fn catalogue_id(provider: &str) -> &str {
    match provider.split(['.', '_', '-']).next().unwrap_or(provider) {
        "azure" | "az" => "azure",
        "vertex" | "vertexai" | "google" | "gcp" => "google",
        "x" | "xai" => "x-ai",
        known @ ("groq" | "deepseek" | "openrouter" | "fireworks" | "perplexity") => known,
        "together" | "togetherai" => "together",
        _ => provider,
    }
}

pub(super) fn list(time: Time) -> Vec<Price> {
    let mut prices = Vec::new();
    for provider in Calculator::bundled().providers() {
        for model in provider.models() {
            let probe = Probe { provider: Some(provider.id()), model: model.id(), service_tier: None, time };
            let spellings = [model.id(), model.id().trim_start_matches("regional.")];
            let mut probes = spellings.into_iter().map(|model| Probe { model, ..probe });
            let is_this_model = |probe: &Probe<'_>| probe.price(&[]).is_some_and(|price| price.model_id == model.id());
            let Some((probe, standard)) = probes.find(is_this_model).and_then(|probe| Some((probe, probe.schedule()?)))
            else {
                continue;
            };
            let described = Price {
                source: "catalogue".into(),
                provider: Some(provider.id().into()),
                model: Some(model.id().into()),
                ..Price::default()
            };
            prices.extend(standard.rows(described.clone()));
            for tier in SERVICE_TIERS {
                let rows =
                    |variant: Schedule| variant.rows(Price { service_tier: Some(tier.into()), ..described.clone() });
                prices.extend(probe.variant(tier, &standard).into_iter().flat_map(rows));
            }
        }
    }
    prices
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    provider: Option<&'a str>,
    model: &'a str,
    service_tier: Option<&'a str>,
    time: Time,
}

impl Probe<'_> {
    fn price(&self, counts: &[(UsageKey, i64)]) -> Option<PriceCalculation> {
        let usage: Usage = counts.iter().map(|(key, count)| (key.clone(), *count as f64)).collect();
        let mut request = PriceRequest::new(self.model, &usage).with_timestamp(self.time.to_utc());
        request.provider_id = self.provider;
        request
            .price_context
            .extend(self.service_tier.map(|tier| (if tier == "batch" { "processing" } else { "service_tier" }, tier)));
        Calculator::bundled().calculate(&request).ok()
    }

    /// The schedule for a service tier, if the catalogue has rates of its own for it.
    fn variant(&self, tier: &str, standard: &Schedule) -> Option<Schedule> {
        let variant = Probe { service_tier: Some(tier), ..*self };
        if variant.headline(1) == self.headline(1) {
            return None;
        }
        Some(Schedule { rule: format!("{} as {tier}", standard.rule).into(), ..variant.schedule()? })
    }

    fn schedule(&self) -> Option<Schedule> {
        let matched = self.price(&[])?;
        let mut tiers = vec![(0, self.rates(1)?)];
        let mut first_input = 1;
        while self.headline(first_input)? != self.headline(LONGEST_INPUT)? {
            let headline = self.headline(first_input)?;
            let mut same = first_input;
            let mut different = LONGEST_INPUT;
            while different - same > 1 {
                let middle = same.midpoint(different);
                *(if self.headline(middle)? == headline { &mut same } else { &mut different }) = middle;
            }
            tiers.push((same, self.rates(different)?));
            first_input = different;
        }
        Some(Schedule { rule: format!("catalogue: {}/{}", matched.provider_id, matched.model_id).into(), tiers })
    }

    /// The input and output rates for a call with this much input, which tell one tier from another.
    fn headline(&self, input: i64) -> Option<(f64, f64)> {
        let price = self.price(&[(UsageKey::INPUT_TOKENS, input), (UsageKey::OUTPUT_TOKENS, MILLION)])?;
        Some((per_million(price.input_price, input), per_million(price.output_price, MILLION)))
    }

    fn rates(&self, input: i64) -> Option<Rates> {
        let all_input_as = |parts: &[UsageKey]| {
            let counts: Vec<_> =
                parts.iter().cloned().chain([UsageKey::INPUT_TOKENS]).map(|key| (key, input)).collect();
            Some(per_million(self.price(&counts)?.input_price, input))
        };
        let all_reasoning = [
            (UsageKey::INPUT_TOKENS, input),
            (UsageKey::OUTPUT_TOKENS, MILLION),
            (UsageKey::OUTPUT_REASONING_TOKENS, MILLION),
        ];
        let (input_rate, output) = self.headline(input)?;
        let per_call = self.price(&[])?.total_price;
        Some(Rates {
            input: input_rate,
            cache_read: all_input_as(&[UsageKey::CACHE_READ_TOKENS])?,
            cache_write: all_input_as(&[UsageKey::CACHE_WRITE_TOKENS])?,
            cache_write_1h: all_input_as(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS])?,
            output,
            reasoning: per_million(self.price(&all_reasoning)?.output_price, MILLION),
            per_call,
            per_web_search: per_million(self.price(&[(UsageKey::WEB_SEARCHES, 1)])?.total_price - per_call, MILLION),
        })
    }
}

/// Rounded to undo the error of the division, so that equal rates compare equal.
fn per_million(usd: f64, tokens: i64) -> f64 {
    (usd / tokens as f64 * 1e15).round() / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_locked_one() {
        let entry = format!("name = \"genai-prices\"\nversion = \"{CATALOGUE_VERSION}\"");
        assert!(include_str!("../../../../Cargo.lock").contains(&entry));
    }

    /// The oracle is the catalogue's own calculator, asked about each call directly.
    #[test]
    fn recovered_rates_price_every_model_as_the_catalogue_does() {
        let time = Time(1_793_610_000_000_000);
        let mut compared = 0;
        for provider in Calculator::bundled().providers().filter(|provider| provider.id() != "openrouter") {
            for model in provider.models() {
                let probe = Probe { provider: Some(provider.id()), model: model.id(), service_tier: None, time };
                let Some(schedule) = probe.schedule() else {
                    assert!(probe.price(&[]).is_none(), "{} is known but gave no rates", model.id());
                    continue;
                };
                for input in [9000, 32_001, 128_000, 199_999, 200_000, 200_001, 272_001, 600_000] {
                    let direct = probe.price(&[
                        (UsageKey::INPUT_TOKENS, input),
                        (UsageKey::CACHE_READ_TOKENS, 3000),
                        (UsageKey::CACHE_WRITE_TOKENS, 2000),
                        (UsageKey::CACHE_WRITE_1H_TOKENS, 500),
                        (UsageKey::OUTPUT_TOKENS, 700),
                        (UsageKey::OUTPUT_REASONING_TOKENS, 400),
                        (UsageKey::WEB_SEARCHES, 2),
                    ]);
                    let usage = tracelake_model::Usage {
                        input: Some(input),
                        cache_read: Some(3000),
                        cache_write: Some(2000),
                        cache_write_1h: Some(500),
                        output: Some(700),
                        reasoning: Some(400),
                        web_searches: Some(2),
                    };
                    let ours = schedule.bill(usage, 1).total();
                    let theirs = direct.unwrap().total_price;
                    assert!((ours - theirs).abs() < 1e-8, "{} at {input}: {ours} against {theirs}", schedule.rule);
                    compared += 1;
                }
            }
        }
        assert!(compared > 8000, "only {compared} comparisons");
    }
}
