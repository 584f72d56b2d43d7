//! Object stores and a Kafka broker that a test has to itself, and may stop and start.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;

use crate::support::{
    Helper, Sandbox, eventually, free_ports, from_environment, http, python, repository, signal_to, succeeds,
};

const KEY: &str = "tracelake-test";
const LAKE: &str = "s3://traces/team a/lake";

/// MinIO on loopback, with the bucket `traces`. `TRACELAKE_TEST_MINIO` names its program.
pub(crate) struct S3 {
    process: Option<Helper>,
    folder: tempfile::TempDir,
    address: String,
}

impl S3 {
    pub(crate) fn new() -> Self {
        let mut server = Self {
            process: None,
            folder: tempfile::tempdir().unwrap(),
            address: format!("127.0.0.1:{}", free_ports()),
        };
        std::fs::create_dir_all(server.folder.path().join("data/traces")).unwrap();
        server.start();
        server
    }

    pub(crate) fn start(&mut self) {
        let mut command = Command::new(from_environment("TRACELAKE_TEST_MINIO"));
        command
            .args(["server", "--quiet", "--address", &self.address, "--certs-dir", "certs", "data"])
            .current_dir(&self.folder);
        command.envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", KEY)]);
        command.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        self.process = Some(Helper(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        assert!(eventually(|| http(&self.address, "GET", "/minio/health/cluster", "").0 == 200));
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn signal(&self, signal: Signal) {
        signal_to(&self.process.as_ref().unwrap().0, signal);
    }

    /// Sends the sandbox's requests through a relay on loopback, which notes the first line of each.
    pub(crate) fn note_requests_of(&self, sandbox: &mut Sandbox) -> Arc<Mutex<Vec<String>>> {
        self.fail_first_requests_of(sandbox, "", 0)
    }

    /// The same, but that many of the first connections get this answer and no other.
    pub(crate) fn fail_first_requests_of(
        &self,
        sandbox: &mut Sandbox,
        answer: &'static str,
        count: usize,
    ) -> Arc<Mutex<Vec<String>>> {
        let relay = TcpListener::bind("127.0.0.1:0").unwrap();
        sandbox.environment.push(("AWS_ENDPOINT_URL", format!("http://{}", relay.local_addr().unwrap())));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (noted, address) = (requests.clone(), self.address.clone());
        std::thread::spawn(move || {
            let mut failed = Vec::new();
            for mut client in relay.incoming().flatten() {
                if failed.len() < count {
                    let _ = client.read(&mut [0; 1 << 16]).and_then(|_| client.write_all(answer.as_bytes()));
                    failed.push(client);
                    continue;
                }
                let (mut server, noted) = (TcpStream::connect(&address).unwrap(), noted.clone());
                let (mut answers, mut asker) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut answers, &mut asker).and(asker.shutdown(Shutdown::Both)));
                std::thread::spawn(move || {
                    let mut buffer = [0; 1 << 16];
                    while let Ok(length @ 1..) = client.read(&mut buffer) {
                        let text = String::from_utf8_lossy(&buffer[..length]);
                        noted.lock().unwrap().extend(text.split_once(" HTTP/1.1\r\n").map(|(line, _)| line.to_owned()));
                        let _ = server.write_all(&buffer[..length]);
                    }
                });
            }
        });
        requests
    }

    /// The lake of [`Self::sandbox`], in this process.
    #[cfg(feature = "cluster")]
    pub(crate) async fn lake(&self) -> tracelake_store::Lake {
        let store = object_store::aws::AmazonS3Builder::new()
            .with_endpoint(format!("http://{}", self.address))
            .with_allow_http(true)
            .with_region("us-east-1")
            .with_bucket_name("traces")
            .with_access_key_id(KEY)
            .with_secret_access_key(KEY);
        let (store, url) = (std::sync::Arc::new(store.build().unwrap()), LAKE.parse().unwrap());
        tracelake_store::Lake::open_or_create_in(store, &url, tracelake_store::system_clock()).await.unwrap()
    }

    /// A sandbox whose lake is here. With keys and an endpoint, no client looks for a cloud's metadata service.
    pub(crate) fn sandbox(&self) -> Sandbox {
        let mut sandbox = Sandbox::new();
        let endpoint = format!("http://{}", self.address);
        let settings = [
            ("TRACELAKE_LAKE", LAKE),
            ("AWS_ENDPOINT_URL", &endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", KEY),
        ];
        sandbox.environment.extend(settings.map(|(name, value)| (name, value.to_owned())));
        sandbox
    }
}

/// Azurite on loopback, with the container `traces`.
pub(crate) struct Azure {
    _process: Helper,
    endpoint: String,
}

impl Azure {
    const ACCOUNT: &str = "tracelake";
    const KEY: &str = "dHJhY2VsYWtlLXRlc3Q=";

    pub(crate) fn new() -> Self {
        let port = free_ports().to_string();
        let modules = from_environment("TRACELAKE_TEST_NODE_MODULES");
        let mut command = Command::new(format!("{modules}/.bin/azurite-blob"));
        command.args([
            "--blobHost",
            "127.0.0.1",
            "--blobPort",
            &port,
            "--inMemoryPersistence",
            "--disableTelemetry",
            "--silent",
        ]);
        let process =
            command.env("AZURITE_ACCOUNTS", format!("{}:{}", Self::ACCOUNT, Self::KEY)).stdout(Stdio::null()).spawn();
        let server =
            Self { _process: Helper(process.unwrap()), endpoint: format!("http://127.0.0.1:{port}/{}", Self::ACCOUNT) };
        assert!(eventually(|| TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()));
        succeeds(&mut python("create_container.py", &[&server.endpoint, Self::ACCOUNT, Self::KEY]));
        server
    }

    pub(crate) fn sandbox(&self) -> Sandbox {
        let mut sandbox = Sandbox::new();
        let settings = [
            ("TRACELAKE_LAKE", "az://traces/lake"),
            ("AZURE_STORAGE_ENDPOINT", &self.endpoint),
            ("AZURE_ALLOW_HTTP", "true"),
            ("AZURE_STORAGE_ACCOUNT_NAME", Self::ACCOUNT),
            ("AZURE_STORAGE_ACCOUNT_KEY", Self::KEY),
        ];
        sandbox.environment.extend(settings.map(|(name, value)| (name, value.to_owned())));
        sandbox
    }
}

/// Killed when dropped.
pub(crate) struct Broker {
    folder: tempfile::TempDir,
    port: u16,
}

impl Broker {
    pub(crate) fn new() -> Self {
        let broker = Self { folder: tempfile::tempdir().unwrap(), port: free_ports() };
        broker.script("start");
        broker
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// `start`, or `stop`, which kills it.
    pub(crate) fn script(&self, action: &str) {
        succeeds(
            Command::new(repository().join("scripts/kafka"))
                .arg(action)
                .arg(self.folder.path())
                .arg(self.port.to_string()),
        );
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.script("stop");
    }
}
