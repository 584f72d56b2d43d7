//! Every secret here is made up. Each is put together from parts, so that no scanner takes this file for a leak.

use serde_json::{Value, json};

use crate::{Labels, Masker};

const NOISE: &str = "x7Kq2Lm9Zt4Wb8Rv1Nc6Hy3Jd5Fp0Gs8Ta2Ue4Xi7Ok1Bl9Mw3Qr6Vz5Yh0Cn2Dj4Eg8Af1Sk3Pu7Io";

fn masker(settings: Value) -> Masker {
    serde_json::from_value::<Masker>(settings).unwrap().with_key(b"one key")
}

fn without_hashes(text: &str) -> String {
    regex::Regex::new("-[0-9a-f]{8}]").unwrap().replace_all(text, "]").into()
}

/// The kind, what stands before the secret, and the secret.
fn secrets() -> Vec<(&'static str, &'static str, String)> {
    let key = |prefix: &str, length: usize| format!("{prefix}{}", &NOISE[..length]);
    vec![
        ("api_key", "", key("sk-proj-", 60)),
        ("api_key", "", key("sk-ant-api03-", 70)),
        ("api_key", "", key("sk_live_", 24)),
        ("api_key", "", key("gsk_", 52)),
        ("api_key", "", format!("AKIA{}", "QRSTUVWXYZABCDEF")),
        ("api_key", "", key("AIza", 35)),
        ("api_key", "", format!("hf_{}", "aQbWcEdRfTgYhUjIkOlPzAxScDvFbGnHmJ")),
        ("api_key", "", key("lsv2_pt_", 43)),
        ("api_key", "aws_secret_access_key = ", format!("{}/{}", &NOISE[..20], &NOISE[20..39])),
        ("api_key", "AccountKey=", format!("{NOISE}==")),
        ("api_key", "x-api-key: ", "0123456789abcdef0123456789abcdef".into()),
        ("token", "", key("ghp_", 36)),
        ("token", "", key("github_pat_11", 70)),
        ("token", "", key("xoxb-1234567890-", 24)),
        ("token", "", key("ya29.", 70)),
        ("token", "", key("abc8Q~", 34)),
        ("token", "CLIENT_SECRET=", key("", 32)),
        ("token", "?access_token=", key("", 32)),
        ("token", "&X-Amz-Signature=", "0123456789abcdef".repeat(4)),
        ("jwt", "", format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", &NOISE[..43])),
        ("private_key", concat!("-----BEGIN RSA ", "PRIVATE KEY-----"), format!("\n{NOISE}\n{NOISE}+/==\n")),
        ("password", "password: ", "hunter22".into()),
        ("password", "my password is ", "tr0ub4dor".into()),
        ("authorization", "Authorization: ", "Basic dXNlcjpwYXNzd29yZA==".into()),
        ("authorization", "curl -H 'X-Auth: Bearer ", key("", 24)),
        ("cookie", "Set-Cookie: ", "session=abc123; theme=dark".into()),
        ("card", "", "4111111111111111".into()),
        ("card", "card ", "5555 5555 5555 4444".into()),
        ("card", "", "3782-822463-10005".into()),
    ]
}

#[test]
fn each_secret_goes_whole_and_json_stays_json_at_any_depth() {
    let masker = masker(json!({}));
    for (kind, before, secret) in secrets() {
        let mut text = format!("Here é:\n{before}{secret}\"; and \"more\"");
        for depth in 0..4 {
            let masked = masker.text(&text).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(masker.text(&masked), None, "masked twice");
            let mut inner = masked;
            for _ in 0..depth {
                inner = serde_json::from_str::<Value>(&inner).unwrap()["text"].as_str().unwrap().into();
            }
            let rest =
                inner.strip_prefix(&format!("Here é:\n{before}[masked-{kind}-")).unwrap_or_else(|| panic!("{inner}"));
            assert_eq!(&rest[8..], "]\"; and \"more\"");
            text = json!({ "text": text }).to_string();
        }
    }
}

#[test]
fn members_are_masked_by_their_names_and_numbers_become_strings() {
    let masker = masker(json!({}));
    let members = json!({
        "password": "correct \"horse\", battery",
        "http.request.header.authorization": ["Bearer abc123def"],
        "url": "postgres://ann:p@ss:w0rd@db.example.com/x",
        "card": 4_111_111_111_111_111_u64,
        "kept": 7,
    });
    let text = json!({ "outer": members, "inner": members.to_string() }).to_string();

    let masked: Value = serde_json::from_str(&masker.text(&text).unwrap()).unwrap();

    let inner: Value = serde_json::from_str(masked["inner"].as_str().unwrap()).unwrap();
    for members in [&masked["outer"], &inner] {
        let expected = json!({
            "password": "[masked-password]",
            "http.request.header.authorization": ["[masked-authorization]"],
            "url": "postgres://ann:[masked-password]@db.example.com/x",
            "card": "[masked-card]",
            "kept": 7,
        });
        assert_eq!(without_hashes(&members.to_string()), expected.to_string());
    }
}

#[test]
fn ordinary_text_code_and_ids_are_left_alone() {
    let masker = masker(json!({}));
    for text in [
        "Use a risk-based-approach-to-the-2024-review, or task-0123456789abcdef0123456789.",
        "pip install sk-learn-extra-utilities-for-pipelines",
        "Reset your password: click the link. The password is incorrect.",
        "password = os.environ['DB_PASSWORD2']; api_key=settings.openai_api_key; token = tokenizer.next_token()",
        r#"{"password": {"type": "string"}, "api_key": "YOUR_API_KEY_GOES_HERE", "max_token": 4096}"#,
        r#"{"task_key": "0123456789abcdef0123", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"}"#,
        r#"{"time_to_first_token": 0.17621803283691406, "time_per_output_token": 1.7621803283691406e-05}"#,
        "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE, and prior authorization: pending",
        "The bearer of bad news wants a cookie: chocolate chip.",
        "http://localhost:8080?mail=ann@example.com, postgres://ann:${PASSWORD}@db/x and ssh://git@example.com:22/x",
        "4111111111111112 fails the check, and 1793610000000004 is a time.",
        "0.4111111111111111, 4111111111111111.5, a4111111111111111 and 4111111111111111110",
        "550e8400-4111-1111-1111-111111111111 and 4bf92f3577b34da6a3ce929d0e0e4736",
        "chatcmpl-9x7Kq2Lm9Zt4Wb8Rv1Nc6Hy3Jd5Fp, call_x7Kq2Lm9Zt4Wb8Rv1Nc6Hy3J and toolu_01A09q90qw90lq917835lq9",
        "ann@example.com, +44 20 7946 0958 and -----BEGIN CERTIFICATE-----",
    ] {
        assert_eq!(masker.text(text), None, "{text}");
    }
}

#[test]
fn a_replacement_depends_on_the_secret_and_on_the_key() {
    let [one, other] = ["4111111111111111", "4012888888881881"];
    let masked = |key: &[u8], text| Masker::default().with_key(key).text(text).unwrap();
    assert_eq!(masked(b"a", one), masked(b"a", one));
    assert_ne!(masked(b"a", one), masked(b"a", other));
    assert_ne!(masked(b"a", one), masked(b"b", one));
}

#[test]
fn chosen_patterns_never_break_json() {
    let masker = masker(json!({ "emails": true, "phones": true, "patterns": { "case": "CASE-.*", "six": r"\d{6}" } }));
    let text =
        json!(["to\nann@example.com", "+44 20 7946 0958 or (415) 555-0100", 12_345_678.5, "CASE-1 \"a\"", "end"]);

    let masked = masker.text(&text.to_string()).unwrap();

    let expected =
        json!(["to\n[masked-email]", "[masked-phone] or [masked-phone]", "[masked-six]", "[masked-case]", "end"]);
    assert_eq!(without_hashes(&masked), expected.to_string());
}

#[test]
fn any_mixture_of_fragments_stays_json_and_never_panics() {
    let masker = masker(json!({ "emails": true, "phones": true, "patterns": { "odd": r"q.{3}" } }));
    let mut pieces: Vec<String> =
        secrets().into_iter().flat_map(|(_, before, secret)| [before.into(), secret]).collect();
    pieces.extend(
        ["\"", "'", "\\", "é", "\u{1}", ":", "password", "=", "%2", "://a:", "@b.cd", "q", " ", "{", "4"]
            .map(Into::into),
    );
    let mut state = 1_u64;
    for _ in 0..20_000 {
        let mut text = String::new();
        for _ in 0..6 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let is_small = state >> 63 == 0;
            let number = (state >> 33) as usize;
            text += &pieces[if is_small { pieces.len() - 1 - number % 15 } else { number % pieces.len() }];
        }
        masker.text(&text);
        masker.record(&mut format!("\n\u{7f}\u{12}{text}").into_bytes());
        let json = json!({ "a": text, "b": 1 }).to_string();
        let masked = masker.text(&json).unwrap_or(json.clone());
        assert_eq!(
            serde_json::from_str::<Value>(&masked).ok().map(|value| value["b"].clone()),
            Some(json!(1)),
            "{json}\n{masked}"
        );
    }
}

