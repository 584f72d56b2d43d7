//! The figures of canaries, drift, alert rules, budgets, explanations, reports and the dashboard's panels. It knows nothing of HTTP,
//! or of how figures are presented.
//!
//! Nearly every analysis takes the same steps:
//!
//! 1. A request is checked, and becomes a scope and arguments for a session of the `query` crate.
//! 2. Its files in `queries/` add tasks up, and the rows are read into structs.
//! 3. Where a decision is needed, a pure function of `stats` makes it from those sums.
//! 4. The result is plain data. What it has to say in words it says through a `Wording`, which the caller hands in.
//!
//! [`budget`] is the exception to the second step. Advice cannot wait for a query, so it keeps its sums in memory.
//! [`explain`] reads tasks one by one, since it cannot know beforehand what to add them up by.

pub mod budget;
pub mod calendar;
pub mod canary;
pub mod drift;
pub mod explain;
pub mod judging;
pub mod panels;
pub mod report;
pub mod rule;
pub mod selection;
mod sql;
pub mod trace;
pub mod transcript;
mod volume;
