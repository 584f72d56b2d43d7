//! Finds the rows that an earlier load stored, by reading its files again as it did.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use tracelake_decode::Settings;
use tracelake_model::{Reject, Row, Score, Span};
use tracelake_store::{Choice, Earlier, Lake, LakeError, Load};

use super::pass::{self, Plan, Rows};
use crate::error::Result;

pub(super) async fn commit_in_place_of(load: Load, lake: &Lake, earlier: Vec<Plan>, settings: &Settings) -> Result<()> {
    let hasher = RandomState::new();
    let of_span = |span: &Span| hasher.hash_one((&span.trace_id, &span.span_id));
    let of_score = |score: &Score| {
        let subject = (&score.trace_id, &score.span_id, &score.response_id);
        hasher.hash_one((
            subject,
            &score.name,
            score.value.map(f64::to_bits),
            &score.label,
            &score.judge,
            &score.method,
            score.time,
        ))
    };
    let of_reject =
        |reject: &Reject| hasher.hash_one((reject.line, &reject.raw, reject.raw.is_none().then_some(&reject.reason)));
    let mut stored = HashSet::new();
    let note = async |Rows { spans, scores, rejects }| {
        stored.extend(Span::from_batch(&spans).map_err(LakeError::from)?.iter().map(of_span));
        stored.extend(scores.iter().map(of_score));
        stored.extend(rejects.iter().map(of_reject));
        Ok(())
    };
    pass::read(lake, earlier, settings, Arc::default(), note).await?;

    let score_columns = ["trace_id", "span_id", "response_id", "name", "value", "label", "judge", "method", "time"];
    let earlier = Earlier {
        spans: Choice { columns: &["trace_id", "span_id"], includes: &|span| stored.contains(&of_span(span)) },
        scores: Choice { columns: &score_columns, includes: &|score| stored.contains(&of_score(score)) },
        rejects: Choice {
            columns: &["line", "raw", "reason"],
            includes: &|reject| stored.contains(&of_reject(reject)),
        },
    };
    Ok(load.commit_in_place_of(earlier).await?)
}
