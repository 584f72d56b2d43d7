//! Tokens, the browser's session, and other sites' pages.

use serde_json::json;

use crate::support::Sandbox;

const TOKENS: [(&str, &str); 3] = [
    ("TRACELAKE_TOKEN", "full-secret"),
    ("TRACELAKE_READ_TOKEN", "read-secret"),
    ("TRACELAKE_WRITE_TOKEN", "write-secret\n"),
];

const CHANGES: [&str; 7] = [
    "POST /api/v1/forget",
    "DELETE /api/v1/sessions/name",
    "POST /api/v1/alerts/id/silence",
    "POST /api/v1/alerts/id/accept",
    "DELETE /api/v1/decisions/id",
    "PUT /api/v1/queries/name",
    "DELETE /api/v1/queries/name",
];

#[test]
fn every_documented_route_but_the_health_checks_needs_the_right_token() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with(&[&TOKENS[..], &[("TRACELAKE_LOG", "tracelake=trace")]].concat(), "");
    let status = |route: &str, token: &str| {
        server.send(route, &[&format!("Authorization: Bearer {token}"), "Content-Type: application/json"], b"{}").status
    };
    let document = server.send("GET /api/v1/openapi.json", &["Authorization: bearer read-secret"], b"").json();
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], "")))
    });
    let routes: Vec<_> = documented
        .chain(["GET /", "GET /app.js", "GET /api/v1/openapi.json", "GET /nowhere"].map(Into::into))
        .collect();
    assert!(routes.len() > 25 && routes.contains(&"POST /api/v1/sql".into()));
    for route in &routes {
        let is_write =
            ["POST /v1/traces", "POST /v1/logs", "POST /v1/metrics", "POST /api/v1/records"].contains(&route.as_str());
        let is_let_in = ["", "wrong", "read-secret", "write-secret", "full-secret"]
            .map(|token| ![401, 403].contains(&status(route, token)));
        let is_read = !is_write && !CHANGES.contains(&route.as_str());
        let expected = if route.ends_with('z') { [true; 5] } else { [false, false, is_read, is_write, true] };
        assert_eq!(is_let_in, expected, "{route}");
    }
    assert_eq!(server.flagger("rollout", &json!({ "baseline": "a", "candidate": "b", "token": "read-secret" })), 200);
    assert!(!server.log().contains("secret"), "{}", server.log());
}

#[test]
fn a_browser_signs_in_once_and_keeps_no_copy_of_the_token() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with(&TOKENS, "");
    let sign_in = |token: &str| {
        server.send("POST /", &["Content-Type: application/x-www-form-urlencoded"], format!("token={token}").as_bytes())
    };
    assert!(server.get("/").1.contains("Sign in"));
    assert_eq!([sign_in("wrong").status, sign_in("write-secret").status], [401, 401]);
    let head = sign_in("read-secret").head;
    assert!(head.contains("HttpOnly; SameSite=Lax") && !head.contains("secret"), "{head}");
    let cookie = format!("Cookie: {}", head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap());
    assert_eq!(server.send("GET /api/v1/status", &[&cookie], b"").json()["may_write"], false);
    assert_eq!(server.send("POST /api/v1/records", &[&cookie], b"{}").status, 403);
    assert_eq!(server.send("GET /api/v1/status", &[&cookie, "Sec-Fetch-Site: same-site"], b"").status, 403);
}

#[test]
fn another_sites_page_can_neither_read_nor_write_even_without_a_token() {
    let sandbox = Sandbox::new();
    sandbox.configure("[serve]\nhosts = ['traces.example.com']");
    sandbox.sh("serve --listen 127.0.0.1:0").exits(2).says("serve.hosts lets in whoever reaches traces.example.com");
    let server = sandbox.serve("--no-token");
    let write = |header: &str| server.send("POST /api/v1/records", &[header], br#"{"success": true}"#).status;
    for header in [
        "Origin: https://other.example.com",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
        "Sec-Fetch-Site: cross-site",
        "Host: rebound.example.com",
    ] {
        assert_eq!([write(header), server.send("GET /api/v1/tasks", &[header], b"").status], [403, 403], "{header}");
    }
    assert_eq!(sandbox.count("spans"), 0);
    for header in [
        &format!("Origin: http://{}", server.address),
        "Host: localhost:4318",
        "Host: [::1]:4318",
        "Host: traces.example.com",
    ] {
        assert_eq!(write(header), 200, "{header}");
    }
    assert_eq!(
        server.send("GET /", &["Sec-Fetch-Site: cross-site"], b"").status,
        200,
        "a link to the dashboard must work"
    );
}

#[test]
fn every_listener_beyond_loopback_needs_a_token() {
    for flag in ["--listen", "--grpc", "--postgres"] {
        let listen = if flag == "--listen" { "" } else { "--listen 127.0.0.1:0" };
        Sandbox::new().sh(&format!("serve {listen} {flag} 0.0.0.0:0")).exits(2).says("set TRACELAKE_TOKEN");
    }
}

#[test]
fn without_a_token_a_proxy_is_refused_unless_that_is_asked_for() {
    let sandbox = Sandbox::new();
    for (flag, status) in [("", 403), ("--no-token", 200)] {
        let server = sandbox.serve(flag);
        for header in ["X-Forwarded-For: 192.0.2.1", "Forwarded: for=192.0.2.1", "Connection: close"] {
            assert_eq!(server.send("GET /api/v1/status", &["Host: localhost", header], b"").status, status, "{header}");
        }
    }
}
