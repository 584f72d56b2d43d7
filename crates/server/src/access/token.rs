use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::rights::{Holder, Right};

/// A `[[token]]` of the configuration.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenSettings {
    pub name: String,
    pub rights: Vec<Right>,
    pub secret: Option<String>,
    /// The secret's hash in hex, with which a server needs no secret.
    pub sha256: Option<String>,
}

#[derive(Clone)]
pub struct Token {
    pub(super) name: String,
    /// `None` if this server was not given the secret.
    pub(super) digest: Option<[u8; 32]>,
    rights: Vec<Right>,
}

impl Token {
    /// Without a secret it lets nobody in, and still keeps the server from being open.
    pub fn new(name: &str, secret: Option<&str>, rights: &[Right]) -> Self {
        // A secret that is read from a file often ends in a line break.
        Self {
            name: name.into(),
            digest: secret.map(|secret| Sha256::digest(secret.trim()).into()),
            rights: rights.into(),
        }
    }

    pub fn of(TokenSettings { name, rights, secret, sha256 }: &TokenSettings) -> Result<Self> {
        ensure!(!name.trim().is_empty() && !rights.is_empty(), "a [[token]] needs a name and some rights");
        let mut digest = [0; 32];
        match (secret, sha256) {
            (Some(secret), None) if !secret.trim().is_empty() => Ok(Self::new(name, Some(secret), rights)),
            (None, Some(hash)) if hex::decode_to_slice(hash.trim(), &mut digest).is_ok() => {
                Ok(Self { digest: Some(digest), ..Self::new(name, None, rights) })
            }
            _ => bail!("the token `{name}` needs either a `secret` that is not empty, or a `sha256` of 64 hex digits"),
        }
    }

    /// Whether the two could be taken for each other.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.name == other.name || (self.digest.is_some() && self.digest == other.digest)
    }

    pub(super) fn is(&self, given: &str) -> bool {
        !given.is_empty() && self.digest.is_some_and(|digest| digest.ct_eq(&Sha256::digest(given)[..]).into())
    }

    pub(super) fn holder(&self) -> Holder {
        Holder { name: Some(self.name.as_str().into()), rights: self.rights.clone() }
    }
}
