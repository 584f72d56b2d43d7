//! The bytes that a Schema Registry's serialisers put before a record, or in its header.

use std::collections::BTreeSet;

use uuid::Uuid;

/// The header that holds them instead.
pub(crate) const HEADER: &str = "__value_schema_id";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl SchemaId {
    /// Also gives the rest of the record. Neither JSON nor protobuf can start with these bytes.
    pub(crate) fn of(record: &[u8]) -> Option<(Self, &[u8])> {
        match record.split_first()? {
            (0, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Number(u32::from_be_bytes(*id)), rest)),
            (1, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Guid(Uuid::from_bytes(*id)), rest)),
            _ => None,
        }
    }

    pub(crate) fn named_by<'a>(records: impl Iterator<Item = &'a [u8]>) -> BTreeSet<Self> {
        records.filter_map(Self::of).map(|(id, _)| id).collect()
    }

    pub(super) fn path(self) -> [String; 3] {
        match self {
            Self::Number(number) => ["schemas".into(), "ids".into(), number.to_string()],
            Self::Guid(guid) => ["schemas".into(), "guids".into(), guid.to_string()],
        }
    }
}

/// Which message of a protobuf file the record is: its place in the file, then in that message, and so on.
pub(super) fn take_message_indexes(record: &mut &[u8]) -> Option<Vec<usize>> {
    // They are zigzag varints, and never negative.
    let mut next = || prost::encoding::decode_varint(record).ok().map(|zigzag| (zigzag / 2) as usize);
    match next()? {
        0 => Some(vec![0]),
        count => (0..count).map(|_| next()).collect(),
    }
}
