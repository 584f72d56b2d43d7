//! What a call cost: the user's price, else the producer's own figure, else the catalogue's price.

mod catalogue;
mod lookup;
mod probe;
mod rates;
mod user;

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use tracelake_model::{Price, SpanKind, Text, Time};

pub use catalogue::Catalogue;
pub use user::{PriceTier, UserPrice};

use self::lookup::Question;
use self::rates::Schedule;
use crate::{Call, Rules};

pub(crate) const UNPRICED: &str = "unpriced";
pub(crate) const PAID_BY_PARENT: &str = "parent";

/// The catalogue's prices change only on the half hour, so one look-up serves this long.
const PRICE_PERIOD: Duration = Duration::from_secs(15 * 60);
const MOST_REMEMBERED: usize = 50_000;

/// What it means when a call has neither usage nor a reported cost.
#[derive(Clone, Copy)]
pub(crate) enum Unbilled {
    Free,
    PaidByParent,
    Unknown,
}

struct Lookup {
    asked: Question<Text>,
    schedule: Option<Schedule>,
}

impl Lookup {
    fn question(&self) -> Question<&str> {
        let Question { provider, model, service_tier, host, time } = &self.asked;
        Question {
            provider: provider.as_deref(),
            model,
            service_tier: service_tier.as_deref(),
            host: host.as_deref(),
            time: *time,
        }
    }
}

pub(crate) struct Pricer {
    user: Vec<(UserPrice, Schedule)>,
    aliases: BTreeMap<String, String>,
    /// The built-in one is last, for the models that the lake's own lacks.
    catalogues: Vec<Catalogue>,
    remembered: HashTable<Lookup>,
    hasher: RandomState,
}

impl Pricer {
    pub(crate) fn new(rules: &Rules) -> Self {
        let mut catalogues = vec![rules.catalogue.clone(), Catalogue::default()];
        catalogues.dedup();
        Self {
            user: rules.prices.iter().map(|price| (price.clone(), price.schedule())).collect(),
            aliases: rules.aliases.iter().map(|(name, model)| (name.to_lowercase(), model.clone())).collect(),
            catalogues,
            remembered: HashTable::new(),
            hasher: RandomState::default(),
        }
    }

    /// Prices a stored call again. Its last price tells what a lack of usage meant.
    pub(crate) fn reprice(&mut self, call: &mut Call) -> Option<Arc<str>> {
        if call.kind == SpanKind::Agent && call.stands_for.is_none() {
            return None;
        }
        let unbilled = match call.price_source.take() {
            Some(PAID_BY_PARENT) => Unbilled::PaidByParent,
            Some(UNPRICED) => Unbilled::Unknown,
            _ => Unbilled::Free,
        };
        (call.price_rule, call.cost_usd, call.fee_usd, call.cache_savings_usd) = Default::default();
        (call.uncached_cost_usd, call.cache_read_cost_usd, call.cache_write_cost_usd) = Default::default();
        (call.output_cost_usd, call.reasoning_cost_usd, call.long_context_above) = Default::default();
        (call.input_price, call.cache_read_price, call.cache_write_price) = Default::default();
        (call.output_price, call.reasoning_price, call.price_without_cache) = Default::default();
        self.price(call, unbilled)
    }

