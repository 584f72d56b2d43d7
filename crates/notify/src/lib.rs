//! Tells people what tracelake has found. It knows nothing of SQL, or of how anything was found.
//!
//! The lake is the only link between finding and telling, so another process can take over at any point:
//!
//! 1. A round of checks hands in its [`Findings`]. [`advance`] decides which episodes fire and which resolve, and the
//!    [`AlertLedger`] commits them to `alerts`. A scheduled run goes to `results` through its [`ScheduleLog`].
//! 2. An [`AlertCourier`] for each [`Receiver`], and a [`ResultCourier`] for each [`Target`], reads what is new in those
//!    tables. An alert that a [`Decision`] silences is left out.
//! 3. `render` writes the message, and the courier sends it, again and again if need be.
//! 4. The courier notes in the lake what it has sent. Only a crash between the two repeats a message, with the same id.

mod alert_courier;
mod decisions;
mod episodes;
mod journal;
mod mail;
mod outbound;
mod receiver;
mod result_courier;

pub use alert_courier::AlertCourier;
pub use decisions::{Decision, Silence};
pub use episodes::{Findings, Pending, advance};
pub use journal::{AlertLedger, ScheduleLog};
pub use mail::{Mail, SmtpSettings};
pub use receiver::{Receiver, ReceiverKind, Target, is_http};
pub use result_courier::ResultCourier;
