/// A record, or a part of one, that could not be read.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub cause: Cause,
    pub reason: String,
    /// Bytes that can be decoded by themselves once the cause is mended.
    pub raw: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Not JSON, protobuf or a well-formed row.
    Malformed,
    /// Well formed, but neither OTLP nor a flat record.
    Unrecognised,
    BadId,
    BadValue,
    /// A value has two readings, and a setting must choose.
    Ambiguous,
    /// Past a limit on size, count or nesting.
    TooLarge,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::Unrecognised => "unrecognised",
            Self::BadId => "bad_id",
            Self::BadValue => "bad_value",
            Self::Ambiguous => "ambiguous",
            Self::TooLarge => "too_large",
        }
    }

    pub(crate) fn because(self, reason: impl Into<String>) -> Refusal {
        Refusal { cause: self, reason: reason.into(), raw: None }
    }
}

/// The start of a value, for a message.
pub(crate) fn excerpt(value: &str) -> String {
    let end = value.floor_char_boundary(60);
    format!("{:?}{}", &value[..end], if end < value.len() { "…" } else { "" })
}