    /// Gives the name of the rule that priced it.
    pub(crate) fn price(&mut self, call: &mut Call, unbilled: Unbilled) -> Option<Arc<str>> {
        let usage = call.usage();
        let time = call.price_time.or(call.start_time).unwrap_or_default();
        // It decides whether any of the calls was long enough for a dearer tier.
        let calls = call.stands_for.unwrap_or(1);
        let quote = |schedule: &Schedule| (schedule.rule.clone(), schedule.bill(usage, calls));
        let is_priceable = usage.is_reported() || call.kind == SpanKind::Tool;
        let by_user = is_priceable.then(|| self.user_schedule(call, time)).flatten().map(quote);
        let needs_catalogue = by_user.is_none() && usage.is_reported();
        let listed = needs_catalogue.then(|| self.catalogue_schedule(call, time)).flatten().map(quote);
        let bill = by_user.as_ref().or(listed.as_ref()).map(|(_, bill)| *bill);
        let (source, rule, cost) = match (by_user, call.reported_cost_usd, listed, unbilled) {
            (Some((rule, bill)), ..) => ("user", Some(rule), Some(bill.total())),
            (_, Some(cost), ..) => ("reported", Some("reported".into()), Some(cost)),
            (_, _, Some((rule, bill)), _) => ("catalogue", Some(rule), Some(bill.total())),
            _ if usage.is_reported() => (UNPRICED, None, None),
            (.., Unbilled::Unknown) => (UNPRICED, None, None),
            (.., Unbilled::PaidByParent) => (PAID_BY_PARENT, None, None),
            (.., Unbilled::Free) => return None,
        };
        (call.price_source, call.cost_usd) = (Some(source), cost);
        match bill {
            Some(bill) => bill.itemise(call),
            None if call.kind == SpanKind::Tool && !usage.is_reported() => call.fee_usd = cost,
            None => {}
        }
        rule
    }

    pub(crate) fn list(&self, time: Time) -> Vec<Price> {
        let user = self.user.iter().flat_map(|(price, schedule)| schedule.rows(price.describe()));
        let mut prices: Vec<Price> = user.collect();
        for calculator in self.catalogues.iter().filter_map(|catalogue| catalogue.calculator().ok()) {
            let known: HashSet<Text> = prices.iter().map(|price| price.rule.clone()).collect();
            prices.extend(lookup::list(calculator, time).into_iter().filter(|price| !known.contains(&price.rule)));
        }
        prices
    }

    fn user_schedule(&self, call: &Call, time: Time) -> Option<&Schedule> {
        let alias = call.model.and_then(|model| alias_of(&self.aliases, model));
        let fits = self.user.iter().filter_map(|(price, schedule)| Some((price.fit(call, alias, time)?, schedule)));
        fits.max_by_key(|(fit, _)| *fit).map(|(_, schedule)| schedule)
    }

    fn catalogue_schedule(&mut self, call: &Call, time: Time) -> Option<&Schedule> {
        let Call { provider, service_tier, server_address: host, .. } = *call;
        let model = call.model?;
        let time = time.floor(PRICE_PERIOD);
        let question = Question { provider, model, service_tier, host, time };
        if self.remembered.len() >= MOST_REMEMBERED {
            self.remembered.clear();
        }
        let look_up = || {
            let [provider, service_tier, host] = [provider, service_tier, host].map(|part| part.map(Text::new));
            let aliased = Question { model: alias_of(&self.aliases, model).unwrap_or(model), ..question };
            Lookup {
                asked: Question { provider, model: model.into(), service_tier, host, time },
                schedule: self
                    .catalogues
                    .iter()
                    .find_map(|catalogue| lookup::find(catalogue.calculator().ok()?, aliased)),
            }
        };
        let hash = |question: Question<&str>| self.hasher.hash_one(question);
        let entry =
            self.remembered.entry(hash(question), |known| known.question() == question, |known| hash(known.question()));
        entry.or_insert_with(look_up).into_mut().schedule.as_ref()
    }
}

fn alias_of<'a>(aliases: &'a BTreeMap<String, String>, model: &str) -> Option<&'a str> {
    if aliases.is_empty() { None } else { aliases.get(&model.to_lowercase()).map(String::as_str) }
}

/// A model's name without a provider's prefix or a date: `openai/gpt-5-2025-08-07` gives `gpt-5`.
pub(crate) fn bare_model(model: &str) -> &str {
    let name = model.rsplit('/').next().unwrap_or(model);
    let without = |shape: &str| {
        let (stem, suffix) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let fits = |(wanted, found): (u8, u8)| if wanted == b'#' { found.is_ascii_digit() } else { wanted == found };
        shape.bytes().zip(suffix.bytes()).all(fits).then_some(stem)
    };
    ["-20##-##-##", "-20######", "@20######", "-latest"].into_iter().find_map(without).unwrap_or(name)
}
