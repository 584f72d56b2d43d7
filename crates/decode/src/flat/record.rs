//! Builds a span or a score from a flat record.

use tracelake_model::{FLAT_DIALECT, Score, Span, SpanKind, Status, Text, Time};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::row::Row;
use super::{FlatReader, habits};
use crate::field::Field;
use crate::limits::charge;
use crate::outcome::read_outcome_from_text;
use crate::parse::{parse_bool, parse_judge, recognise_embedding, score_name};
use crate::refusal::excerpt;
use crate::scale::{bring_into_range, is_share};
use crate::usage::{Counting, inclusive};
use crate::{Cause, Decoded, Receipt, Refusal};

pub(super) fn read(
    reader: &FlatReader,
    row: &mut Row<'_>,
    receipt: Receipt<'_>,
    out: &mut Decoded,
) -> Result<(), Refusal> {
    if row.is_score() {
        let mut score = read_score(reader, row, receipt)?;
        bring_into_range(&mut score, reader.mapping.scale)?;
        out.scores.push(score);
        charge(size_of::<Score>());
    } else if !row.has(Field::Kind)
        && !row.has(Field::StartTime)
        && [Field::TraceId, Field::Name, Field::Value].into_iter().all(|field| row.has(field))
    {
        return Err(Cause::Unrecognised
            .because("it looks like a score but does not say so; add \"kind\":\"score\", or pass --set kind=score"));
    } else if Field::ALL.iter().any(|field| shows_agent_work(*field) && row.brings(*field)) {
        // Spans are large, so it is built where it will stay.
        let span = out.spans.push_mut(Span::default());
        read_span(reader, row, receipt, span, &mut out.nameless_rows).inspect_err(|_| drop(out.spans.pop()))?;
        charge(size_of::<Span>());
    } else {
        let keys: Vec<_> = row.keys().take(8).collect();
        return Err(Cause::Unrecognised.because(format!(
            "neither OTLP nor a flat record: none of its keys ({}) gives an id, an outcome, tokens or a cost; \
             name such a column with --map, as in --map success=resolved",
            keys.join(", ")
        )));
    }
    Ok(())
}

/// Any log line may have a name, a time or a status, and must not become a task for it.
pub(super) fn shows_agent_work(field: Field) -> bool {
    use Field::{Agent, Cost, Kind, Model, SpanId, Success, TaskKey, TaskType, Tool, TraceId};
    field.is_count()
        || matches!(field, TraceId | SpanId | Kind | Agent | TaskType | TaskKey | Model | Tool | Cost | Success)
}

fn read_span(
    reader: &FlatReader,
    row: &mut Row<'_>,
    receipt: Receipt<'_>,
    span: &mut Span,
    nameless_rows: &mut Vec<u64>,
) -> Result<(), Refusal> {
    (span.dialect, span.received_at) = (Some(Text::const_new(FLAT_DIALECT)), receipt.received_at);
    let trace_id = take_id(row, Field::TraceId);
    let span_id = take_id(row, Field::SpanId);
    span.parent_span_id = take_id(row, Field::ParentSpanId).filter(|id| *id != "0000000000000000");
    if trace_id.is_none() && span.parent_span_id.is_some() {
        return Err(Cause::BadId.because("the record has a parent_span_id but no trace_id to find it in; add one"));
    }
    Field::try_for_each(
        #[inline(always)]
        |field| {
            if let Some(column) = field.text_column(span).filter(|_| row.names(field)) {
                row.take_text_into(field, column);
            } else if let Some(column) = field.count_column(span).filter(|_| row.names(field)) {
                *column = row.take_count(field)?;
            }
            Ok(())
        },
    )?;
    span.reported_cost_usd = row.take_amount(Field::Cost)?;
    span.success = match reader.mapping.scale {
        Some(scale) => row.take_graded_success(scale)?,
        None => row.take_success()?,
    };
    span.status = row.take_status()?.unwrap_or(if span.error_type.is_some() { Status::Error } else { Status::Unset });
    span.kind = row.take_kind()?.unwrap_or_else(|| guess_kind(span));
    recognise_embedding(span);
    span.time_to_first_token_ms = row.peek_amount(Field::FirstTokenMs);
    (span.start_time, span.end_time) = read_times(row, receipt)?;

    let total = row.take_count(Field::TotalTokens)?;
    row.put_back(Field::TotalTokens);
    let counting = Counting { total, cache: reader.mapping.cache, reasoning: reader.mapping.reasoning };
    let received = span.usage();
    let usage = inclusive(span.usage(), counting);
    for (field, changed) in
        [(Field::InputTokens, received.input != usage.input), (Field::OutputTokens, received.output != usage.output)]
    {
        if changed {
            row.put_back(field);
        }
    }
    // An id may derive from what is put back, so that goes by the row alone, and the counts by its whole source.
    span.set_usage(inclusive(received, habits::settle(&reader.habits, span.model.as_deref(), received, counting)));
    read_outcome_from_text(span);

    span.attributes = row.take_rest(reader.only_labels.as_ref());
    if reader.only_labels.is_some() {
        (span.input, span.output, span.status_message) = (None, None, None);
    } else if row.has_cut_text {
        span.warn("text_cut");
    }
    if span.is_from_the_future() {
        span.warn("future_time");
    }
    (span.trace_id, span.span_id) = match (trace_id, span_id) {
        (Some(trace_id), Some(span_id)) => (trace_id, span_id),
        (trace_id, span_id) => {
            let is_nameless = trace_id.is_none()
                && span_id.is_none()
                && receipt.position.is_none()
                && span.response_id.is_none()
                && span.start_time.or(span.end_time).is_none();
            if is_nameless {
                nameless_rows.push(row.content() as u64);
            }
            let series = if is_nameless { reader.series } else { 0 };
            let derived = format!("{:032x}", derive_id(reader, row, receipt, series));
            (trace_id.unwrap_or_else(|| derived.as_str().into()), span_id.unwrap_or_else(|| derived[16..].into()))
        }
    };
    Ok(())
}

