//! Turns a conversation into a verdict, through a model's API. It knows nothing of the lake or of SQL.
//!
//! 1. [`fit`] shortens the conversation, and writes it as a JSON document. Quoting keeps its text from posing as ours.
//! 2. A [`Client`] sends that with a [`Rubric`], in OpenAI's or Anthropic's form.
//! 3. The reply becomes a [`Reply`], or a [`Failure`] that says whether to try again.
//!
//! The caller chooses the tasks, waits between attempts, and keeps count of the spend.

mod client;
mod fit;
mod reply;
mod rubric;

pub use client::{Api, Client, Endpoint, Failure};
pub use fit::fit;
pub use reply::{Reply, Verdict, Word};
pub use rubric::{Rubric, version_of};
