//! The demo's last part: a server, with traffic arriving and a canary going wrong.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpListener;
use tracelake_decode::Mapping;
use tracelake_ingest::{KafkaSettings, TopicReader};
use tracelake_server::Role;
use tracelake_store::Lake;
use tracelake_traffic::{Canary, Delivery, Effect, Record, Regression, Scenario, Timeline};

use super::generate::{Wire, send, topic_writer};
use super::{Context, serve};
use crate::output::line;

const DURATION: Duration = Duration::from_secs(3600);
const TASKS: u64 = 15_000;
const CANDIDATE: &str = "v44";

pub(super) async fn run(context: &Context, location: &str, lake: Lake, kafka: KafkaSettings, seed: u64) -> Result<()> {
    let stop = serve::stop_on_signal()?;
    let start = lake.now();
    let reader =
        TopicReader::new(&lake, kafka.clone(), &context.ingest_settings(&lake).await?, |_| Mapping::default()).await?;
    let mut service = serve::service(context, &Role::ALL, location, lake, Some(reader)).await?;
    let canary = json!({ "baseline": Scenario::BASELINE_RELEASE, "candidate": CANDIDATE, "horizon": "1m" });
    service.canaries.insert("demo".into(), serde_json::from_value(canary)?);
    if service.budgets.is_empty() {
        let budgets = json!([{ "name": "each-task", "per": "task", "usd": 3 }, { "name": "daily", "per": "agent", "usd": 400, "window": "24h" }]);
        service.budgets = serde_json::from_value(budgets)?;
    }
    // The live traffic is far denser than the history.
    service.alerts.disable = vec!["cost_spike".into()];

    let http = match TcpListener::bind(crate::config::USUAL_ADDRESS).await {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind("127.0.0.1:0").await?,
    };
    let address = http.local_addr()?;
    let listeners = serve::listeners(http, None, None).await?;
    let harm = |effect| Regression { start, release: Some(Scenario::CANARY_RELEASE), task_type: None, effect };
    let scenario = Scenario {
        with_text: true,
        has_erring_judge: true,
        canary: Some(Canary { start, share: 0.3 }),
        regressions: vec![harm(Effect::Errors(0.25)), harm(Effect::Cost(1.3))],
        ..Scenario::steady(seed.wrapping_add(1), start, DURATION, TASKS)
    };
    let topic = topic_writer(&kafka)?;
    std::thread::spawn(move || {
        send(Timeline::new(&scenario, |_| {}).map(as_next_release), Wire::OtlpProto, true, |message| {
            Ok(topic.send(message)?)
        })
    });
    line(&format!(
        "\nv43 has been withdrawn, and {CANDIDATE} now takes 30% of live traffic. A quarter of its tasks end in an error.
Within a few minutes its verdict turns from wait to rollback. Ctrl-C stops the demo.\n
  http://{address}/#/canary?name=demo\n
The dashboard is at http://{address}"
    ))?;
    tracelake_server::run(service, listeners, stop).await
}

fn as_next_release(mut delivery: Delivery) -> Delivery {
    if let Record::Span(span) = &mut delivery.record
        && span.release.as_deref() == Some(Scenario::CANARY_RELEASE)
    {
        span.release = Some(CANDIDATE.into());
    }
    delivery
}
