//! What analyses find, as plain data. `analyses` computes these and `render` presents them, so neither needs the other.

mod cost;
mod explanation;
mod records;
mod remark;
mod series;

pub use cost::{
    Bin, CalendarUnit, Change, Conditions, CostFigures, CostlyTask, Coverage, Day, Distribution, GroupChange, Loss,
    ModelChange, ModelSpend, Projection, Saving, SavingKind, Spend, SpendBy, Totals, UserSpend,
};
pub use explanation::{Explanation, Finding, FindingKind, MetricUnit};
pub use records::Records;
pub use remark::{BudgetRemark, CanaryRemark, Remark, Wording};
pub use series::SeriesOverride;
