//! Coding agents' session files. A line means little by itself, so they are read in order and turned into flat records:
//! a task for each prompt, with its model calls and tool calls beneath it.
//!
//! Ids come from the file's own, so a session that has grown, or one that copies an earlier session, adds only what is new.

mod claude_code;
mod codex;
mod gemini;
mod turn;

use serde_json::Value;

use self::turn::Turns;

/// Of a file's first lines, so many may be notes that show nothing.
const LINES_TO_RECOGNISE: usize = 20;
/// Gemini's file may be one document, which opens with these keys.
const OPENING_BYTES: usize = 300;

pub struct SessionFile {
    read_entry: fn(&Value, &mut Turns),
    turns: Turns,
}

impl SessionFile {
    /// `None` if the start of the file is not that of a session.
    pub fn recognise(start_of_file: &[u8]) -> Option<Self> {
        let opening = String::from_utf8_lossy(&start_of_file[..start_of_file.len().min(OPENING_BYTES)]);
        let of = |agent, read_entry| Some(Self { read_entry, turns: Turns::new(agent) });
        if opening.starts_with('{') && opening.contains("\"sessionId\"") && opening.contains("\"projectHash\"") {
            return of("gemini-cli", gemini::read);
        }
        let lines = start_of_file.split(|byte| *byte == b'\n').take(LINES_TO_RECOGNISE);
        for entry in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            if claude_code::is_entry(&entry) {
                return of("claude-code", claude_code::read);
            } else if entry["type"] == "session_meta" && entry["payload"].is_object() {
                return of("codex", codex::read);
            }
        }
        None
    }

    /// Gives the records that are now complete. What is not JSON comes back as it is, to be rejected.
    pub fn read(&mut self, entry: &[u8]) -> Vec<Vec<u8>> {
        let Ok(entry) = serde_json::from_slice(entry) else { return vec![entry.to_vec()] };
        (self.read_entry)(&entry, &mut self.turns);
        self.turns.take_complete()
    }

    pub fn finish(mut self) -> Vec<Vec<u8>> {
        self.turns.close();
        self.turns.take_complete()
    }
}

/// Of a message's content, which is a string or a list of parts.
fn text_of(content: &Value) -> Option<String> {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    let text = content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n");
    (!text.is_empty()).then_some(text)
}
