//! Brings the one estimate of success into SQL. `queries/macros/success.sql` shows how the functions fit together.
//!
//! Most of them need the lake's eras, which take every task's labels to find. So a session finds the eras only when a
//! statement first calls such a function, and the engine keeps what each file has to add to them.

mod figures;
mod functions;
mod history;
mod sightings;
mod tally;

pub(crate) use self::functions::Estimator;
pub(crate) use self::history::HistoryCache;
pub(crate) use self::tally::aggregates;
