//! Keys, tokens and passwords: those with a form of their own, and those that only the name before them gives away.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::{Regex, RegexBuilder};

use crate::finding::{Finding, starts_a_word};

const API_KEY: &str = "api_key";
const TOKEN: &str = "token";
const PASSWORD: &str = "password";
const AUTHORIZATION: &str = "authorization";

/// What stands between a name and its value: in JSON at any depth of escaping, in code, in a header, in a query string,
/// or in OTLP's JSON. The first group is the value's opening quote.
const BETWEEN: &str = r#"(?:\\*["']\]?)?(?:\s*,\s*"value"\s*:[\s{\[]*(?:"(?:arrayValue|values|stringValue)"\s*:[\s{\[]*)+| {0,2}[:=]>? {0,2}\[?| is |%3[Dd])(\\*["'])?"#;
/// A `token` after one of these marks a place in a list, or a request.
const PLACE_WORDS: [&str; 9] =
    ["page", "next", "continuation", "pagination", "sync", "idempotency", "client", "resume", "cursor"];
/// A `key` is a secret only after one of these.
const SECRET_WORDS: [&str; 12] = [
    "api",
    "access",
    "secret",
    "private",
    "account",
    "subscription",
    "auth",
    "encryption",
    "signing",
    "master",
    "admin",
    "license",
];

enum Form {
    /// The secret starts a word, this many bytes before the anchor. The pattern goes from there.
    Own { before: usize },
    /// The pattern goes from the anchor, and its last group is the secret.
    Within,
    /// The anchor ends a name, and the pattern is that of its value.
    Named { is_name: fn(&[u8]) -> bool },
}

/// Is given a value, and whether it was in quotes.
type Test = fn(&[u8], bool) -> bool;

struct Rule {
    kind: &'static str,
    anchors: &'static [&'static str],
    form: Form,
    pattern: &'static str,
    is_secret: Test,
}

