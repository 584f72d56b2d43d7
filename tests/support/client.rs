//! HTTP as plain bytes, so that a test can send what a library would refuse to.

use std::io::{Read, Write};

use serde_json::Value;

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Answer {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{} {}", self.status, self.text()))
    }
}

/// `None` if nothing listens.
pub(crate) fn send(address: &str, route: &str, headers: &[&str], body: &[u8]) -> Option<Answer> {
    let mut stream = std::net::TcpStream::connect(address).ok()?;
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then(|| format!("Host: {address}"));
    let headers: String =
        headers.iter().copied().chain(host.as_deref()).map(|header| format!("{header}\r\n")).collect();
    let head = format!("{route} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response.split_off(response.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(response).unwrap();
    Some(Answer { status: head[9..12].parse().unwrap(), head, body })
}

pub(crate) fn http(address: &str, method: &str, path: &str, body: &str) -> (u16, String) {
    let answer = send(address, &format!("{method} {path}"), &["Content-Type: application/json"], body.as_bytes());
    answer.map_or((0, String::new()), |answer| (answer.status, answer.text()))
}
