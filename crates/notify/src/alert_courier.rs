//! Tells one receiver about the alerts in the lake, for as long as that takes.
//!
//! What a receiver has been told is noted in the lake after each message. A crash between the two repeats that one
//! message, with the same id.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracelake_model::{Alert, Time};
use tracelake_render::{Links, alert as message};
use tracelake_store::{Cadence, DutyFlag, Lake};

use crate::decisions::Decision;
use crate::journal::AlertLedger;
use crate::outbound::{Outbound, POLL_INTERVAL, fingerprint};
use crate::receiver::{Receiver, ReceiverKind};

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

pub struct AlertCourier {
    lake: Lake,
    receiver: Receiver,
    links: Links,
    outbound: Outbound,
    /// The alerts that Alertmanager was last sent, and when they are due to be sent again.
    last_sent: Option<(Vec<Alert>, Cadence)>,
}

impl AlertCourier {
    pub fn new(lake: &Lake, receiver: Receiver, links: Links) -> Result<Self> {
        Ok(Self { lake: lake.clone(), receiver, links, outbound: Outbound::new()?, last_sent: None })
    }

    /// Delivers whenever this process has the duty, until it is dropped.
    pub async fn run(mut self, has_duty: DutyFlag) {
        loop {
            let round = if has_duty.is_set() { self.deliver().await } else { Ok(()) };
            if let Err(error) = &round {
                let error = format!("{error:#}");
                tracing::warn!(receiver = ?self.receiver.kind, error, "cannot deliver alerts; trying again");
            }
            tokio::time::sleep(self.outbound.delay_after(&round)).await;
        }
    }

    /// Sends what the receiver is owed now.
    pub async fn deliver(&mut self) -> Result<()> {
        let lake = &self.lake.clone();
        let now = lake.now();
        let decisions = Decision::all(lake).await?;
        let is_silenced = |alert: &Alert, time| decisions.iter().any(|(_, decision)| decision.silences(alert, time));
        if self.receiver.kind == ReceiverKind::Alertmanager {
            let mut alerts = AlertLedger::read(lake, now.minus(ALERTMANAGER_RESOLVED_FOR)).await?.alerts;
            alerts.retain(|alert| {
                self.receiver.takes(alert) && (alert.resolved_at.is_some() || !is_silenced(alert, now))
            });
            return self.update_alertmanager(alerts, now).await;
        }

        let name = format!("receivers/{}", fingerprint(&self.receiver.identity()));
        let stored = lake.notes.read::<Told>(&name).await?;
        let is_new = stored.is_none();
        let mut told = stored.unwrap_or(Told { since: now, ..Told::default() });
        if is_new {
            lake.notes.write(&name, &told).await?;
        }
        let alerts = AlertLedger::read(lake, now.minus(MEMORY)).await?.alerts;
        for ids in [&mut told.firing, &mut told.resolved] {
            ids.retain(|id| alerts.iter().any(|alert| alert.id == *id));
        }
        for alert in &alerts {
            if !self.receiver.takes(alert) || !told.is_owed(alert, |time| is_silenced(alert, time), now) {
                continue;
            }
            let is_slack = self.receiver.kind == ReceiverKind::Slack;
            let body = if is_slack { message::slack(alert, &self.links) } else { message::webhook(alert, &self.links) };
            self.post(&self.receiver.url.clone(), &body).await?;
            told.firing.remove(&alert.id);
            if alert.resolved_at.is_some() {
                told.resolved.insert(alert.id);
            } else {
                told.firing.insert(alert.id);
            }
            lake.notes.write(&name, &told).await?;
            if is_slack {
                // Slack takes one message a second.
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        Ok(())
    }

    /// Alertmanager is told the present state, whenever it changes and every minute, and works out the rest.
    async fn update_alertmanager(&mut self, alerts: Vec<Alert>, now: Time) -> Result<()> {
        if alerts.is_empty()
            || self.last_sent.as_ref().is_some_and(|(sent, resend)| *sent == alerts && !resend.is_due(now))
        {
            return Ok(());
        }
        // An earlier episode has the same labels, and sending it again would resolve the present one.
        let is_latest = |alert: &&Alert| {
            !alerts
                .iter()
                .any(|other| other.id > alert.id && (&other.name, &other.labels) == (&alert.name, &alert.labels))
        };
        let body =
            alerts.iter().filter(is_latest).map(|alert| message::alertmanager(alert, now, &self.links)).collect();
        let url =
            format!("{}/api/v2/alerts", self.receiver.url.trim_end_matches('/').trim_end_matches("/api/v2/alerts"));
        self.post(&url, &body).await?;
        self.last_sent = Some((alerts, Cadence::after(now, ALERTMANAGER_RESEND)));
        Ok(())
    }

    async fn post(&mut self, url: &str, body: &Value) -> Result<()> {
        self.outbound.post(url, self.receiver.token.as_ref(), body).await
    }
}
