//! Budgets: what has been spent against each, and what an orchestrator is advised to do. Nothing is ever cut off.

mod advice;
mod ledger;
mod settings;
mod tally;

pub use self::advice::{Advice, BudgetQuestion, Limit, SpentOn, Standing};
pub use self::ledger::Ledger;
pub use self::settings::{Budget, Level, Scope};
