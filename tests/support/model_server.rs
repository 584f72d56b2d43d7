//! A stand-in for a model's API, on loopback, that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) struct ModelRequest {
    /// The request line and the headers, in lower case.
    pub(crate) head: String,
    pub(crate) body: Value,
    pub(crate) at: Instant,
}

impl ModelRequest {
    /// The document that the judge was given.
    pub(crate) fn task(&self) -> Value {
        let messages = self.body["messages"].as_array().unwrap();
        serde_json::from_str(messages.last().unwrap()["content"].as_str().unwrap()).unwrap()
    }

    pub(crate) fn question(&self) -> String {
        self.task()["question"].as_str().unwrap().into()
    }
}

pub(crate) enum ModelAnswer {
    /// A status, a header or nothing, and a body.
    Http(u16, &'static str, Value),
    /// It keeps the connection open and says nothing.
    Silence,
}

impl ModelAnswer {
    /// A chat completion that took 1,000 input and 100 output tokens.
    pub(crate) fn message(message: Value) -> Self {
        let usage = json!({ "prompt_tokens": 1000, "completion_tokens": 100 });
        Self::Http(200, "", json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage }))
    }

    pub(crate) fn verdict(passes: bool) -> Self {
        let verdict = json!({ "reason": "So it seems.", "pass": passes, "category": "none" });
        Self::message(json!({ "role": "assistant", "content": verdict.to_string() }))
    }

    pub(crate) fn error(status: u16, header: &'static str, message: &str) -> Self {
        Self::Http(status, header, json!({ "error": { "message": message } }))
    }
}

pub(crate) struct ModelServer {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<ModelRequest>>>,
}

impl ModelServer {
    /// `answer` is given each request, and the number of those before it.
    pub(crate) fn start(answer: impl Fn(&ModelRequest, usize) -> ModelAnswer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map_while(Result::ok) {
                let Some(request) = read(&stream) else { continue };
                let mut requests = requests.lock().unwrap();
                let number = requests.len();
                requests.push(request.clone());
                let answer = answer.clone();
                std::thread::spawn(move || match answer(&request, number) {
                    ModelAnswer::Http(status, header, body) => {
                        let body = body.to_string();
                        let headers = format!("Connection: close\r\nContent-Length: {}\r\n{header}", body.len());
                        let _ = write!(stream, "HTTP/1.1 {status} -\r\n{}\r\n\r\n{body}", headers.trim_end());
                    }
                    ModelAnswer::Silence => drop(stream.read(&mut [0])),
                });
            }
        });
        server
    }

    pub(crate) fn requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> Option<ModelRequest> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|length| *length > 0)?;
    }
    let head = head.to_lowercase();
    let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    Some(ModelRequest {
        head,
        body: serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
        at: Instant::now(),
    })
}
