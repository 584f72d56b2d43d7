use std::sync::Arc;

use tracelake_model::{Price, Usage};

use crate::Call;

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
    pub(super) audio_input: f64,
    pub(super) audio_cache_read: f64,
    pub(super) audio_output: f64,
    pub(super) image_input: f64,
    pub(super) image_output: f64,
}

impl Rates {
    pub(super) fn all(self) -> [f64; 13] {
        let Self {
            input,
            cache_read,
            cache_write,
            cache_write_1h,
            output,
            reasoning,
            per_call,
            per_web_search,
            audio_input,
            audio_cache_read,
            audio_output,
            image_input,
            image_output,
        } = self;
        [
            input,
            cache_read,
            cache_write,
            cache_write_1h,
            output,
            reasoning,
            per_call,
            per_web_search,
            audio_input,
            audio_cache_read,
            audio_output,
            image_input,
            image_output,
        ]
    }
}

/// A named price. A call whose input is above a tier's threshold pays that tier's rates for all its tokens.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Schedule {
    pub(super) rule: Arc<str>,
    /// By rising threshold, the first of which is zero.
    pub(super) tiers: Vec<(i64, Rates)>,
}

/// What some tokens cost.
#[derive(Debug, Clone, Copy)]
struct Item {
    tokens: f64,
    micro_usd: f64,
    /// The rate for such tokens when they are plain text.
    usual_rate: f64,
}

impl Item {
    /// US dollars for a million. Dividing would blur the last digit of a usual rate, which would then not repeat.
    fn rate(self) -> f64 {
        let is_usual = self.tokens == 0.0 || self.tokens * self.usual_rate == self.micro_usd;
        if is_usual { self.usual_rate } else { self.micro_usd / self.tokens }
    }

    /// A call may count audio or images for which its tokens have no room, and then no rate gives their cost.
    fn lacks_tokens(self) -> bool {
        self.tokens == 0.0 && self.micro_usd > 0.0
    }
}

/// What each kind of usage cost.
#[derive(Debug, Clone, Copy)]
pub(super) struct Bill {
    uncached: Item,
    cache_read: Item,
    cache_write: Item,
    answer: Item,
    reasoning: Item,
    /// What the cached tokens would have cost as plain input.
    cached_at_full_price: Item,
    /// In dollars.
    fees: f64,
    /// The threshold of the tier that applied, unless that is the first.
    long_context_above: Option<i64>,
}

impl Bill {
    pub(super) fn total(&self) -> f64 {
        let items = [self.uncached, self.cache_read, self.cache_write, self.answer, self.reasoning];
        items.iter().map(|item| item.micro_usd).sum::<f64>() / 1e6 + self.fees
    }

    /// Gives the call the prices that divide its cost, which need not be this bill's total, in this bill's proportions.
    /// `queries/computed/calls.sql` makes the parts from them.
    pub(super) fn itemise(&self, call: &mut Call) {
        let scale = match call.cost_usd {
            Some(cost) if cost == self.total() => 1.0,
            Some(cost) if self.total() > 0.0 => cost / self.total(),
            _ => return,
        };
        let price = |count: Option<i64>, item: Item| count.map(|_| item.rate() * scale);
        let output = call.output_tokens.or(call.reasoning_tokens);
        let cached = call.cache_read_tokens.or(call.cache_write_tokens);
        call.input_price = price(call.input_tokens, self.uncached);
        call.cache_read_price = price(call.cache_read_tokens, self.cache_read);
        call.cache_write_price = price(call.cache_write_tokens, self.cache_write);
        call.output_price = price(output, self.answer);
        call.reasoning_price =
            price(call.reasoning_tokens, self.reasoning).filter(|own| Some(*own) != call.output_price);
        call.price_without_cache =
            price(cached, self.cached_at_full_price).filter(|own| Some(*own) != call.input_price);
        if self.uncached.lacks_tokens() {
            call.uncached_cost_usd = call.input_tokens.map(|_| self.uncached.micro_usd / 1e6 * scale);
        }
        if self.answer.lacks_tokens() {
            call.output_cost_usd = output.map(|_| (self.answer.micro_usd + self.reasoning.micro_usd) / 1e6 * scale);
        }
        call.fee_usd = Some(self.fees * scale);
        call.long_context_above = self.long_context_above;
    }
}

