//! Bounds on what one record may become. `docs/limits.md` lists them.
//!
//! A few bytes can stand for a span, and every span repeats its resource, so a record's size alone bounds nothing.
//! Whatever is built from a record is charged to an allowance. It is kept for the thread because serde's derived code
//! can pass no state along.

use std::cell::Cell;

use crate::{Cause, Refusal};

/// A Kafka record or a request, after decompression.
pub const LARGEST_MESSAGE: usize = 64 << 20;
/// Of a span, an event, a resource or a flat record.
pub(crate) const MOST_ATTRIBUTES: usize = 65_536;
/// Arrays and maps within an attribute.
pub(crate) const DEEPEST_NESTING: usize = 24;
/// An attribute's JSON is searched for token counts only up to this size.
pub(crate) const LARGEST_USAGE_JSON: usize = 8 << 20;

/// The smallest real spans, under a resource of a few kilobytes, grow about fifty times.
const MOST_GROWTH: usize = 256;
const LEAST_ALLOWANCE: usize = 4 << 20;
const USUAL_ALLOWANCE: usize = 512 << 20;
/// For a file's record, which may be larger than a message.
const GROWTH_ALWAYS_ALLOWED: usize = 4;

const FIRST_LIST_BYTES: usize = 640;

thread_local! {
    /// `None` once it is overdrawn.
    static ALLOWANCE: Cell<Option<usize>> = const { Cell::new(Some(usize::MAX)) };
}

/// Runs `decode` on the allowance of a record of this size.
pub(crate) fn with_allowance(record_bytes: usize, decode: impl FnOnce()) -> Result<(), Refusal> {
    let allowed = record_bytes.saturating_mul(MOST_GROWTH).clamp(LEAST_ALLOWANCE, USUAL_ALLOWANCE);
    let allowed = allowed.max(record_bytes.saturating_mul(GROWTH_ALWAYS_ALLOWED));
    ALLOWANCE.set(Some(allowed));
    decode();
    ALLOWANCE.replace(Some(usize::MAX)).map(drop).ok_or_else(|| {
        Cause::TooLarge.because(format!(
            "the record's {record_bytes} bytes would become more than {} MiB; send fewer spans in each, or fewer attributes on their resource",
            allowed >> 20
        ))
    })
}

/// False once the allowance is overdrawn, and the record will be refused whole.
pub(crate) fn charge(bytes: usize) -> bool {
    ALLOWANCE.set(ALLOWANCE.get().and_then(|left| left.checked_sub(bytes)));
    !is_overdrawn()
}

/// As [`charge`], for a caller that must stop. The record's own refusal replaces this one.
pub(crate) fn require(bytes: usize) -> Result<(), Refusal> {
    if charge(bytes) { Ok(()) } else { Err(Cause::TooLarge.because("the record is too large")) }
}

/// Adds to a list, and charges for its growth.
#[inline]
pub(crate) fn push<T>(list: &mut Vec<T>, element: T) -> Result<(), Refusal> {
    push_with(list, || element)
}

/// Builds the element in its place. Copying what has just been written stalls the processor.
#[inline(always)]
pub(crate) fn push_with<T>(list: &mut Vec<T>, build: impl FnOnce() -> T) -> Result<(), Refusal> {
    if list.len() == list.capacity() {
        grow(list)?;
    }
    list.extend(std::iter::once_with(build));
    Ok(())
}

#[inline(never)]
fn grow<T>(list: &mut Vec<T>) -> Result<(), Refusal> {
    // A span's attributes then seldom need to move.
    let more = list.capacity().max(FIRST_LIST_BYTES.div_ceil(size_of::<T>()));
    require(more * size_of::<T>()).map(|()| list.reserve_exact(more))
}

pub(crate) fn is_overdrawn() -> bool {
    ALLOWANCE.get().is_none()
}

/// What `build` charges is refunded, and the bytes that it says it has kept are charged instead.
pub(crate) fn charging_only(build: impl FnOnce() -> Result<usize, Refusal>) -> Result<(), Refusal> {
    let before = ALLOWANCE.get();
    let built = build();
    ALLOWANCE.set(ALLOWANCE.get().and(before));
    require(built?)
}

/// What an attempt that fails has built is thrown away, so it is not charged.
pub(crate) fn attempt<T, Error>(build: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let before = ALLOWANCE.get();
    build().inspect_err(|_| ALLOWANCE.set(ALLOWANCE.get().and(before)))
}

pub(crate) fn too_many_attributes() -> Refusal {
    Cause::TooLarge.because(format!("it has more than {MOST_ATTRIBUTES} attributes; put bulky data in one string"))
}

pub(crate) fn too_deep() -> Refusal {
    Cause::TooLarge
        .because(format!("an attribute nests more than {DEEPEST_NESTING} levels deep; send it as a string of JSON"))
}
