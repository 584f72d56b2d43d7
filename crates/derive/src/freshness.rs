use tracelake_assemble::Rules;
use tracelake_model::Time;
use tracelake_store::{Lake, Result};

use crate::refresh::View;

/// How `tasks` and `calls` stand to the facts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Freshness {
    /// When the oldest facts that they do not yet reflect were sent, or else committed.
    pub unread_since: Option<Time>,
    /// Whether they were derived under the rules that were asked about.
    pub follows_rules: bool,
    /// The time up to which everything that was sent has been stored.
    pub watermark: Time,
}

impl Freshness {
    pub async fn of(lake: &Lake, rules: &Rules) -> Result<Self> {
        let view = View::read(lake).await?;
        let unread = [view.unread_spans(), view.unread_scores()];
        Ok(Self {
            unread_since: unread.iter().flatten().map(|file| file.sent_at.unwrap_or(file.added_at)).min(),
            follows_rules: view.follows(rules.fingerprint()),
            watermark: view.watermark,
        })
    }

    /// The time up to which `tasks` reflects everything that was sent.
    pub fn complete_until(&self) -> Time {
        self.unread_since.map_or(self.watermark, |since| since.min(self.watermark))
    }
}

/// For a lake that does not say what its rules are: whether the default ones would give its tasks.
pub async fn was_derived_by_default(lake: &Lake) -> Result<bool> {
    /// The fingerprint of the default rules in the release that stored no rules.
    const FIRST_DEFAULTS: i64 = 6_943_220_694_409_085_938;
    let view = View::read(lake).await?;
    Ok(view.follows(FIRST_DEFAULTS) || view.follows(Rules::default().fingerprint()))
}