const fn own(kind: &'static str, anchors: &'static [&'static str], before: usize, pattern: &'static str) -> Rule {
    Rule { kind, anchors, form: Form::Own { before }, pattern, is_secret: |value, _| looks_random(value) }
}

const fn named(
    kind: &'static str,
    anchors: &'static [&'static str],
    is_name: fn(&[u8]) -> bool,
    (pattern, is_secret): (&'static str, Test),
) -> Rule {
    Rule { kind, anchors, form: Form::Named { is_name }, pattern, is_secret }
}

const fn within(kind: &'static str, anchors: &'static [&'static str], pattern: &'static str, is_secret: Test) -> Rule {
    Rule { kind, anchors, form: Form::Within, pattern, is_secret }
}

const OPAQUE: (&str, Test) = (r"(?:[\w.~+/=%-]|\\+/){16,}", |value, _| is_opaque(value));

/// The search is quick only while there are at most 64 anchors, each of three bytes or more.
const RULES: &[Rule] = &[
    // OpenAI, Anthropic, OpenRouter, DeepSeek and Langfuse
    own(API_KEY, &["sk-"], 0, r"sk-[\w-]{20,}"),
    // Stripe, and others that copy its form; Groq
    own(API_KEY, &["sk_", "rk_"], 0, r"[sr]k_(?:live_|test_)?[[:alnum:]]{20,}"),
    own(API_KEY, &["gsk_"], 0, r"gsk_[[:alnum:]]{30,}"),
    own(TOKEN, &["whsec_"], 0, r"whsec_[[:alnum:]+/=]{24,}"),
    // AWS's key ids, and Bedrock's keys
    Rule { is_secret: |_, _| true, ..own(API_KEY, &["AKIA", "ASIA"], 0, r"A[KS]IA[A-Z0-9]{16}\b") },
    own(API_KEY, &["ABSK", "bedrock-api-key-"], 0, r"(?:ABSK|bedrock-api-key-)[[:alnum:]+/=]{40,}"),
    // Google
    own(API_KEY, &["AIza"], 0, r"AIza[\w-]{35}"),
    own(TOKEN, &["ya29.", "GOCSPX-"], 0, r"(?:ya29\.(?:c\.)?|GOCSPX-)[\w-]{20,}"),
    // GitHub and GitLab
    own(TOKEN, &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 0, r"(?:gh._|github_pat_)\w{30,}"),
    own(TOKEN, &["glpat-"], 0, r"glpat-[\w-]{20,}(?:\.\w+)*"),
    // Slack
    own(TOKEN, &["xox", "xapp-"], 0, r"(?:xox[a-z]|xapp)-[[:alnum:]-]{20,}"),
    within(TOKEN, &["slack.com/services/"], r"slack\.com/services/\w+/\w+/(\w{20,})", |value, _| looks_random(value)),
    // Hugging Face, Replicate, npm, xAI, Perplexity, LangSmith, NVIDIA, Tavily, Pinecone and PyPI
    own(API_KEY, &["hf_", "r8_", "npm_", "xai-", "pplx-"], 0, r"[a-z8]+[_-][[:alnum:]]{30,}"),
    own(API_KEY, &["lsv2_", "nvapi-", "tvly-", "pcsk_", "pypi-AgE"], 0, r"[\w-]{32,}"),
    // SendGrid, and the client secrets of Microsoft Entra
    own(API_KEY, &["SG."], 0, r"SG\.[\w-]{22}\.[\w-]{43}"),
    own(TOKEN, &["8Q~"], 3, r"[\w.~-]{3}8Q~[\w.~-]{31,34}"),
    own("jwt", &["eyJ"], 0, r"eyJ[\w-]{8,}\.[\w-]*\.[\w-]*(?:\.[\w-]+)*[\w-]"),
    within(
        "private_key",
        &["-BEGIN "],
        r"-BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----((?:[[:alnum:]+/=\s:,.]|-[[:alnum:]]|\\+[nrtu/]){40,})",
        |_, _| true,
    ),
    within(PASSWORD, &["://", r":\/"], r#":\\*/\\*/[^\s/:@"'\\]*:([^\s/"'\\]+)@[[:alnum:]\[]"#, |value, _| {
        let port = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
        !is_placeholder(value) && (port == 0 || !value.get(port).is_some_and(|next| b"?#,;)".contains(next)))
    }),
    // The signatures of presigned URLs
    within(TOKEN, &["sig=", "Signature="], r"\w+=([\w%+/=-]{32,})", |value, _| looks_random(value)),
    within(AUTHORIZATION, &["earer "], r"earer +((?:[\w.~+/=-]|\\+/){16,})", |value, _| is_opaque(value)),
    named(
        AUTHORIZATION,
        &["uthorization", "UTHORIZATION"],
        |_| true,
        (
            r"(?i:Bearer|Basic|Token|Negotiate|NTLM|Api-?Key|Bot|Key|OAuth) +(?:[\w.~+/=:-]|\\+/){6,}|[\w.~+/=-]{20,}",
            |value, _| value.rsplit(|byte| *byte == b' ').next().is_some_and(looks_random),
        ),
    ),
    named("cookie", &["ookie", "OOKIE"], |_| true, (r#"[\w.-]+=[^"'\\\r\n]{4,}"#, |_, _| true)),
    named(PASSWORD, &["assword", "ASSWORD", "asswd", "assphrase"], |_| true, (r#"[^\s"'\\,;]{4,}"#, is_password)),
    named(TOKEN, &["ecret", "ECRET"], |_| true, OPAQUE),
    named(
        TOKEN,
        &["oken", "OKEN"],
        |before| !ends_with_one_of(&before[..before.len().saturating_sub(1)], &PLACE_WORDS),
        OPAQUE,
    ),
    named(API_KEY, &["key", "Key", "KEY"], |before| ends_with_one_of(before, &SECRET_WORDS), OPAQUE),
];

fn ends_with_one_of(text: &[u8], words: &[&str]) -> bool {
    let text = if let [name @ .., b'_' | b'-' | b' ' | b'.'] = text { name } else { text };
    words.iter().any(|word| text[text.len().saturating_sub(word.len())..].eq_ignore_ascii_case(word.as_bytes()))
}

/// Words and names in code have no digit, and keep to one case for most of their length.
fn looks_random(value: &[u8]) -> bool {
    let humps = value.windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
    let is_mixed = |part: &[u8]| part.len() >= 4 && part.iter().any(u8::is_ascii_digit) || part.len() >= 20;
    (has_digit && parts.any(is_mixed)) || 7 * humps >= value.len()
}

fn is_opaque(value: &[u8]) -> bool {
    // A time, a date or a measure has no letter but those of its notation.
    let is_number = value.iter().all(|byte| !byte.is_ascii_alphabetic() || b"eETZ".contains(byte));
    let is_path = value.starts_with(b"/");
    looks_random(value) && !is_number && !is_path && (value.iter().any(u8::is_ascii_digit) || value.len() >= 32)
}

fn is_placeholder(value: &[u8]) -> bool {
    matches!(value, [b'[' | b'{' | b'<' | b'*' | b'%', ..] | [b'$', b'{' | b'(' | b'A'..=b'Z', ..])
}

/// Out of quotes, it must differ from a word of a sentence and from an expression of a program.
fn is_password(value: &[u8], is_quoted: bool) -> bool {
    let is_type = ["string", "password", "required", "null", "none"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    let is_unusual = |byte: &u8| byte.is_ascii_digit() || b"@#$%^*".contains(byte);
    let is_code = value.iter().any(|byte| b"([".contains(byte));
    !is_placeholder(value) && !is_type && (is_quoted || (value.len() >= 6 && value.iter().any(is_unusual) && !is_code))
}

struct Search {
    anchors: AhoCorasick,
    /// For each anchor, the position of its rule.
    rules: Vec<usize>,
    /// Each is compiled when it is first needed.
    patterns: Vec<OnceLock<Option<Regex>>>,
}

static SEARCH: LazyLock<Search> = LazyLock::new(|| {
    let anchors = RULES.iter().flat_map(|rule| rule.anchors);
    Search {
        anchors: AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(anchors).expect("they are few"),
        rules: RULES
            .iter()
            .enumerate()
            .flat_map(|(position, rule)| rule.anchors.iter().map(move |_| position))
            .collect(),
        patterns: RULES.iter().map(|_| OnceLock::new()).collect(),
    }
});

impl Rule {
    fn compile(&self) -> Option<Regex> {
        let pattern = match self.form {
            Form::Own { .. } => format!("^({})", self.pattern),
            Form::Within => format!("^{}", self.pattern),
            Form::Named { .. } => format!("^{BETWEEN}({})", self.pattern),
        };
        RegexBuilder::new(&pattern).unicode(false).build().ok()
    }

    /// Where its pattern is to be tried, if what is around the anchor leaves that worth doing.
    fn start(&self, text: &[u8], anchor: &Range<usize>) -> Option<usize> {
        match self.form {
            Form::Own { before } => anchor.start.checked_sub(before).filter(|start| starts_a_word(text, *start)),
            Form::Within => Some(anchor.start),
            Form::Named { is_name } => {
                let has_ended = text.get(anchor.end).is_some_and(|next| !next.is_ascii_alphanumeric() && *next != b'_');
                (has_ended && is_name(&text[..anchor.start])).then_some(anchor.end)
            }
        }
    }

    fn secret(&self, pattern: &Regex, text: &[u8]) -> Option<Range<usize>> {
        // That is far quicker than finding the groups.
        if !pattern.is_match(text) {
            return None;
        }
        let groups = pattern.captures(text)?;
        let mut range = groups.get(groups.len() - 1)?.range();
        let is_quoted = groups.len() > 2 && groups.get(1).is_some();
        if is_quoted && self.kind == PASSWORD {
            range.end = range.start + quoted_length(&text[range.start..], groups.get(1)?.as_bytes());
        }
        while !is_quoted && matches!(text[range.clone()], [_, .., b'.' | b'}' | b']' | b')']) {
            range.end -= 1;
        }
        (self.is_secret)(&text[range.clone()], is_quoted).then_some(range)
    }
}

/// A password in quotes may hold anything. If they are never closed, it ends where any other would.
fn quoted_length(text: &[u8], quote: &[u8]) -> usize {
    const LONGEST: usize = 256;
    let mut backslashes = 0;
    for (position, byte) in text.iter().enumerate().take(LONGEST) {
        if quote.last() == Some(byte) && backslashes < quote.len() || *byte == b'"' && backslashes == 0 {
            return position - backslashes;
        }
        backslashes = if *byte == b'\\' { backslashes + 1 } else { 0 };
    }
    text.iter().take_while(|byte| !b" \t\r\n\"'\\,;".contains(byte)).count()
}

pub(crate) fn find(text: &[u8], findings: &mut Vec<Finding<'_>>) {
    let Search { anchors, rules, patterns } = &*SEARCH;
    let mut position = 0;
    while let Some(found) = anchors.find(aho_corasick::Input::new(text).range(position..)) {
        position = found.end();
        let number = rules[found.pattern()];
        let rule = &RULES[number];
        if let Some(start) = rule.start(text, &found.range())
            && let Some(pattern) = patterns[number].get_or_init(|| rule.compile())
            && let Some(range) = rule.secret(pattern, &text[start..])
        {
            position = position.max(start + range.end);
            findings.push(Finding { kind: rule.kind, range: start + range.start..start + range.end });
        }
    }
}

#[cfg(test)]
#[test]
fn every_rule_compiles_and_the_anchors_stay_few() {
    assert!(RULES.iter().all(|rule| rule.compile().is_some()));
    assert!(SEARCH.rules.len() <= 64, "{}", SEARCH.rules.len());
}
