use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;
use ring::hmac;
use serde::Deserialize;

use crate::finding::Finding;
use crate::json::Quotes;
use crate::{cards, credentials, protobuf};

const MAIL_ADDRESS: &str = r"(?-u)[\w.+-]{1,64}@(?:[[:alnum:]-]+\.)+[[:alpha:]]{2,}";
/// With a country's code, or as North America writes them.
const PHONE_NUMBER: &str =
    r"(?-u)\B\+[1-9](?:[ .-]?\(?\d\)?){7,14}\b|(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])\d{3}[.-]\d{4}\b";
const OPENING: &str = "[masked-";
const HASH_BYTES: usize = 4;

/// The `[ingest.mask]` section of the configuration.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    secrets: bool,
    emails: bool,
    phones: bool,
    /// By the kind that their replacements name.
    patterns: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { secrets: true, emails: false, phones: false, patterns: BTreeMap::new() }
    }
}

/// Replaces secrets. Clones are cheap.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Settings")]
pub struct Masker {
    finds_secrets: bool,
    patterns: Vec<(String, Regex)>,
    key: hmac::Key,
}

impl Default for Masker {
    /// Until it is given a key, it has one that lasts as long as the process.
    fn default() -> Self {
        static KEY: LazyLock<hmac::Key> =
            LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, uuid::Uuid::new_v4().as_bytes()));
        Self { finds_secrets: true, patterns: Vec::new(), key: KEY.clone() }
    }
}

impl TryFrom<Settings> for Masker {
    type Error = String;

    fn try_from(Settings { secrets, emails, phones, patterns }: Settings) -> Result<Self, String> {
        let chosen = [(emails, "email", MAIL_ADDRESS), (phones, "phone", PHONE_NUMBER)];
        let chosen =
            chosen.into_iter().filter(|(is_on, ..)| *is_on).map(|(_, kind, pattern)| (kind.into(), pattern.into()));
        let mut compiled = Vec::new();
        for (kind, pattern) in chosen.chain(patterns) {
            if kind.is_empty() || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return Err(format!("`{kind}` cannot name a pattern; use letters, digits and `_`"));
            }
            let pattern = Regex::new(&pattern).map_err(|error| format!("the pattern `{kind}` is wrong: {error}"))?;
            if pattern.is_match(b"") {
                return Err(format!("the pattern `{kind}` matches an empty text; write + in place of *"));
            }
            compiled.push((kind, pattern));
        }
        Ok(Self { finds_secrets: secrets, patterns: compiled, ..Self::default() })
    }
}

/// What is looked for in a column.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Everything,
    /// An id may well be a mail address or sixteen digits, and must still find its rows.
    Credentials,
}

impl Masker {
    /// Under one key, one secret always has one replacement.
    pub fn with_key(self, key: &[u8]) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, key), ..self }
    }

    /// In order, and none within another.
    pub(crate) fn find(&self, text: &[u8], reach: Reach) -> Vec<Finding<'_>> {
        let mut findings = Vec::new();
        if self.finds_secrets {
            credentials::find(text, &mut findings);
        }
        if self.finds_secrets && reach == Reach::Everything {
            cards::find(text, &mut findings);
        }
        for (kind, pattern) in self.patterns.iter().filter(|_| reach == Reach::Everything) {
            findings.extend(pattern.find_iter(text).map(|found| Finding { kind, range: found.range() }));
        }
        findings.retain(|finding| !is_in_a_replacement(text, finding.range.start));
        findings.sort_by_key(|finding| finding.range.start);
        findings.dedup_by(|later, earlier| {
            let overlaps = later.range.start < earlier.range.end;
            if overlaps {
                earlier.range.end = earlier.range.end.max(later.range.end);
            }
            overlaps
        });
        findings
    }

    pub(crate) fn replacement(&self, kind: &str, secret: &[u8]) -> String {
        format!("{OPENING}{kind}-{}]", hex::encode(&hmac::sign(&self.key, secret).as_ref()[..HASH_BYTES]))
    }

    /// `None` if there is nothing to mask. Each kind that is found is added to `kinds` once.
    pub(crate) fn replace<'a>(&'a self, text: &[u8], reach: Reach, kinds: &mut Vec<&'a str>) -> Option<Vec<u8>> {
        let findings = self.find(text, reach);
        if findings.is_empty() {
            return None;
        }
        let mut quotes = Quotes::of(text);
        let mut masked = Vec::with_capacity(text.len());
        let mut copied = 0;
        for Finding { kind, range } in findings {
            let (range, quote) = quotes.as_mut().map_or((range.clone(), &b""[..]), |quotes| quotes.fit(range));
            if range.start < copied || range.is_empty() {
                continue;
            }
            let replacement = self.replacement(kind, &text[range.clone()]);
            masked.extend([&text[copied..range.start], quote, replacement.as_bytes(), quote].concat());
            copied = range.end;
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        masked.extend(&text[copied..]);
        (copied > 0).then_some(masked)
    }

    /// `None` if there is nothing to mask.
    pub fn text(&self, text: &str) -> Option<String> {
        let masked = self.replace(text.as_bytes(), Reach::Everything, &mut Vec::new())?;
        Some(String::from_utf8_lossy(&masked).into())
    }

    /// For a record as it was sent, which can still be read afterwards. Gives whether anything was masked.
    pub fn record(&self, bytes: &mut Vec<u8>) -> bool {
        if protobuf::is_binary(bytes) {
            return protobuf::mask(self, bytes);
        }
        self.replace(bytes, Reach::Everything, &mut Vec::new()).map(|masked| *bytes = masked).is_some()
    }
}

/// A rule may match a replacement, and would then mask it again on every run.
fn is_in_a_replacement(text: &[u8], position: usize) -> bool {
    let is_inside = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let inside = text[..position].iter().rev().take(128).take_while(is_inside).count();
    (position - inside).checked_sub(1).is_some_and(|start| text[start..].starts_with(OPENING.as_bytes()))
}
