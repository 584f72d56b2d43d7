//! What accounts for a change.

use axum::extract::Query;
use axum::{Extension, Json};
use tracelake_analyses::explain::{self, ExplainRequest};
use tracelake_model::figures::Explanation;
use tracelake_query::ATTRIBUTE_PREFIX;
use tracelake_render::sentence;

use super::error::{ApiResult, Problem};
use super::parameters::{Parameters, read, take_all};
use crate::analyst::Analyst;

/// The slices that account for a change in a metric
///
/// It takes every setting of `tracelake explain`. `task_type` and `attributes.KEY` narrow it, as `where` does.
#[utoipa::path(get, path = "/api/v1/explain", tag = "dashboard",
    params(("metric" = Option<String>, Query, description = "`success_rate` if unset"), ("week" = Option<String>, Query),
        ("since" = Option<String>, Query), ("until" = Option<String>, Query), ("baseline_since" = Option<String>, Query), ("baseline_until" = Option<String>, Query),
        ("baseline" = Option<String>, Query), ("candidate" = Option<String>, Query), ("column" = Option<String>, Query),
        ("agent" = Option<String>, Query), ("where" = Option<String>, Query, description = "DIMENSION=VALUE; it may be repeated")),
    responses((status = 200, description = "A `summary`, and `findings` with the largest first", body = Object), (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn explain(
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Explanation>> {
    let mut conditions = take_all(&mut parameters, "where");
    let named = parameters.extract_if(.., |(name, _)| name == "task_type" || name.starts_with(ATTRIBUTE_PREFIX));
    conditions.extend(named.map(|(name, value)| format!("{name}={value}")));
    let request = ExplainRequest { conditions, ..read(parameters)? };
    Ok(Json(analyst.view(async move |engine| explain::explain(&engine, &request, sentence).await).await?))
}
