use super::*;
use crate::{Decoded, Decoder, Mapping, Receipt, Settings};

const IDS: &str = r#""traceId":"0102030405060708090a0b0c0d0e0f10","spanId":"0102030405060708""#;
const MAP: [&str; 2] = [r#"{"kvlistValue":{"values":[{"key":"k","value":"#, "}]}}"];
const ARRAY: [&str; 2] = [r#"{"arrayValue":{"values":["#, "]}}"];

fn decode(json: &str) -> Decoded {
    let decoder = Decoder::new(&Settings::default(), &Mapping::default()).unwrap();
    let mut decoded = Decoded::default();
    decoder.message(json.as_bytes(), Receipt::default(), &mut decoded);
    decoded
}

fn request(span_members: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{{IDS},{span_members}}}]}}]}}]}}"#)
}

fn nested([open, close]: [&str; 2], depth: usize) -> String {
    format!(r#""attributes":[{{"key":"deep","value":{}{{"intValue":1}}{}}}]"#, open.repeat(depth), close.repeat(depth))
}

#[test]
fn nesting_is_too_large_from_25_levels_whoever_finds_it() {
    for container in [MAP, ARRAY] {
        assert_eq!(decode(&request(&nested(container, 24))).spans.len(), 1);
        for depth in (25..=60).chain([5000]) {
            let refusals = decode(&request(&nested(container, depth))).refusals;
            assert_eq!(refusals.len(), 1);
            assert_eq!(refusals[0].cause, Cause::TooLarge, "at depth {depth}");
            assert!(refusals[0].reason.contains("more than 24 levels"), "at depth {depth}");
        }
    }
}

#[test]
fn line_breaks_and_brackets_in_strings_do_not_hide_the_depth() {
    for name in [r#""[[{""#, r#""]}\"]""#, r#""é\\""#] {
        let json = request(&format!(r#""name":{name},{}"#, nested(MAP, 60)));
        assert_eq!(parse(json.as_bytes()).err(), Some(too_deep()), "{name}");
        assert_eq!(parse(json.replace(':', ":\r\n").as_bytes()).err(), Some(too_deep()), "{name}");
    }
}

#[test]
fn other_faults_are_not_taken_for_depth() {
    // An unknown member is skipped however deep it is.
    let unknown = format!(r#""unknown":{}{}"#, "[".repeat(200), "]".repeat(200));
    assert!(parse(request(&unknown).as_bytes()).is_ok());
    for (members, cause) in [
        (format!(r#"{unknown},"name"["#), Cause::Malformed),
        (format!(r#""unknown":{}x"#, "[".repeat(200)), Cause::Malformed),
        (format!(r#"{unknown},"events":7"#), Cause::BadValue),
    ] {
        assert_eq!(parse(request(&members).as_bytes()).err().map(|refusal| refusal.cause), Some(cause));
    }
}

#[test]
fn a_request_key_with_white_space_in_it_is_refused() {
    let json = request(r#""name":"a""#);
    assert_eq!(decode(&json.replace(r#""resourceSpans":"#, " \"resourceSpans\" :\t")).spans.len(), 1);
    for key in ["resourceSpans ", " resourceSpans"] {
        let refusals = decode(&json.replace("resourceSpans", key)).refusals;
        assert_eq!(refusals.iter().map(|refusal| refusal.cause).collect::<Vec<_>>(), [Cause::Unrecognised]);
    }
}

#[test]
fn a_bad_span_does_not_cost_its_neighbour_the_schema_url() {
    for (url, otlp) in [(r#""u""#, Some(r#"{"schema_url":"u"}"#)), ("7", None)] {
        let json =
            format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{}},{{{IDS}}}],"schemaUrl":{url}}}]}}]}}"#);
        let decoded = decode(&json);
        assert_eq!((decoded.spans.len(), decoded.refusals.len()), (1, 1));
        assert_eq!(decoded.spans[0].otlp.as_deref(), otlp);
    }
}
