//! What analyses find, as plain data. `analyses` computes these and `render` presents them, so neither needs the other.

mod cost;
mod records;
mod remark;
mod series;

pub use cost::{
    Bin, CalendarUnit, Change, Conditions, CostFigures, CostlyTask, Coverage, Day, Distribution, GroupChange, Loss,
    ModelChange, ModelSpend, Projection, Spend, Totals, UserSpend,
};
pub use records::Records;
pub use remark::{BudgetRemark, CanaryRemark, DriftRemark, Remark, Wording};
pub use series::SeriesOverride;
