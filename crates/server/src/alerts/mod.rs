//! Finds what is wrong, and turns it into episodes in the lake. `notify` tells receivers what the lake then says.

mod checks;
mod drift;
mod settings;
mod watch;

pub(crate) use self::checks::Checks;
pub use self::settings::AlertSettings;
pub(crate) use self::watch::watch;
