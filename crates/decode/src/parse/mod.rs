//! Values as people and their tools spell them.

mod number;
mod time;
mod word;

pub(crate) use number::{decimal_mark_shown_by, parse_count, parse_number};
pub(crate) use time::date_order_shown_by;
pub use time::parse_time;
pub(crate) use word::{
    is_missing, parse_bool, parse_judge, parse_kind, parse_sample, parse_status, recognise_embedding, score_name,
};
