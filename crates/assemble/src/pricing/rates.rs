use tracelake_model::{Price, Text, Usage};

/// US dollars for a million tokens of each kind, for a call and for a search.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Rates {
    pub(super) input: f64,
    pub(super) cache_read: f64,
    pub(super) cache_write: f64,
    pub(super) cache_write_1h: f64,
    pub(super) output: f64,
    pub(super) reasoning: f64,
    pub(super) per_call: f64,
    pub(super) per_web_search: f64,
}

/// A named price. A call whose input is above a tier's threshold pays that tier's rates for all its tokens.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Schedule {
    pub(super) rule: Text,
    /// By rising threshold, the first of which is zero.
    pub(super) tiers: Vec<(i64, Rates)>,
}

impl Schedule {
    pub(super) fn cost(&self, usage: Usage, calls: i64) -> f64 {
        let count = |count: Option<i64>| count.unwrap_or(0) as f64;
        let tier =
            self.tiers.iter().rfind(|(above, _)| *above == 0 || count(usage.input) / calls as f64 > *above as f64);
        let rates = tier.map(|(_, rates)| *rates).unwrap_or_default();
        let (written, written_1h) = (count(usage.cache_write), count(usage.cache_write_1h));
        let micro_usd = (count(usage.input) - usage.cached() as f64).max(0.0) * rates.input
            + count(usage.cache_read) * rates.cache_read
            + (written - written_1h).max(0.0) * rates.cache_write
            + written_1h * rates.cache_write_1h
            + (count(usage.output) - count(usage.reasoning)).max(0.0) * rates.output
            + count(usage.reasoning) * rates.reasoning;
        micro_usd / 1e6 + calls as f64 * rates.per_call + count(usage.web_searches) * rates.per_web_search
    }

    pub(super) fn rows(&self, described: Price) -> Vec<Price> {
        let row = |(above_input_tokens, rates): &(i64, Rates)| Price {
            rule: self.rule.clone(),
            above_input_tokens: *above_input_tokens,
            input: rates.input,
            cache_read: rates.cache_read,
            cache_write: rates.cache_write,
            cache_write_1h: rates.cache_write_1h,
            output: rates.output,
            reasoning: rates.reasoning,
            per_call: rates.per_call,
            per_web_search: rates.per_web_search,
            ..described.clone()
        };
        self.tiers.iter().map(row).collect()
    }
}
