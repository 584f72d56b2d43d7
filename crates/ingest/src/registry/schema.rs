//! Turns a record into what the decoder reads, by the schema that it was written with.

use std::borrow::Cow;
use std::error::Error;
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorPool, DynamicMessage, FileDescriptor, ReflectMessage, SerializeOptions};
use serde_avro_fast::de::DeserializerState;
use serde_json::Value;
use tracelake_decode::LARGEST_MESSAGE;

use super::frame::take_message_indexes;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Protobuf is parsed whole, and an empty member of two bytes takes about a hundred.
const LARGEST_PROTOBUF_RECORD: usize = 2 << 20;

/// A schema's text, with the name by which another refers to it.
pub(super) struct Part {
    pub(super) name: String,
    pub(super) text: String,
}

pub(super) enum Schema {
    Json,
    /// A union of the parts, of which the record is the last.
    Avro {
        union: serde_avro_fast::Schema,
        branch: Vec<u8>,
    },
    Protobuf(FileDescriptor),
}

impl Schema {
    /// Each part comes after those that it refers to.
    pub(super) fn parse(kind: &str, parts: &[Part]) -> Result<Self> {
        match kind {
            "JSON" => Ok(Self::Json),
            "AVRO" => {
                let texts: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
                let mut branch = Vec::new();
                prost::encoding::encode_varint(2 * (parts.len() as u64 - 1), &mut branch);
                Ok(Self::Avro { union: format!("[{}]", texts.join(",")).parse()?, branch })
            }
            "PROTOBUF" => {
                // It starts with Google's own types, which a registry does not list.
                let mut pool = DescriptorPool::global();
                for Part { name, text } in parts {
                    let file = FileDescriptorProto::decode(STANDARD.decode(text)?.as_slice())?;
                    pool.add_file_descriptor_proto(FileDescriptorProto { name: Some(name.clone()), ..file })?;
                }
                let last = parts.last().and_then(|part| pool.get_file_by_name(&part.name));
                Ok(Self::Protobuf(last.ok_or("it has no file")?))
            }
            other => Err(format!("its type is {other}, and not Avro, Protobuf or JSON Schema").into()),
        }
    }

    /// Gives OTLP protobuf as it is, and anything else as JSON.
    pub(super) fn read<'a>(&self, record: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Json => Ok(record.into()),
            Self::Avro { union, branch } => {
                let datum = [branch, record].concat();
                let mut json = serde_json::Serializer::with_formatter(Bounded(Vec::new()), BytesAsHex);
                serde_transcode::transcode(DeserializerState::from_slice(&datum, union).deserializer(), &mut json)?;
                Ok(json.into_inner().0.into())
            }
            Self::Protobuf(file) => read_protobuf(file, record),
        }
    }
}

fn read_protobuf<'a>(file: &FileDescriptor, mut record: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let indexes = take_message_indexes(&mut record).ok_or("it is cut short")?;
    let mut descriptor = file.messages().nth(indexes[0]);
    for index in &indexes[1..] {
        descriptor = descriptor.and_then(|outer| outer.child_messages().nth(*index));
    }
    let descriptor = descriptor.ok_or("it names a message that the schema lacks")?;
    if descriptor.package_name().starts_with("opentelemetry.proto.") {
        return Ok(record.into());
    } else if record.len() > LARGEST_PROTOBUF_RECORD {
        return Err(format!("it is over the limit of {} MiB", LARGEST_PROTOBUF_RECORD >> 20).into());
    }
    let message = DynamicMessage::decode(descriptor, record)?;
    let options = SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
    let mut json = message.serialize_with_options(serde_json::value::Serializer, &options)?;
    // Unless a field is `optional`, its zero is not sent. For most that means unknown, but these two say that a task failed.
    for field in message.descriptor().fields().filter(|field| !field.supports_presence() && !message.has_field(field)) {
        if field.default_value().as_bool().is_some() {
            json[field.name()] = false.into();
        } else if field.name() == "value"
            && json["kind"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("score"))
        {
            json["value"] = Value::from(0);
        }
    }
    Ok(serde_json::to_vec(&json)?.into())
}

/// Avro's bytes are mostly ids.
struct BytesAsHex;

impl serde_json::ser::Formatter for BytesAsHex {
    fn write_byte_array<Writer: ?Sized + Write>(&mut self, writer: &mut Writer, bytes: &[u8]) -> io::Result<()> {
        write!(writer, "\"{}\"", hex::encode(bytes))
    }
}

/// A few bytes of Avro can stand for a billion nulls.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > LARGEST_MESSAGE {
            return Err(io::Error::other(format!("it is over the limit of {} MiB as JSON", LARGEST_MESSAGE >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
