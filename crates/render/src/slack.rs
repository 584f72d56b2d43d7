use serde_json::{Value, json};

/// Slack's limit for a section, in characters.
const LONGEST_SLACK_TEXT: usize = 3000;

/// Markup is off, and the three characters that Slack would take for a mention or a link are escaped.
pub(crate) fn message(plain: &str) -> Value {
    let mut text = String::new();
    let mut length = 0;
    for letter in plain.chars() {
        let escaped = match letter {
            '&' => "&amp;".into(),
            '<' => "&lt;".into(),
            '>' => "&gt;".into(),
            other => other.to_string(),
        };
        length += escaped.chars().count();
        if length >= LONGEST_SLACK_TEXT {
            text.push('…');
            break;
        }
        text += &escaped;
    }
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
}