#[test]
fn protobuf_keeps_its_lengths_and_tags_even_if_it_was_cut_short() {
    let field = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let attribute = |key: &str, value: &str| {
        field(0x4a, &[field(0x0a, key.as_bytes()), field(0x12, &field(0x0a, value.as_bytes()))].concat())
    };
    // This key's length is the code of a digit, and the tag after it is that of a letter.
    let key = format!("sk-{}", &NOISE[..48]);
    let message = field(0x0a, &[attribute("a", &key), attribute("db.password", "swordfish")].concat());
    for length in [message.len(), message.len() - 2] {
        let mut masked = message[..length].to_vec();
        assert!(masker(json!({})).record(&mut masked));
        let changed: String =
            message.iter().zip(&masked).filter(|(old, new)| old != new).map(|(old, _)| *old as char).collect();
        assert!(changed.len() >= 55 && changed.starts_with("sk-") && !changed.contains(['\n', '\u{12}']), "{changed}");
        let text = String::from_utf8_lossy(&masked);
        assert!(text.contains("*J") && text.contains("\t[masked"), "{text}");
    }
}

#[test]
fn only_known_names_with_short_values_are_labels() {
    let labels: Labels = serde_json::from_value(json!(["note", "acme.*"])).unwrap();
    let kept = json!({
        "customer": "Acme Ltd", "promptVersion": "v3", "k8s.pod.uid": "a", "retries": 2, "cached": true,
        "note": "the user has asked for this to be kept", "acme.x": "y", "usage": { "input": 3, "model": "m" },
    });
    let mut all = kept.clone();
    all.as_object_mut().unwrap().extend(json!({
        "db.statement": "SELECT 1", "url.full": "https://example.com", "exception.stacktrace": "at main", "said": "hi",
        "valid": "no", "status": "I could not find the order that you mean", "request": { "model": "m", "q": "hi" },
    }).as_object().unwrap().clone());
    assert_eq!(labels.among(&all.to_string()), Some(kept.to_string()));
}
