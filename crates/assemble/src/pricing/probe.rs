//! `genai-prices` prices a call but does not show its rates, and scans its rules every time. So the rates are recovered
//! once by pricing a few made-up calls, which also lets SQL list them.

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};
use tracelake_model::Time;

use super::rates::{Rates, Schedule};

/// More input than any tier's threshold.
const LONGEST_INPUT: i64 = 1 << 24;
const MILLION: i64 = 1_000_000;
/// What some models are billed by, and traces do not report.
const OTHER_UNITS: [UsageKey; 9] = [
    UsageKey::AUDIO_SECONDS,
    UsageKey::INPUT_AUDIO_SECONDS,
    UsageKey::OUTPUT_AUDIO_SECONDS,
    UsageKey::INPUT_CHARACTERS,
    UsageKey::INPUT_DOCUMENT_PAGES,
    UsageKey::INPUT_ANNOTATED_DOCUMENT_PAGES,
    UsageKey::INPUT_PIXELS,
    UsageKey::INPUT_TEXT_MESSAGES,
    UsageKey::RERANK_SEARCHES,
];

#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    pub(super) calculator: &'a Calculator,
    pub(super) provider: Option<&'a str>,
    pub(super) model: &'a str,
    pub(super) service_tier: Option<&'a str>,
    pub(super) time: Time,
}

impl Probe<'_> {
    pub(super) fn price(&self, counts: &[(UsageKey, i64)]) -> Option<PriceCalculation> {
        let usage: Usage = counts.iter().map(|(key, count)| (key.clone(), *count as f64)).collect();
        let mut request = PriceRequest::new(self.model, &usage).with_timestamp(self.time.to_utc());
        request.provider_id = self.provider;
        request
            .price_context
            .extend(self.service_tier.map(|tier| (if tier == "batch" { "processing" } else { "service_tier" }, tier)));
        self.calculator.calculate(&request).ok()
    }

    /// The schedule for a service tier, if the catalogue has rates of its own for it.
    pub(super) fn variant(&self, tier: &str, standard: &Schedule) -> Option<Schedule> {
        let variant = Probe { service_tier: Some(tier), ..*self };
        if variant.headline(1) == self.headline(1) {
            return None;
        }
        Some(Schedule { rule: format!("{} as {tier}", standard.rule).into(), ..variant.schedule()? })
    }

    /// `None` for a model that is billed by something else than tokens, such as by the hour or the page.
    pub(super) fn schedule(&self) -> Option<Schedule> {
        let matched = self.price(&[])?;
        let lowest = self.rates(1)?;
        if lowest.input == 0.0 && lowest.output == 0.0 && self.charges_for_other_units() {
            return None;
        }
        let mut tiers = vec![(0, lowest)];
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

    fn charges_for_other_units(&self) -> bool {
        let total = |counts: &[(UsageKey, i64)]| self.price(counts).map(|price| price.total_price);
        total(&OTHER_UNITS.map(|unit| (unit, 1000))) != total(&[])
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
        let all_output_as = |part: UsageKey| {
            let counts = [(UsageKey::INPUT_TOKENS, input), (UsageKey::OUTPUT_TOKENS, MILLION), (part, MILLION)];
            Some(per_million(self.price(&counts)?.output_price, MILLION))
        };
        let (text_input, text_output) = self.headline(input)?;
        let audio_input = all_input_as(&[UsageKey::INPUT_AUDIO_TOKENS])?;
        let image_input = all_input_as(&[UsageKey::INPUT_IMAGE_TOKENS])?;
        let audio_output = all_output_as(UsageKey::OUTPUT_AUDIO_TOKENS)?;
        let image_output = all_output_as(UsageKey::OUTPUT_IMAGE_TOKENS)?;
        let cached_audio =
            [UsageKey::CACHE_READ_TOKENS, UsageKey::INPUT_AUDIO_TOKENS, UsageKey::CACHE_AUDIO_READ_TOKENS];
        let per_call = self.price(&[])?.total_price;
        Some(Rates {
            // A model with no rate for text takes or makes none, so its plain counts are of its own modality.
            input: if text_input > 0.0 { text_input } else { audio_input.max(image_input) },
            output: if text_output > 0.0 { text_output } else { audio_output.max(image_output) },
            cache_read: all_input_as(&[UsageKey::CACHE_READ_TOKENS])?,
            cache_write: all_input_as(&[UsageKey::CACHE_WRITE_TOKENS])?,
            cache_write_1h: all_input_as(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS])?,
            reasoning: all_output_as(UsageKey::OUTPUT_REASONING_TOKENS)?,
            audio_input,
            audio_cache_read: all_input_as(&cached_audio)?,
            audio_output,
            image_input,
            image_output,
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

    /// The oracle is the catalogue's own calculator, asked about each call directly.
    #[test]
    fn recovered_rates_price_every_model_as_the_catalogue_does() {
        let time = Time(1_793_610_000_000_000);
        let mut compared = 0;
        let catalogue = crate::Catalogue::default();
        let calculator = catalogue.calculator().unwrap();
        for provider in calculator.providers().filter(|provider| provider.id() != "openrouter") {
            for model in provider.models() {
                let probe =
                    Probe { calculator, provider: Some(provider.id()), model: model.id(), service_tier: None, time };
                let Some(schedule) = probe.schedule() else {
                    let is_by_the_token = probe.price(&[]).is_some() && !probe.charges_for_other_units();
                    assert!(!is_by_the_token, "{} is known but gave no rates", model.id());
                    continue;
                };
                // Where the calculator would give plain tokens away, they are billed as the model's own modality.
                let lowest = schedule.tiers[0].1;
                if probe.headline(1) != Some((lowest.input, lowest.output)) {
                    continue;
                }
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
                        ..Default::default()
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

    #[test]
    fn audio_and_images_are_priced_as_the_catalogue_does() {
        let catalogue = crate::Catalogue::default();
        let calculator = catalogue.calculator().unwrap();
        for model in ["gpt-realtime", "gemini-2.5-flash", "gemini-2.5-flash-image"] {
            let probe =
                Probe { calculator, provider: None, model, service_tier: None, time: Time(1_793_610_000_000_000) };
            let direct = probe.price(&[
                (UsageKey::INPUT_TOKENS, 9000),
                (UsageKey::CACHE_READ_TOKENS, 3000),
                (UsageKey::INPUT_AUDIO_TOKENS, 4000),
                (UsageKey::CACHE_AUDIO_READ_TOKENS, 1000),
                (UsageKey::INPUT_IMAGE_TOKENS, 500),
                (UsageKey::CACHE_IMAGE_READ_TOKENS, 0),
                (UsageKey::OUTPUT_TOKENS, 900),
                (UsageKey::OUTPUT_AUDIO_TOKENS, 300),
                (UsageKey::OUTPUT_IMAGE_TOKENS, 200),
            ]);
            let usage = tracelake_model::Usage {
                input: Some(9000),
                cache_read: Some(3000),
                audio_input: Some(4000),
                audio_cache_read: Some(1000),
                image_input: Some(500),
                output: Some(900),
                audio_output: Some(300),
                image_output: Some(200),
                ..Default::default()
            };
            let ours = probe.schedule().unwrap().bill(usage, 1).total();
            assert!((ours - direct.unwrap().total_price).abs() < 1e-9, "{model}: {ours}");
        }
    }
}
