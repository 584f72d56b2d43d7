//! Folds the spans of one trace into a task and its priced calls.
//!
//! 1. The caller gives an [`Assembler`] the trace's spans, the [`Ruling`] of its scores, and a watermark, which is
//!    the time until which every span that was sent has been stored.
//! 2. `accounts` reconciles a coding agent's file with its telemetry. `tree` drops the copies of a span and links each
//!    span to its parent.
//! 3. `twins` finds the spans that report the same call, and `agents` finds the agent that each span worked for.
//! 4. `calls` builds one call from each set of twins, `pricing` gives it a cost, and `sums` adds the calls up.
//!    `traits` notes what they met, and whether they went round in a loop.
//! 5. The task is finished if it has a root, abandoned if it has been silent for too long, and otherwise running.
//!    One that stopped for a person is paused.
//!    Unless it is running, `outcome` decides whether it succeeded, a ruling overrules that, and the calls are handed
//!    to the caller.
//!
//! The result depends only on which spans and scores there are, never on their order or how often they came. The
//! crate knows nothing of wire formats, storage or the wall clock.

mod accounts;
mod agents;
mod assembler;
mod attributes;
mod calls;
mod explain;
mod outcome;
mod pricing;
mod rules;
mod ruling;
mod sums;
mod timeouts;
mod times;
mod traits;
mod tree;
mod twins;

pub use assembler::Assembler;
pub use explain::{ExplainedSpan, Role};
pub use pricing::{Catalogue, PriceTier, UserPrice};
pub use rules::{Rules, RulesError};
pub use ruling::{Ruling, apply_ruling};
pub use timeouts::{LearnedTimeouts, Timeouts, USUAL_TIMEOUT};

type Span<'a> = tracelake_model::SpanOf<&'a str>;
type Call<'a> = tracelake_model::CallOf<&'a str>;
