//! What might have been saved. Each kind is one of the queries `saving_by_*.sql`.

use tracelake_model::figures::Saving;
use tracelake_query::{Arguments, Result, Session};

use super::change::largest_first;
use crate::sql::query;

const MOST_SAVINGS: usize = 10;
/// A saving is listed if it is this share of the spend.
const WORTH_LISTING: f64 = 0.01;

/// The largest first. The session holds only the report's period.
pub(super) async fn find(session: &Session, arguments: &Arguments, total_usd: f64) -> Result<Vec<Saving>> {
    let no_models =
        ", CAST(NULL AS VARCHAR) AS from_model, CAST(NULL AS VARCHAR) AS to_model, CAST(NULL AS DOUBLE) AS to_share";
    let queries = [
        (query!("report/saving_by_cache"), no_models),
        (query!("report/saving_by_loops"), no_models),
        (query!("report/saving_by_failures"), no_models),
        (query!("report/saving_by_model"), ""),
    ];
    let least = Arguments::default().with("least", WORTH_LISTING * total_usd);
    let mut savings: Vec<Saving> = Vec::new();
    for (sql, missing_columns) in queries {
        session.add_view("savings", sql, arguments).await?;
        savings
            .extend(session.rows(&format!("SELECT *{missing_columns} FROM savings WHERE usd > $least"), &least).await?);
    }
    savings.sort_by_key(|saving| (largest_first(saving.usd), saving.agent.clone(), saving.subject.clone()));
    savings.truncate(MOST_SAVINGS);
    Ok(savings)
}
