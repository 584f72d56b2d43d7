use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::Value;

/// A receiver on loopback, which can be made to fail.
#[derive(Clone)]
pub(crate) struct Inbox {
    pub(crate) url: String,
    pub(crate) state: Arc<Mutex<InboxState>>,
}

#[derive(Default)]
pub(crate) struct InboxState {
    pub(crate) is_down: bool,
    pub(crate) refused: usize,
    messages: Vec<Value>,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let inbox =
            Self { url: format!("http://{}/hook-secret", listener.local_addr().unwrap()), state: Arc::default() };
        let state = inbox.state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map_while(Result::ok).map(BufReader::new) {
                let headers: Vec<_> =
                    stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let length = headers.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let Ok(body) = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0))) else { continue };
                let mut state = state.lock().unwrap();
                if state.is_down {
                    state.refused += 1
                } else {
                    state.messages.push(body)
                }
                let _ = write!(
                    stream.get_mut(),
                    "HTTP/1.1 {} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
                    if state.is_down { 503 } else { 200 }
                );
            }
        });
        inbox
    }

    pub(crate) fn receiver(&self, kind: &str) -> String {
        format!("[[alerts.receiver]]\nkind = '{kind}'\nurl = '{}'\n", self.url)
    }

    pub(crate) fn messages(&self) -> Vec<Value> {
        self.state.lock().unwrap().messages.clone()
    }
}
