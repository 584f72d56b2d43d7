//! Slack's messages. The three characters that it would take for a mention or a link are always escaped.

use serde_json::{Value, json};

/// Slack's limit for a section, in characters.
const LONGEST_SLACK_TEXT: usize = 3000;
const FENCE: &str = "```";

/// Markup is off.
pub(crate) fn message(plain: &str, link: Option<&str>) -> Value {
    let link = link_line(link);
    with_text(escaped(plain, LONGEST_SLACK_TEXT.saturating_sub(link.chars().count())) + &link, false)
}

/// The table is in a code block, whose letters all have one width and in which nothing is markup.
pub(crate) fn with_table(title: &str, table: &str, link: Option<&str>) -> Value {
    let opening = format!("{}\n{FENCE}\n", escaped(title, LONGEST_SLACK_TEXT / 10));
    let closing = format!("\n{FENCE}{}", link_line(link));
    let room = LONGEST_SLACK_TEXT.saturating_sub(opening.chars().count() + closing.chars().count());
    // A backtick could end the block, so one that looks like it takes its place.
    with_text([opening, escaped(&table.replace('`', "ˋ"), room), closing].concat(), true)
}

fn link_line(link: Option<&str>) -> String {
    link.map_or_else(String::new, |link| format!("\n{}", escaped(link, LONGEST_SLACK_TEXT)))
}

fn with_text(text: String, has_markup: bool) -> Value {
    json!({ "text": Value::String(text), "mrkdwn": has_markup, "unfurl_links": false, "unfurl_media": false })
}

fn escaped(plain: &str, room: usize) -> String {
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
        if length >= room {
            text.push('…');
            break;
        }
        text += &escaped;
    }
    text
}
