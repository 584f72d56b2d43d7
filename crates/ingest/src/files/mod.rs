//! Loads files.

mod chunk;
mod earlier;
mod history;
mod input;
mod pass;
mod reader;
mod series;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, TryStreamExt};
use tracelake_decode::{Decoded, Habits, Mapping, Settings};
use tracelake_model::{Reject, Time};
use tracelake_store::{Lake, Load};

use self::history::Reading;
pub use self::input::{Input, find_inputs};
use self::pass::{Plan, Rows, Seen};
use self::series::Member;
use crate::error::Result;
use crate::source::Source;
use crate::{IngestError, Summary};

const NOTES_AT_ONCE: usize = 16;

/// Whether a load may take the place of an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    Allowed,
    Refused,
}

/// Stores all of the inputs or, if one cannot be read as a whole, none. A file that was loaded under another mapping
/// replaces the rows of that load. `bytes_read` counts along for a progress bar.
pub async fn load_files(
    lake: &Lake,
    inputs: Vec<Input>,
    settings: &Settings,
    mapping: &Mapping,
    replacing: Replacing,
    bytes_read: Arc<AtomicU64>,
) -> Result<Summary> {
    // A wrong mapping is refused before standard input is waited for.
    Source::new(settings, mapping)?;
    let inputs =
        tokio::task::spawn_blocking(|| inputs.into_iter().map(Input::rereadable).collect::<Result<Vec<_>>>()).await??;
    let plan = |input: &Input, mapping: &Mapping, series| Plan {
        input: input.clone(),
        mapping: mapping.clone(),
        series,
        habits: Habits::default(),
    };
    let mut plans: Vec<Plan> = inputs.iter().map(|input| plan(input, mapping, 0)).collect();
    let mut histories = histories(lake, &inputs).await?;

    let (mut load, mut summary, seen) = write(lake, &plans, settings, &bytes_read).await?;
    let (members, must_read_again) = revise(lake, &mut plans, seen, &histories).await?;
    if must_read_again {
        (load, summary, _) = write(lake, &plans, settings, &bytes_read).await?;
    }

    let mut replaced = Vec::new();
    for (Plan { input, series, .. }, readings) in plans.iter().zip(&mut histories) {
        let earlier = readings.extract_if(.., |reading| reading.is_replaced_by(input, mapping));
        replaced.extend(earlier.map(|reading| plan(input, &reading.mapping, reading.series.unwrap_or(0))));
        if readings.iter().all(|reading| reading.mapping != *mapping) {
            readings.push(Reading { place: input.place(), mapping: mapping.clone(), series: Some(*series) });
        }
    }
    if let Some(Plan { input, .. }) = replaced.first().filter(|_| replacing == Replacing::Refused) {
        let problem = "it was loaded before with other mapping flags, and replacing that load would derive every task again; pass the lake's usual --config. Nothing was stored";
        return Err(IngestError::Input { input: input.name(), problem: problem.into() });
    }
    summary.replaced = replaced.iter().map(|plan| plan.input.name()).collect();
    // A series is noted before its rows are stored, so that a load which is repeated after a crash gets the same one.
    futures::stream::iter(&members).map(|member| member.save(lake)).buffered(NOTES_AT_ONCE).try_collect::<()>().await?;
    if replaced.is_empty() {
        load.commit().await?;
    } else {
        earlier::commit_in_place_of(load, lake, replaced, settings).await?;
    }
    let saves = inputs.iter().zip(&histories).map(|(input, readings)| history::save(lake, input, readings));
    futures::stream::iter(saves).buffered(NOTES_AT_ONCE).try_collect::<()>().await?;
    Ok(summary)
}

async fn histories(lake: &Lake, inputs: &[Input]) -> Result<Vec<Vec<Reading>>> {
    futures::stream::iter(inputs)
        .map(|input| history::readings_of(lake, input))
        .buffered(NOTES_AT_ONCE)
        .try_collect()
        .await
}

/// Nothing that it writes is visible until the load is committed.
async fn write(
    lake: &Lake,
    plans: &[Plan],
    settings: &Settings,
    bytes_read: &Arc<AtomicU64>,
) -> Result<(Load, Summary, Vec<Seen>)> {
    bytes_read.store(0, Ordering::Relaxed);
    let mut load = Load::new(lake);
    let add = async |Rows { spans, scores, rejects }| Ok(load.add(spans, scores, rejects).await?);
    let (summary, seen) = pass::read(lake, plans.to_vec(), settings, bytes_read.clone(), add).await?;
    Ok((load, summary, seen))
}

/// Gives each plan what the first pass showed. Gives the new members of series, and whether any plan has changed.
async fn revise(
    lake: &Lake,
    plans: &mut [Plan],
    seen: Vec<Seen>,
    histories: &[Vec<Reading>],
) -> Result<(Vec<Member>, bool)> {
    let has_nameless_rows = seen.iter().any(|seen| !seen.nameless_rows.is_empty());
    let mut members = if has_nameless_rows { series::members(lake).await? } else { Vec::new() };
    let known = members.len();
    let mut has_changed = false;
    for ((plan, Seen { nameless_rows, habits }), readings) in plans.iter_mut().zip(seen).zip(histories) {
        if !nameless_rows.is_empty() {
            let is_of_first_release =
                readings.iter().any(|reading| reading.series.is_none() && reading.mapping == plan.mapping);
            plan.series = if is_of_first_release { 0 } else { series::choose(&nameless_rows, &members) };
            members.push(Member { series: plan.series, rows: nameless_rows });
        }
        has_changed |= plan.series != 0 || habits.has_misread();
        plan.habits = habits;
    }
    Ok((members.split_off(known), has_changed))
}

/// Decodes the start of an input, and stores nothing.
pub fn preview(input: &Input, settings: &Settings, mapping: &Mapping, now: Time) -> Result<(Decoded, Vec<Reject>)> {
    let mut first = None;
    reader::read(input, Source::new(settings, mapping)?, Arc::default(), &mut |chunk| {
        first = Some(chunk);
        false
    })?;
    let Some(chunk) = first else { return Ok(Default::default()) };
    let decoded = chunk.decode(now, |_| {})?;
    chunk.file.check_mapping()?;
    Ok(decoded)
}
