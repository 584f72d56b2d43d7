//! TLS on every port, and connections that ask for nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use crate::support::{Run, Sandbox, free_ports, succeeds};

#[test]
fn a_connection_that_never_finishes_a_request_is_closed() {
    let sandbox = Sandbox::new();
    sandbox.configure("[serve]\nidle_timeout = '1s'");
    let server = sandbox.serve("");
    for sent in
        ["", "PRI * HT", "GET /healthz HTTP/1.1\r\nHost: loc", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"]
    {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        // This only ends a hang.
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(sent.as_bytes()).unwrap();

        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();

        assert_eq!(answer.contains("200 OK"), sent.ends_with("\r\n\r\n"), "{sent}");
    }
}

/// Writes NAME.pem and NAME.key.
fn make_certificate(sandbox: &Sandbox, name: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -out {name}.pem -keyout {name}.key"
    );
    succeeds(Command::new("openssl").args(line.split(' ')).current_dir(sandbox.path("")));
}

#[test]
#[ignore = "needs openssl, curl and psql"]
fn http_grpc_and_postgres_speak_tls_and_take_a_renewed_certificate() {
    let (sandbox, port) = (Sandbox::new(), free_ports());
    let install = |name: &str, ending: &str| {
        std::fs::copy(sandbox.path(&format!("{name}.{ending}")), sandbox.path(&format!("server.{ending}"))).unwrap()
    };
    for name in ["old", "new"] {
        make_certificate(&sandbox, name);
    }
    sandbox.configure("[serve.tls]\ncertificate = 'server.pem'\nkey = 'server.key'");
    install("old", "pem");
    install("new", "key");
    sandbox.sh("config check").exits(2).says("is not the key of the first certificate");
    install("old", "key");
    let server =
        sandbox.start(&[], &format!("serve --listen 127.0.0.1:0 --postgres 127.0.0.1:{port}"), "listening on https://");
    let run = |program: &str, arguments: &[&str]| {
        Run::from(Command::new(program).args(arguments).current_dir(sandbox.path("")).output().unwrap())
    };
    sandbox.write("empty.grpc", [0; 5]);
    let export = format!("https://{}/opentelemetry.proto.collector.trace.v1.TraceService/Export", server.address);
    let works_with = |authority: &str| {
        let curl = |arguments: &[&str]| {
            run("curl", &[&["--noproxy", "*", "-si", "--cacert", authority], arguments].concat()).out
        };
        let address = format!("host=127.0.0.1 port={port} dbname=lake sslmode=verify-full sslrootcert={authority}");
        [
            curl(&["--http1.1", &format!("https://{}/healthz", server.address)]).contains("200 OK"),
            curl(&["--http2", "-H", "content-type: application/grpc", "--data-binary", "@empty.grpc", &export])
                .contains("grpc-status: 0"),
            run("psql", &[&address, "-XAtc", "SELECT 7"]).out == "7\n",
        ]
    };
    assert_eq!([works_with("old.pem"), works_with("new.pem")], [[true; 3], [false; 3]]);
    run("psql", &[&format!("host=127.0.0.1 port={port} sslmode=disable"), "-Xc", "SELECT 1"])
        .exits(2)
        .says("needs TLS");

    install("new", "pem");
    server.wait_for_log("the earlier certificate stays in use");
    assert_eq!(works_with("old.pem"), [true; 3]);
    install("new", "key");
    server.wait_for_log("the certificate has been renewed");

    assert_eq!([works_with("old.pem"), works_with("new.pem")], [[false; 3], [true; 3]]);
}

#[test]
#[ignore = "needs the system's certificate authorities"]
fn kafkas_client_finds_the_systems_authorities() {
    let sandbox = Sandbox::new();
    let line = "ingest --brokers 127.0.0.1:1 --topic t -X security.protocol=SSL -X debug=security";
    let mut ingest = sandbox.command(&line.split(' ').collect::<Vec<_>>());

    let run = Run::from(
        ingest.env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR").env("TRACELAKE_LOG", "debug").output().unwrap(),
    );

    run.says("Setting default CA certificate location for kafka to \"/etc/");
}
