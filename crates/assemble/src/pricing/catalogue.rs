//! A list of providers' prices, in the format of the `genai-prices` project. One is built in, and a lake may hold a newer.

use std::sync::{Arc, LazyLock, OnceLock};

use genai_prices::Calculator;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::RulesError;

/// `scripts/prices.py` writes the file.
static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(|| {
    let edition = serde_json::from_str(include_str!("../../data/catalogue.json"));
    Catalogue::from(Some(edition.unwrap_or_default()))
});

/// Clones are cheap. The default is the built-in one, which is written as `null` since every process has it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Option<Edition>", into = "Option<Edition>")]
pub struct Catalogue(Arc<Loaded>);

struct Loaded {
    edition: Edition,
    digest: u64,
    /// Most commands price nothing, so the rules are read on first use.
    calculator: OnceLock<Result<Calculator, String>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Edition {
    source: String,
    /// As `2026-12-22`, so that the order of the text is that of time.
    date: String,
    providers: Box<RawValue>,
}

impl Catalogue {
    /// Where the project publishes its newest prices.
    pub const FEED: &str = genai_prices::REMOTE_DATA_URL;

    /// Reads the project's `data.json`.
    pub fn parse(json: &[u8], source: &str, date: chrono::NaiveDate) -> Result<Self, RulesError> {
        let unreadable = |problem: &dyn std::fmt::Display| {
            RulesError(format!(
                "it is no price catalogue ({problem}); use the data.json of genai-prices, in its v2 format"
            ))
        };
        let providers = serde_json::from_slice(json).map_err(|error| unreadable(&error))?;
        let catalogue = Self::from(Some(Edition { source: source.into(), date: date.to_string(), providers }));
        catalogue.calculator().map_err(|problem| unreadable(&problem))?;
        if catalogue.models() == 0 {
            return Err(unreadable(&"it has no models"));
        }
        Ok(catalogue)
    }

    pub fn source(&self) -> &str {
        &self.0.edition.source
    }

    pub fn date(&self) -> &str {
        &self.0.edition.date
    }

    pub fn models(&self) -> usize {
        self.calculator().map_or(0, |calculator| calculator.providers().flat_map(|provider| provider.models()).count())
    }

    /// The day of the latest change of price that it knows to have happened. The data carry no other date.
    pub fn latest_change(&self, today: chrono::NaiveDate) -> Option<chrono::NaiveDate> {
        let starts = self.0.edition.providers.get().split("\"start_date\"").skip(1);
        starts.filter_map(|rest| rest.split('"').nth(1)?.parse().ok()).filter(|day| *day <= today).max()
    }

    /// The same for two that have the same prices, whatever their dates.
    pub fn digest(&self) -> u64 {
        self.0.digest
    }

    pub(super) fn calculator(&self) -> Result<&Calculator, &str> {
        let read = || Calculator::from_json(self.0.edition.providers.get()).map_err(|error| error.to_string());
        self.0.calculator.get_or_init(read).as_ref().map_err(String::as_str)
    }
}

impl Default for Catalogue {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl From<Option<Edition>> for Catalogue {
    fn from(edition: Option<Edition>) -> Self {
        let Some(edition) = edition else { return Self::default() };
        let digest = xxhash_rust::xxh3::xxh3_64(edition.providers.get().as_bytes());
        Self(Arc::new(Loaded { edition, digest, calculator: OnceLock::new() }))
    }
}

impl From<Catalogue> for Option<Edition> {
    fn from(catalogue: Catalogue) -> Self {
        (!Arc::ptr_eq(&catalogue.0, &BUILT_IN.0)).then(|| catalogue.0.edition.clone())
    }
}

impl PartialEq for Catalogue {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl std::fmt::Display for Catalogue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.source(), self.date())
    }
}

impl std::fmt::Debug for Catalogue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
