//! Sends one schedule's stored results to one target, in order, for as long as that takes.
//!
//! The lake notes each message before it is sent and after. A server that takes over in between waits for the second
//! note, so only a crash at that moment repeats a message, with the same id.

use std::time::Duration;

use anyhow::{Result, anyhow};
use lettre::AsyncTransport;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracelake_model::{ScheduledResult, Time};

use super::message;
use super::settings::Target;
use crate::outbound::{Outbound, POLL_INTERVAL, fingerprint, slack_message};
use crate::shared::Shared;

const LONGEST_SEND: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sent {
    /// Results from before this are not the target's business, or have been sent.
    since: Time,
    last_due: Time,
    /// Some server may be sending until then.
    busy_until: Time,
}

struct Courier<'a> {
    shared: &'a Shared,
    schedule: &'a str,
    target: &'a Target,
    note: String,
    outbound: Outbound,
    /// The version of `results` that had nothing more to send.
    settled_at: Option<i64>,
}

pub(super) async fn run(shared: &Shared, schedule: &str, target: &Target, stop: &CancellationToken) {
    let outbound = match Outbound::new() {
        Ok(outbound) => outbound,
        Err(error) => return tracing::error!(%error, "cannot make an HTTP client, so no result is sent"),
    };
    let (kind, address) = match target {
        Target::Email(mail) => ("email", mail.to.email.to_string()),
        Target::Slack(url) => ("slack", url.clone()),
        Target::Webhook { url, .. } => ("webhook", url.clone()),
    };
    let note = format!("sent/{}", fingerprint(&format!("{schedule}\n{kind}\n{address}")));
    let mut courier = Courier { shared, schedule, target, note, outbound, settled_at: None };
    while !stop.is_cancelled() {
        let round = if shared.runs_schedules() { courier.deliver(stop).await } else { Ok(()) };
        if let Err(error) = &round {
            tracing::warn!(schedule, to = kind, error = format!("{error:#}"), "cannot send a result; trying again");
        }
        stop.run_until_cancelled(tokio::time::sleep(courier.outbound.delay_after(&round))).await;
    }
}

impl Courier<'_> {
    async fn deliver(&mut self, stop: &CancellationToken) -> Result<()> {
        let lake = &self.shared.service.lake;
        let version = Some(lake.results.snapshot().await?.version);
        if self.settled_at == version {
            return Ok(());
        }
        lake.create_note(&self.note, &Sent { since: self.shared.started_at, ..Sent::default() }).await?;
        let mut sent: Sent = lake.read_note(&self.note).await?.unwrap_or_default();
        let last_due = sent.last_due;
        for result in
            lake.read_results(self.schedule, sent.since).await?.iter().filter(|result| result.due_at > last_due)
        {
            if sent.busy_until > lake.now() || stop.is_cancelled() || !self.shared.runs_schedules() {
                return Ok(());
            }
            lake.write_note(&self.note, &Sent { busy_until: lake.now().plus(2 * LONGEST_SEND), ..sent }).await?;
            let outcome = tokio::time::timeout(LONGEST_SEND, self.send(result))
                .await
                .unwrap_or_else(|_| Err(anyhow!("it took too long")));
            if outcome.is_ok() {
                // The next server's clock may be a little behind.
                (sent.since, sent.last_due) =
                    (sent.since.max(result.ran_at.minus(Duration::from_secs(600))), result.due_at);
            }
            lake.write_note(&self.note, &sent).await?;
            outcome?;
            if matches!(self.target, Target::Slack(_)) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        self.settled_at = version;
        Ok(())
    }

    async fn send(&mut self, result: &ScheduledResult) -> Result<()> {
        let mail = match self.target {
            Target::Slack(url) => return self.outbound.post(url, None, &slack_message(&message::brief(result)?)).await,
            Target::Webhook { url, token } => {
                return self.outbound.post(url, token.as_ref(), &message::webhook(result)).await;
            }
            Target::Email(mail) => mail,
        };
        let id = fingerprint(&format!("{} {}", self.note, result.due_at));
        match mail.transport.send(message::email(result, mail, &id)?).await {
            // A code of 53x is about signing in, which the configuration can mend.
            Err(error) if error.is_permanent() && error.status().is_some_and(|code| u16::from(code) / 10 != 53) => {
                tracing::error!(schedule = self.schedule, to = %mail.to, %error, "the mail server refused a result, which is not sent again");
                Ok(())
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
