//! Folds one trace's spans into a task and its priced calls. Knows nothing of storage or the wall clock.
//!
//! The result depends only on which spans and scores there are, never on their order or how often they came.

mod agents;
mod assembler;
mod calls;
mod explain;
mod outcome;
mod pricing;
mod rules;
mod ruling;
mod sums;
mod tree;
mod twins;

pub use assembler::Assembler;
pub use explain::{ExplainedSpan, Role};
pub use pricing::{CATALOGUE_VERSION, PriceTier, UserPrice};
pub use rules::{Rules, RulesError};
pub use ruling::{Ruling, apply_ruling};

type Span<'a> = tracelake_model::SpanOf<&'a str>;
type Call<'a> = tracelake_model::CallOf<&'a str>;