/// Hex ids are lowered, as OTLP's are, so that a score finds its trace in either case.
#[inline(always)]
fn take_id(row: &mut Row<'_>, field: Field) -> Option<Text> {
    let mut id = row.take_text(field)?;
    let has_capitals = |block: &[u8; 16]| block.iter().fold(false, |found, letter| found | letter.is_ascii_uppercase());
    if matches!(id.len(), 16 | 32)
        && id.as_bytes().as_chunks().0.iter().any(has_capitals)
        && id.bytes().all(|digit| digit.is_ascii_hexdigit())
    {
        id.as_mut_str().make_ascii_lowercase();
    }
    Some(id)
}

fn derive_id(reader: &FlatReader, row: &Row<'_>, receipt: Receipt<'_>, series: u32) -> u128 {
    match receipt.position {
        Some(position) => xxh3_128(position.as_bytes()),
        None => {
            let seed = u64::from(series) << 32 | u64::from(reader.next_occurrence(row.content()));
            xxh3_128_with_seed(&row.content().to_le_bytes(), seed)
        }
    }
}

fn guess_kind(span: &Span) -> SpanKind {
    match (&span.parent_span_id, &span.tool) {
        (None, _) => SpanKind::Agent,
        (Some(_), Some(_)) if span.model.is_none() => SpanKind::Tool,
        _ if span.model.is_some() || span.usage().is_reported() => SpanKind::Llm,
        _ => SpanKind::Other,
    }
}

fn read_times(row: &mut Row<'_>, receipt: Receipt<'_>) -> Result<(Option<Time>, Option<Time>), Refusal> {
    let start = match row.take_time(Field::StartTime)? {
        None => row.take_time(Field::Time)?,
        start => start,
    };
    let end = row.take_time(Field::EndTime)?;
    if start.is_some() && end.is_some() {
        return Ok((start, end));
    }
    let (field, micros_each) =
        if row.has(Field::DurationMs) { (Field::DurationMs, 1e3) } else { (Field::DurationS, 1e6) };
    let duration =
        row.take_amount(field)?.map(|amount| std::time::Duration::from_micros((amount * micros_each).round() as u64));
    Ok(match (start, end.or(receipt.sent_at), duration) {
        (Some(start), _, duration) => (Some(start), duration.map(|duration| start.plus(duration))),
        (None, Some(end), Some(duration)) => (Some(end.minus(duration)), Some(end)),
        (None, time, _) => {
            row.put_back(field);
            (if end.is_some() { None } else { time }, end)
        }
    })
}

fn read_score(reader: &FlatReader, row: &mut Row<'_>, receipt: Receipt<'_>) -> Result<Score, Refusal> {
    let trace_id = take_id(row, Field::TraceId);
    let response_id = row.take_text(Field::ResponseId);
    let is_of_a_session = trace_id.is_none() && response_id.is_none();
    let session_id = if is_of_a_session { row.take_text(Field::SessionId) } else { None };
    if is_of_a_session && session_id.is_none() {
        return Err(Cause::BadId.because("the score has no trace_id, so it judges nothing; add one, or a session_id"));
    }
    let share = row.take_amount(Field::Share)?;
    if share.is_some_and(|share| !is_share(share)) {
        return Err(Cause::BadValue
            .because("the score's share is not above 0 and at most 1; to leave the column unread, pass --map share="));
    }
    let name = row
        .take_text(Field::Name)
        .ok_or_else(|| Cause::BadValue.because("the score has no name; add one, such as success"))?;
    let label = row.take_text(Field::Label);
    let value = row.take_score_value()?.or_else(|| parse_bool(label.as_deref()?).map(f64::from));
    if value.is_none() && label.is_none() {
        return Err(Cause::BadValue.because("the score has neither a value nor a label; add one"));
    }
    let judge = row.take_text(Field::Judge).map(|judge| {
        let problem =
            || format!("judge {} is not human, model, rule or user; put a judge's own name in method", excerpt(&judge));
        parse_judge(&judge).map(Text::from).ok_or_else(|| Cause::BadValue.because(problem()))
    });
    let time = match row.take_time(Field::Time)? {
        None => row.take_time(Field::StartTime)?.or(receipt.sent_at),
        time => time,
    };
    row.discard(Field::Kind);
    let mut score = Score {
        trace_id,
        span_id: take_id(row, Field::SpanId),
        name: score_name(name),
        value,
        label,
        judge: judge.transpose()?,
        method: row.take_text(Field::Method),
        time,
        comment: row.take_text(Field::Comment),
        response_id,
        session_id,
        share,
        sample: row.take_sample()?,
        model: row.take_text(Field::Model),
        rubric_version: row.take_text(Field::RubricVersion),
        reviewer: None,
        attributes: row.take_rest(reader.only_labels.as_ref()),
        received_at: receipt.received_at,
    };
    score.classify();
    Ok(score)
}
