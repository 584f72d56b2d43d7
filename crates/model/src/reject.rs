use crate::row::row;
use crate::{Text, Time};

row! {
    /// A record that could not be read, kept so that it can be loaded once the cause is mended.
    pub struct Reject {
        /// The record's bytes; NULL when prompt text is not kept, or when Kafka had already deleted the record.
        pub raw: Option<Vec<u8>>,
        /// What is wrong, and how to mend it.
        pub reason: Text,
        /// The kind of fault, from a small fixed set.
        pub cause: Text,
        /// The Kafka topic that the record came from.
        pub topic: Option<Text>,
        /// Its partition.
        pub partition: Option<i64>,
        /// Its offset.
        pub offset: Option<i64>,
        /// The file or the route that the record came from.
        pub file: Option<Text>,
        /// Its line, or its number in a file that has no record per line.
        pub line: Option<i64>,
        /// JSON: the mapping and the header that the record was read with.
        pub read_with: Option<Text>,
        /// When tracelake received the record.
        pub received_at: Time,
    }
}

impl Reject {
    /// The cause that stands for records which Kafka deleted before they were stored.
    pub const EXPIRED: &str = "expired";
    /// The cause that stands for a file of the lake which could not be read, and was set aside.
    pub const DAMAGED: &str = "damaged";
}