impl Schedule {
    pub(super) fn bill(&self, usage: Usage, calls: i64) -> Bill {
        let count = |count: Option<i64>| count.unwrap_or(0) as f64;
        let tier =
            self.tiers.iter().rfind(|(above, _)| *above == 0 || count(usage.input) / calls as f64 > *above as f64);
        let rates = tier.map(|(_, rates)| *rates).unwrap_or_default();
        let written = count(usage.cache_write);
        let written_1h = count(usage.cache_write_1h);
        let uncached = (count(usage.input) - usage.cached() as f64).max(0.0);
        // Audio for which the uncached input has no room was read from the cache, even if no count says so.
        let audio = count(usage.audio_input);
        let cached_audio = count(usage.audio_cache_read).max(audio - uncached).min(count(usage.cache_read));
        let new_audio = (audio - cached_audio).max(0.0);
        let new_images = count(usage.image_input);
        let new_images = if usage.cached() > 0 { new_images.min((uncached - new_audio).max(0.0)) } else { new_images };
        let media_out = count(usage.audio_output) + count(usage.image_output);
        let (read, cached, reasoning) = (count(usage.cache_read), usage.cached() as f64, count(usage.reasoning));
        let answer = (count(usage.output) - reasoning).max(0.0);
        let item = |tokens: f64, usual_rate: f64, micro_usd: f64| Item { tokens, micro_usd, usual_rate };
        let uncached_cost = (uncached - new_audio - new_images).max(0.0) * rates.input
            + new_audio * rates.audio_input
            + new_images * rates.image_input;
        let read_cost = (read - cached_audio) * rates.cache_read + cached_audio * rates.audio_cache_read;
        let written_cost = (written - written_1h).max(0.0) * rates.cache_write + written_1h * rates.cache_write_1h;
        let answer_cost = (answer - media_out).max(0.0) * rates.output
            + count(usage.audio_output) * rates.audio_output
            + count(usage.image_output) * rates.image_output;
        let full_cost = (cached - cached_audio) * rates.input + cached_audio * rates.audio_input;
        Bill {
            uncached: item(uncached, rates.input, uncached_cost),
            cache_read: item(read, rates.cache_read, read_cost),
            cache_write: item(written, rates.cache_write, written_cost),
            answer: item(answer, rates.output, answer_cost),
            reasoning: item(reasoning, rates.reasoning, reasoning * rates.reasoning),
            cached_at_full_price: item(cached, rates.input, full_cost),
            fees: calls as f64 * rates.per_call + count(usage.web_searches) * rates.per_web_search,
            long_context_above: tier.map(|(above, _)| *above).filter(|above| *above > 0),
        }
    }

    pub(super) fn rows(&self, described: Price) -> Vec<Price> {
        let row = |(above_input_tokens, rates): &(i64, Rates)| Price {
            rule: (*self.rule).into(),
            above_input_tokens: *above_input_tokens,
            input: rates.input,
            cache_read: rates.cache_read,
            cache_write: rates.cache_write,
            cache_write_1h: rates.cache_write_1h,
            output: rates.output,
            reasoning: rates.reasoning,
            per_call: rates.per_call,
            per_web_search: rates.per_web_search,
            audio_input: rates.audio_input,
            audio_cache_read: rates.audio_cache_read,
            audio_output: rates.audio_output,
            image_input: rates.image_input,
            image_output: rates.image_output,
            ..described.clone()
        };
        self.tiers.iter().map(row).collect()
    }
}
