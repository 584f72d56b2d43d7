//! Writes down all that bears on a plan's answer, so that two plans can be compared.

use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::split::Plan;

/// Of a window function. They are private, and left out of its step's display.
const WINDOW_FLAGS: [&str; 4] = ["filter: Some", "ignore_nulls: true", "is_reversed: true", "is_distinct: true"];

pub(crate) fn describe(step: &Plan) -> String {
    if let Some(projection) = step.downcast_ref::<ProjectionExec>().filter(|projection| changes_nothing(projection)) {
        return describe(projection.input());
    }
    let mut text = format!("{} inputs to {}", step.children().len(), displayable(step.as_ref()).one_line());
    let whole = step.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr);
    let bounded = step.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    for window in whole.or(bounded).unwrap_or_default() {
        let fields = format!("{window:?}");
        text += &format!("{:?}\n", WINDOW_FLAGS.map(|flag| fields.contains(flag)));
    }
    text + &step.children().into_iter().map(describe).collect::<String>()
}

/// Decoding a union adds such a step, to say that its columns may be NULL.
fn changes_nothing(projection: &ProjectionExec) -> bool {
    let input = projection.input().schema();
    let is_kept = |(index, ProjectionExpr { expr, .. }): (usize, &ProjectionExpr)| {
        let cast = expr.downcast_ref::<CastExpr>().filter(|cast| cast.cast_type() == input.field(index).data_type());
        cast.map_or(expr, CastExpr::expr).downcast_ref::<Column>().is_some_and(|column| column.index() == index)
    };
    projection.expr().len() == input.fields().len() && projection.expr().iter().enumerate().all(is_kept)
}
