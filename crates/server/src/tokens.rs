//! Who may read, and who may write.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// Once any is set, nothing but the health checks is open. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub struct Tokens {
    /// Reads and writes.
    pub full: Option<String>,
    pub read: Option<String>,
    pub write: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Right {
    Read,
    Write,
}

impl Tokens {
    pub fn is_open(&self) -> bool {
        [&self.full, &self.read, &self.write].iter().all(|token| token.is_none())
    }

    fn granting(&self, right: Right) -> impl Iterator<Item = &String> {
        self.full.iter().chain(if right == Right::Read { &self.read } else { &self.write })
    }

    pub(crate) fn allow(&self, right: Right, given: &str) -> bool {
        self.allow_session(right, &session_of(given))
    }

    pub(crate) fn allow_session(&self, right: Right, session: &str) -> bool {
        self.is_open()
            || self.granting(right).any(|token| session_of(token).as_bytes().ct_eq(session.as_bytes()).into())
    }
}

/// What a browser keeps. Every port of a host sees its cookies, so it is not the token itself.
pub(crate) fn session_of(token: &str) -> String {
    hex::encode(Sha256::new().chain_update("tracelake session ").chain_update(token).finalize())
}
