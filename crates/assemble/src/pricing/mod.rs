//! What a call cost: the user's price, else the producer's own figure, else the catalogue's price.

mod catalogue;
mod rates;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tracelake_model::{Call, Price, SpanKind, Text, Time};

pub use catalogue::CATALOGUE_VERSION;
pub use user::{PriceTier, UserPrice};

use self::rates::Schedule;
use crate::Rules;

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

#[derive(PartialEq, Eq, Hash)]
struct Lookup {
    provider: Option<Text>,
    model: Text,
    service_tier: Option<Text>,
    period: Time,
}

pub(crate) struct Pricer {
    user: Vec<(UserPrice, Schedule)>,
    aliases: BTreeMap<String, String>,
    remembered: HashMap<Lookup, Option<Arc<Schedule>>>,
}

impl Pricer {
    pub(crate) fn new(rules: &Rules) -> Self {
        Self {
            user: rules.prices.iter().map(|price| (price.clone(), price.schedule())).collect(),
            aliases: rules.aliases.iter().map(|(name, model)| (name.to_lowercase(), model.clone())).collect(),
            remembered: HashMap::default(),
        }
    }

    /// Prices a stored call again. Its last price tells what a lack of usage meant.
    pub(crate) fn reprice(&mut self, call: &mut Call) {
        if call.kind == SpanKind::Agent && call.stands_for.is_none() {
            return;
        }
        let unbilled = match call.price_source.take().as_deref() {
            Some(PAID_BY_PARENT) => Unbilled::PaidByParent,
            Some(UNPRICED) => Unbilled::Unknown,
            _ => Unbilled::Free,
        };
        (call.price_rule, call.cost_usd, call.fee_usd, call.cache_savings_usd) = Default::default();
        (call.uncached_cost_usd, call.cache_read_cost_usd, call.cache_write_cost_usd) = Default::default();
        (call.output_cost_usd, call.reasoning_cost_usd) = Default::default();
        self.price(call, unbilled);
    }

    pub(crate) fn price(&mut self, call: &mut Call, unbilled: Unbilled) {
        let (usage, time) = (call.usage(), call.price_time.or(call.start_time).unwrap_or_default());
        // It decides whether any of the calls was long enough for a dearer tier.
        let calls = call.stands_for.unwrap_or(1);
        let quote = |schedule: &Schedule| (schedule.rule.clone(), schedule.bill(usage, calls));
        let is_priceable = usage.is_reported() || call.kind == SpanKind::Tool;
        let by_user = is_priceable.then(|| self.user_schedule(call, time)).flatten().map(quote);
        let needs_catalogue = by_user.is_none() && usage.is_reported();
        let listed = needs_catalogue.then(|| self.catalogue_schedule(call, time)).flatten().as_deref().map(quote);
        let bill = by_user.as_ref().or(listed.as_ref()).map(|(_, bill)| *bill);
        let (source, rule, cost) = match (by_user, call.reported_cost_usd, listed, unbilled) {
            (Some((rule, bill)), ..) => ("user", Some(rule), Some(bill.total())),
            (_, Some(cost), ..) => ("reported", Some("reported".into()), Some(cost)),
            (_, _, Some((rule, bill)), _) => ("catalogue", Some(rule), Some(bill.total())),
            _ if usage.is_reported() => (UNPRICED, None, None),
            (.., Unbilled::Unknown) => (UNPRICED, None, None),
            (.., Unbilled::PaidByParent) => (PAID_BY_PARENT, None, None),
            (.., Unbilled::Free) => return,
        };
        (call.price_source, call.price_rule, call.cost_usd) = (Some(Text::const_new(source)), rule, cost);
        match bill {
            Some(bill) => bill.itemise(call),
            None if call.kind == SpanKind::Tool && !usage.is_reported() => call.fee_usd = cost,
            None => {}
        }
    }

    pub(crate) fn list(&self, time: Time) -> Vec<Price> {
        let user = self.user.iter().flat_map(|(price, schedule)| schedule.rows(price.describe()));
        user.chain(catalogue::list(time)).collect()
    }

    fn alias_of(&self, model: &str) -> Option<&str> {
        if self.aliases.is_empty() { None } else { self.aliases.get(&model.to_lowercase()).map(String::as_str) }
    }

    fn user_schedule(&self, call: &Call, time: Time) -> Option<&Schedule> {
        let alias = call.model.as_deref().and_then(|model| self.alias_of(model));
        let fits = self.user.iter().filter_map(|(price, schedule)| Some((price.fit(call, alias, time)?, schedule)));
        fits.max_by_key(|(fit, _)| *fit).map(|(_, schedule)| schedule)
    }

    fn catalogue_schedule(&mut self, call: &Call, time: Time) -> Option<Arc<Schedule>> {
        let (provider, service_tier) = (call.provider.clone(), call.service_tier.clone());
        let lookup = Lookup { provider, model: call.model.clone()?, service_tier, period: time.floor(PRICE_PERIOD) };
        if let Some(known) = self.remembered.get(&lookup) {
            return known.clone();
        }
        let model = self.alias_of(&lookup.model).unwrap_or(&lookup.model);
        let schedule =
            catalogue::find(lookup.provider.as_deref(), model, lookup.service_tier.as_deref(), lookup.period)
                .map(Arc::new);
        if self.remembered.len() >= MOST_REMEMBERED {
            self.remembered.clear();
        }
        self.remembered.insert(lookup, schedule.clone());
        schedule
    }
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
