//! Tells one receiver about the alerts in the lake, for as long as that takes.
//!
//! What a receiver has been told is noted in the lake after each message. A crash between the two repeats that one
//! message, with the same id.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracelake_analytics::Decision;
use tracelake_model::{Alert, Time};

use super::{Receiver, ReceiverKind, message};
use crate::outbound::{Outbound, POLL_INTERVAL, fingerprint};
use crate::shared::Shared;

/// A receiver that has been away for longer is not told of what resolved before then.
const MEMORY: Duration = Duration::from_secs(24 * 3600);
const ALERTMANAGER_RESEND: Duration = Duration::from_secs(60);
const ALERTMANAGER_RESOLVED_FOR: Duration = Duration::from_secs(5 * 60);

/// What one receiver has been told.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Told {
    /// Alerts that resolved before this are not its business.
    since: Time,
    firing: BTreeSet<i64>,
    resolved: BTreeSet<i64>,
}

impl Told {
    fn is_owed(&self, alert: &Alert, is_silenced_at: impl Fn(Time) -> bool, now: Time) -> bool {
        match alert.resolved_at {
            None => !self.firing.contains(&alert.id) && !is_silenced_at(now),
            Some(_) if self.firing.contains(&alert.id) => true,
            // It came and went while the receiver was away.
            Some(time) => time >= self.since && !self.resolved.contains(&alert.id) && !is_silenced_at(time),
        }
    }
}

struct Courier<'a> {
    shared: &'a Shared,
    receiver: &'a Receiver,
    outbound: Outbound,
    /// The alerts that Alertmanager was last sent, and when.
    last_sent: Option<(Vec<Alert>, Instant)>,
}

pub(super) async fn run(shared: &Shared, receiver: &Receiver) {
    let outbound = match Outbound::new() {
        Ok(outbound) => outbound,
        Err(error) => return tracing::error!(%error, "cannot make an HTTP client, so no alert is sent"),
    };
    let mut courier = Courier { shared, receiver, outbound, last_sent: None };
    loop {
        let round = if shared.runs_schedules() { courier.deliver().await } else { Ok(()) };
        if let Err(error) = &round {
            tracing::warn!(receiver = ?receiver.kind, error = format!("{error:#}"), "cannot deliver alerts; trying again");
        }
        tokio::time::sleep(courier.outbound.delay_after(&round)).await;
    }
}

impl Courier<'_> {
    async fn deliver(&mut self) -> Result<()> {
        let lake = &self.shared.service.lake;
        let (now, decisions) = (lake.now(), Decision::all(lake).await?);
        let is_silenced = |alert: &Alert, time| decisions.iter().any(|(_, decision)| decision.silences(alert, time));
        if self.receiver.kind == ReceiverKind::Alertmanager {
            let mut alerts = lake.read_alerts(now.minus(ALERTMANAGER_RESOLVED_FOR)).await?.alerts;
            alerts.retain(|alert| alert.resolved_at.is_some() || !is_silenced(alert, now));
            return self.update_alertmanager(alerts, now).await;
        }

        let name = format!("receivers/{}", fingerprint(&self.receiver.url));
        let stored = lake.read_note::<Told>(&name).await?;
        let is_new = stored.is_none();
        let mut told = stored.unwrap_or(Told { since: now, ..Told::default() });
        if is_new {
            lake.write_note(&name, &told).await?;
        }
        let alerts = lake.read_alerts(now.minus(MEMORY)).await?.alerts;
        for ids in [&mut told.firing, &mut told.resolved] {
            ids.retain(|id| alerts.iter().any(|alert| alert.id == *id));
        }
        for alert in &alerts {
            if !told.is_owed(alert, |time| is_silenced(alert, time), now) {
                continue;
            }
            let is_slack = self.receiver.kind == ReceiverKind::Slack;
            self.post(&self.receiver.url, &if is_slack { message::slack(alert) } else { message::webhook(alert) })
                .await?;
            told.firing.remove(&alert.id);
            if alert.resolved_at.is_some() { &mut told.resolved } else { &mut told.firing }.insert(alert.id);
            lake.write_note(&name, &told).await?;
            // Slack takes one message a second.
            tokio::time::sleep(if is_slack { POLL_INTERVAL } else { Duration::ZERO }).await;
        }
        Ok(())
    }

    /// Alertmanager is told the present state, whenever it changes and every minute, and works out the rest.
    async fn update_alertmanager(&mut self, alerts: Vec<Alert>, now: Time) -> Result<()> {
        if alerts.is_empty()
            || self
                .last_sent
                .as_ref()
                .is_some_and(|(sent, time)| *sent == alerts && time.elapsed() < ALERTMANAGER_RESEND)
        {
            return Ok(());
        }
        // An earlier episode has the same labels, and sending it again would resolve the present one.
        let is_latest = |alert: &&Alert| {
            !alerts
                .iter()
                .any(|other| other.id > alert.id && (&other.name, &other.labels) == (&alert.name, &alert.labels))
        };
        let body = alerts.iter().filter(is_latest).map(|alert| message::alertmanager(alert, now)).collect();
        let url =
            format!("{}/api/v2/alerts", self.receiver.url.trim_end_matches('/').trim_end_matches("/api/v2/alerts"));
        self.post(&url, &body).await?;
        self.last_sent = Some((alerts, Instant::now()));
        Ok(())
    }

    async fn post(&mut self, url: &str, body: &Value) -> Result<()> {
        self.outbound.post(url, self.receiver.token.as_ref(), body).await
    }
}
