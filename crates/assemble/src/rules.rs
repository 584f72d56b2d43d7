use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Timeouts;
use crate::pricing::{Catalogue, UserPrice};

/// Raise this whenever the same facts would give different rows, so that stored tasks are derived again.
const ASSEMBLY_VERSION: u32 = 8;

/// Everything besides the facts that `tasks` and `calls` depend on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub timeouts: Timeouts,
    /// Agents whose healthy tasks have no outcome until a score gives one; `*` stands for all.
    pub scored_agents: Vec<String>,
    pub prices: Vec<UserPrice>,
    /// Model names that are priced as another model.
    pub aliases: BTreeMap<String, String>,
    pub catalogue: Catalogue,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RulesError(pub(crate) String);

impl Rules {
    pub fn validate(&self) -> Result<(), RulesError> {
        for (index, price) in self.prices.iter().enumerate() {
            price.validate()?;
            if self.prices[..index].iter().any(|earlier| earlier.rule().eq_ignore_ascii_case(&price.rule())) {
                return Err(RulesError(format!(
                    "two prices are for {}; give the later one a `from` date",
                    price.rule()
                )));
            }
        }
        Ok(())
    }

    /// Differs whenever derived rows could.
    pub fn fingerprint(&self) -> i64 {
        let Self { timeouts, scored_agents, prices, aliases, catalogue } = self;
        let parts = (
            ASSEMBLY_VERSION,
            timeouts,
            scored_agents,
            prices,
            aliases,
            catalogue.digest(),
            Catalogue::default().digest(),
        );
        digest(&parts)
    }

    /// Differs whenever they could for another reason than prices, which can be applied to stored calls.
    pub fn assembly_fingerprint(&self) -> i64 {
        digest(&(ASSEMBLY_VERSION, &self.timeouts, &self.scored_agents))
    }

    pub fn is_scored(&self, agent: Option<&str>) -> bool {
        self.scored_agents.iter().any(|name| name == "*" || Some(name.as_str()) == agent)
    }
}

fn digest(parts: &impl Serialize) -> i64 {
    (xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(parts).unwrap_or_default()) >> 1) as i64
}
