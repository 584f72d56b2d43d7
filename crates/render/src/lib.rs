//! Presents figures to people. It knows nothing of how they are computed, of the lake, or of the network.
//!
//! What comes in is the plain data of `model::figures`, or a row of `alerts` or `results`, and what goes out is text:
//!
//! - A report's figures get their opening sentences in [`CostReport`]. They are then laid out as one document, which
//!   HTML and Markdown both show.
//! - A query's rows become CSV or Markdown in [`table`].
//! - An analysis's remarks become sentences in [`sentence`].
//! - An [`alert`] and a scheduled [`result`] become the message that each kind of receiver takes.
//!
//! Text from traces stays text in every one of them.

pub mod alert;
mod explanation;
mod links;
mod remark;
mod report;
pub mod result;
mod slack;
pub mod table;
mod trust;
pub mod words;

pub use links::Links;
pub use remark::sentence;
pub use report::CostReport;
pub use trust::rank_by_harm;
pub use words::meaning_of_success;

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error(transparent)]
    Template(#[from] minijinja::Error),
    #[error("a stored result cannot be read: {0}")]
    Stored(#[from] serde_json::Error),
}
