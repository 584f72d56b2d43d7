//! Alerts from the lake to a receiver on loopback, driven by a clock that the test moves.
#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU16, Ordering};

use object_store::memory::InMemory;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tracelake_model::{Alert, AlertState, Time};
use tracelake_notify::{AlertCourier, AlertLedger, Decision, Receiver, ReceiverKind, Silence};
use tracelake_store::{Commit, Lake};

const SECOND: i64 = 1_000_000;

struct Scene {
    lake: Lake,
    clock: Arc<AtomicI64>,
    receiver: Receiver,
    /// What the receiver answers.
    status: Arc<AtomicU16>,
    bodies: mpsc::UnboundedReceiver<Value>,
}

impl Scene {
    async fn new(kind: ReceiverKind) -> Self {
        let clock = Arc::new(AtomicI64::new(1_000_000 * SECOND));
        let hands = clock.clone();
        let now = Arc::new(move || Time(hands.load(Ordering::SeqCst)));
        let url = "memory:///lake".parse().unwrap();
        let lake = Lake::open_or_create_in(Arc::new(InMemory::new()), &url, now).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Receiver {
            kind,
            url: format!("http://{}", listener.local_addr().unwrap()),
            token: None,
            severities: Vec::new(),
            names: Vec::new(),
            labels: Default::default(),
        };
        let status = Arc::new(AtomicU16::new(200));
        let (sender, bodies) = mpsc::unbounded_channel();
        tokio::spawn(answer(listener, status.clone(), sender));
        Self { lake, clock, receiver, status, bodies }
    }

    fn courier(&self) -> AlertCourier {
        AlertCourier::new(&self.lake, self.receiver.clone(), Default::default()).unwrap()
    }

    fn wait(&self, seconds: i64) {
        self.clock.fetch_add(seconds * SECOND, Ordering::SeqCst);
    }

    async fn write(&self, alert: Alert) {
        let ledger = AlertLedger::firing(&self.lake).await.unwrap();
        assert_eq!(ledger.write(vec![alert]).await.unwrap(), Commit::Landed);
    }

    fn received(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.bodies.try_recv().ok()).collect()
    }
}

async fn answer(listener: TcpListener, status: Arc<AtomicU16>, bodies: mpsc::UnboundedSender<Value>) {
    loop {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut body = Vec::new();
        let mut line = String::new();
        while line != "\r\n" {
            line.clear();
            stream.read_line(&mut line).await.unwrap();
            if let Some(length) = line.to_lowercase().strip_prefix("content-length:") {
                body.resize(length.trim().parse().unwrap(), 0);
            }
        }
        stream.read_exact(&mut body).await.unwrap();
        bodies.send(serde_json::from_slice(&body).unwrap()).unwrap();
        let head = format!("HTTP/1.1 {} \r\nconnection: close\r\n\r\n", status.load(Ordering::SeqCst));
        stream.write_all(head.as_bytes()).await.unwrap();
    }
}

fn firing() -> Alert {
    Alert { id: 1, name: "rule".into(), labels: "{}".into(), state: AlertState::Firing, ..Alert::default() }
}

#[tokio::test]
async fn a_message_is_repeated_until_it_is_taken_and_never_after_a_restart() {
    let mut scene = Scene::new(ReceiverKind::Webhook).await;
    scene.write(firing()).await;
    scene.status.store(503, Ordering::SeqCst);
    assert!(scene.courier().deliver().await.is_err());
    scene.status.store(200, Ordering::SeqCst);
    for _ in 0..2 {
        scene.courier().deliver().await.unwrap();
    }
    scene.write(Alert { state: AlertState::Resolved, resolved_at: Some(scene.lake.now()), ..firing() }).await;
    for _ in 0..2 {
        scene.courier().deliver().await.unwrap();
    }
    let states: Vec<_> = scene.received().iter().map(|body| body["state"].clone()).collect();
    assert_eq!(states, ["firing", "firing", "resolved"]);
}

#[tokio::test]
async fn a_silenced_alert_is_sent_once_its_silence_ends() {
    let mut scene = Scene::new(ReceiverKind::Webhook).await;
    let from = scene.lake.now();
    let silence = Silence {
        name: "rule".into(),
        labels: Default::default(),
        is_exact: false,
        from,
        until: Time(from.0 + 10 * SECOND),
    };
    Decision::Silence(silence).save(&scene.lake).await.unwrap();
    scene.write(firing()).await;
    for (seconds, messages) in [(9, 0), (1, 1)] {
        scene.wait(seconds);
        scene.courier().deliver().await.unwrap();
        assert_eq!(scene.received().len(), messages);
    }
}

#[tokio::test]
async fn alertmanager_hears_of_a_firing_alert_again_every_minute() {
    let mut scene = Scene::new(ReceiverKind::Alertmanager).await;
    let mut courier = scene.courier();
    scene.write(firing()).await;
    for (seconds, messages) in [(0, 1), (59, 0), (1, 1)] {
        scene.wait(seconds);
        courier.deliver().await.unwrap();
        assert_eq!(scene.received().len(), messages);
    }
}

#[tokio::test]
async fn of_two_processes_that_find_the_same_alert_only_one_raises_it() {
    let scene = Scene::new(ReceiverKind::Webhook).await;
    let late = AlertLedger::firing(&scene.lake).await.unwrap();
    scene.write(firing()).await;
    assert_eq!(late.write(vec![firing()]).await.unwrap(), Commit::Lost);
    assert_eq!(AlertLedger::firing(&scene.lake).await.unwrap().alerts, [firing()]);
}
