//! Sends one schedule's stored results to one target, in order, for as long as that takes.
//!
//! The lake notes each message before it is sent and after. A server that takes over in between waits for the second
//! note, so only a crash at that moment repeats a message, with the same id.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracelake_model::{ScheduledResult, Time};
use tracelake_render::{Links, result as message};
use tracelake_store::{DutyFlag, Lake};

use crate::journal::ScheduleLog;
use crate::outbound::{Outbound, POLL_INTERVAL, fingerprint};
use crate::receiver::Target;

const LONGEST_SEND: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sent {
    /// Results from before this are not the target's business, or have been sent.
    since: Time,
    last_due: Time,
    /// Some server may be sending until then.
    busy_until: Time,
}

pub struct ResultCourier {
    lake: Lake,
    schedule: String,
    target: Target,
    links: Links,
    kind: &'static str,
    note: String,
    /// A target that is new to the lake is sent the runs from this time on.
    started_at: Time,
    outbound: Outbound,
    /// The version of `results` that had nothing more to send.
    settled_at: Option<i64>,
}

impl ResultCourier {
    pub fn new(lake: &Lake, schedule: &str, target: Target, links: Links, started_at: Time) -> Result<Self> {
        let (kind, address) = match &target {
            Target::Email(mail) => ("email", mail.to.email.to_string()),
            Target::Slack(url) => ("slack", url.clone()),
            Target::Webhook { url, .. } => ("webhook", url.clone()),
        };
        Ok(Self {
            lake: lake.clone(),
            schedule: schedule.into(),
            target,
            links,
            kind,
            note: format!("sent/{}", fingerprint(&format!("{schedule}\n{kind}\n{address}"))),
            started_at,
            outbound: Outbound::new()?,
            settled_at: None,
        })
    }

    /// Delivers whenever this process has the duty. Once stopped, it still finishes the message that it is sending, so
    /// that a restart does not send it again.
    pub async fn run(mut self, has_duty: DutyFlag, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let round = if has_duty.is_set() { self.deliver(&has_duty, &stop).await } else { Ok(()) };
            if let Err(error) = &round {
                let error = format!("{error:#}");
                tracing::warn!(schedule = self.schedule, to = self.kind, error, "cannot send a result; trying again");
            }
            stop.run_until_cancelled(tokio::time::sleep(self.outbound.delay_after(&round))).await;
        }
    }

    async fn deliver(&mut self, has_duty: &DutyFlag, stop: &CancellationToken) -> Result<()> {
        let lake = &self.lake.exactly();
        let version = Some(self.lake.results.snapshot().await?.version);
        if self.settled_at == version {
            return Ok(());
        }
        lake.notes.create(&self.note, &Sent { since: self.started_at, ..Sent::default() }).await?;
        let mut sent: Sent = lake.notes.read(&self.note).await?.unwrap_or_default();
        let last_due = sent.last_due;
        for result in ScheduleLog::new(lake, &self.schedule)
            .read(sent.since)
            .await?
            .iter()
            .filter(|result| result.due_at > last_due)
        {
            if sent.busy_until > lake.now() || stop.is_cancelled() || !has_duty.is_set() {
                return Ok(());
            }
            lake.notes.write(&self.note, &Sent { busy_until: lake.now().plus(2 * LONGEST_SEND), ..sent }).await?;
            let outcome = tokio::time::timeout(LONGEST_SEND, self.send(result))
                .await
                .unwrap_or_else(|_| Err(anyhow!("it took too long")));
            if outcome.is_ok() {
                // The next server's clock may be a little behind.
                sent.since = sent.since.max(result.ran_at.minus(Duration::from_secs(600)));
                sent.last_due = result.due_at;
            }
            lake.notes.write(&self.note, &sent).await?;
            outcome?;
            if matches!(self.target, Target::Slack(_)) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        self.settled_at = version;
        Ok(())
    }

    async fn send(&mut self, result: &ScheduledResult) -> Result<()> {
        match &self.target {
            Target::Slack(url) => self.outbound.post(url, None, &message::slack(result, &self.links)?).await,
            Target::Webhook { url, token } => {
                self.outbound.post(url, token.as_ref(), &message::webhook(result, &self.links)).await
            }
            Target::Email(mail) => {
                let id = fingerprint(&format!("{} {}", self.note, result.due_at));
                mail.send(message::email(result, &self.links)?, &id, &self.schedule).await
            }
        }
    }
}
