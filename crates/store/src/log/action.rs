//! The actions of Delta's log. A line of an entry and a row of a checkpoint each hold one.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// A kind of action that tracelake has no use for reads as empty.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) add: Option<Add>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remove: Option<Remove>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) txn: Option<Transaction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meta_data: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) protocol: Option<Protocol>,
    #[serde(skip_serializing)]
    pub(crate) commit_info: Option<CommitInfo>,
}

type Properties = BTreeMap<String, Option<String>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    #[serde(with = "uri")]
    pub(crate) path: String,
    #[serde(default)]
    pub(crate) partition_values: Properties,
    pub(crate) size: i64,
    pub(crate) modification_time: i64,
    pub(crate) data_change: bool,
    pub(crate) stats: Option<String>,
    pub(crate) tags: Option<Properties>,
    #[serde(skip_serializing)]
    pub(crate) deletion_vector: Option<IgnoredAny>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    #[serde(with = "uri")]
    pub(crate) path: String,
    pub(crate) data_change: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Transaction {
    pub(crate) app_id: String,
    pub(crate) version: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub(crate) id: String,
    /// The schema and the rest, which only other engines read.
    #[serde(flatten)]
    pub(crate) rest: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    min_reader_version: i32,
    min_writer_version: i32,
}

impl Protocol {
    /// Delta without any of its optional features.
    pub(crate) const PLAIN: Self = Self { min_reader_version: 1, min_writer_version: 2 };

    pub(crate) fn is_plain(self) -> bool {
        self.min_reader_version <= Self::PLAIN.min_reader_version
            && self.min_writer_version <= Self::PLAIN.min_writer_version
    }
}

#[derive(Deserialize)]
pub(crate) struct CommitInfo {
    #[serde(default)]
    pub(crate) offsets: Vec<SourceRange>,
}

/// The records of one source that a commit holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SourceRange {
    /// Names the partition for good, whichever group reads it.
    pub source: String,
    /// The offset that the lake held when the records were read.
    pub stored: Option<i64>,
    /// The offset after the last record.
    pub next: i64,
}

/// The log names a file by a relative URI.
mod uri {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/').remove(b'=');

    pub(super) fn serialize<S: Serializer>(path: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&utf8_percent_encode(path, ESCAPED))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        let uri = String::deserialize(deserializer)?;
        Ok(percent_decode_str(&uri).decode_utf8().map_err(serde::de::Error::custom)?.into_owned())
    }
}
