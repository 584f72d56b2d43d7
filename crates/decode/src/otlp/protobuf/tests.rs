use tracelake_model::Status;

use super::*;
use crate::{Mapping, Settings};

fn field(number: u64, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(number, &parts.concat(), &mut bytes);
    bytes
}

fn read(request: &[u8]) -> Decoded {
    let decoder = Decoder::new(&Settings::default(), &Mapping::default()).unwrap();
    let mut decoded = Decoded::default();
    decoder.protobuf(request, Receipt::default(), &mut decoded);
    decoded
}

fn read_span_with(fields: &[u8]) -> Decoded {
    let span = field(CONTENTS, &[&field(1, &[&[1; 16]]), &field(2, &[&[2; 8]]), fields]);
    read(&field(1, &[&field(CONTENTS, &[&span])]))
}

#[test]
fn a_value_in_several_parts_is_merged() {
    let array = |number: u8| field(5, &[&field(1, &[&[0x18, number]])]);
    let map = |key: &[u8]| field(6, &[&field(1, &[&field(1, &[key])])]);
    for (first, second, json) in [
        (array(1), array(2), r#"{"k":[1,2]}"#),
        (map(b"a"), map(b"b"), r#"{"k":{"a":null,"b":null}}"#),
        (array(1), map(b"b"), r#"{"k":{"b":null}}"#),
        (array(1), Vec::new(), r#"{"k":[1]}"#),
        (array(1), vec![0x40, 3], r#"{"k":null}"#),
    ] {
        let attribute = field(9, &[&field(1, &[b"k"]), &field(2, &[&first]), &field(2, &[&second])]);
        assert_eq!(read_span_with(&attribute).spans[0].attributes.as_deref(), Some(json));
    }
}

#[test]
fn a_code_keeps_only_its_low_32_bits() {
    let mut code = vec![0x18];
    encode_varint((1 << 32) + 2, &mut code);
    assert_eq!(read_span_with(&field(15, &[&code])).spans[0].status, Status::Error);
}

#[test]
fn a_key_of_more_than_32_bits_is_malformed() {
    let mut unknown = Vec::new();
    encode_varint(1 << 32, &mut unknown);
    unknown.push(0);
    assert_eq!(read_span_with(&unknown).refusals[0].cause, Cause::Malformed);
}

#[test]
fn a_refused_span_keeps_its_whole_resource_and_its_schema_url() {
    let resource = |key: &[u8]| field(DESCRIPTION, &[&field(1, &[&field(1, &[key])])]);
    let span = field(CONTENTS, &[&field(5, &[b"without ids"])]);
    let scope = field(CONTENTS, &[&field(DESCRIPTION, &[]), &span, &field(SCHEMA_URL, &[b"url"])]);
    let refusals = read(&field(1, &[&resource(b"a"), &scope, &resource(b"b")])).refusals;
    assert_eq!(refusals[0].raw, Some(field(1, &[&resource(b"a"), &resource(b"b"), &scope])));
}
