use std::time::Duration;

use tracelake_derive::Freshness;
use tracelake_model::Time;
use tracelake_query::Engine;
use tracelake_store::LakeError;

/// How far `tasks` is behind what has been sent.
#[derive(Clone, Copy)]
pub(crate) struct Lag {
    pub(crate) behind: Duration,
    /// False until the consumer has first reported. It then counts as behind for as long as this server has run.
    pub(crate) is_known: bool,
}

impl Lag {
    pub(crate) async fn at(now: Time, engine: &Engine, started_at: Time) -> Result<Self, LakeError> {
        let complete_until = Freshness::of(engine.lake(), engine.rules()).await?.complete_until();
        let is_known = complete_until > Time(0);
        Ok(Self { behind: now.since(if is_known { complete_until } else { started_at }), is_known })
    }
}
