use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tracelake_model::figures::SeriesOverride;
use tracelake_model::{Alert, AuditAction, Time};
use tracelake_notify::{AlertLedger, Decision, Silence};
use tracelake_store::{Duty, Lake};

use super::Context;
use crate::Misuse;
use crate::arguments::{moment, pair};
use crate::output::{self, note};

#[derive(clap::Args)]
#[command(after_help = "`serve` raises the alerts. Without a subcommand, those that are firing are listed.

Examples:
  tracelake alerts --since 7d
  tracelake alerts silence cost_spike --for 4h")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Also list those that have resolved since then
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Time>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Stop sending an alert for a while; it still fires and is recorded
    #[command(after_help = "Examples:
  tracelake alerts silence cost_spike --label agent=support --for 4h")]
    Silence {
        /// An alert's id, or a name such as cost_spike
        alert: String,
        /// With a name: only the alerts that have this label
        #[arg(long, value_parser = pair, value_name = "NAME=VALUE")]
        label: Vec<(String, String)>,
        /// How long the silence lasts
        #[arg(long = "for", default_value = "2h", value_parser = humantime::parse_duration)]
        duration: Duration,
    },
    /// Take drifted values for the new normal; the series learn again
    #[command(after_help = "Examples:
  tracelake alerts accept --agent support")]
    Accept {
        /// A drift alert's id: all its series, from their onsets. Without one, the series that match, from now
        #[arg(conflicts_with_all = ["agent", "task_type", "slice", "metric"])]
        alert: Option<i64>,
        #[command(flatten)]
        series: Series,
    },
    /// Compare drift with a fixed period from now on
    #[command(after_help = "Examples:
  tracelake alerts pin --since 2026-11-02 --until 2026-11-09 --agent support")]
    Pin {
        /// The start of the period
        #[arg(long, value_parser = moment, value_name = "WHEN")]
        since: Time,
        /// Its end
        #[arg(long, value_parser = moment, value_name = "WHEN")]
        until: Time,
        #[command(flatten)]
        series: Series,
    },
    /// List the silences, new normals and pins
    #[command(after_help = "Examples:
  tracelake alerts decisions")]
    Decisions,
    /// Take back one of those
    #[command(after_help = "Examples:
  tracelake alerts undo 1")]
    Undo {
        /// Its number in `tracelake alerts decisions`
        decision: i64,
    },
}

/// What is left out matches every series.
#[derive(clap::Args)]
struct Series {
    /// Only the series of this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only those of this task type
    #[arg(long)]
    task_type: Option<String>,
    /// Only those of this value of a dimension in drift.by
    #[arg(long, value_name = "DIMENSION=VALUE", conflicts_with = "task_type")]
    slice: Option<String>,
    /// Only those of this metric, as `tracelake drift` names it
    #[arg(long)]
    metric: Option<String>,
}

impl Series {
    fn normal_from(self, normal_from: Time, pinned_until: Option<Time>) -> Decision {
        Decision::Override(SeriesOverride {
            agent: self.agent,
            task_type: self.task_type,
            slice: self.slice,
            metric: self.metric,
            normal_from,
            pinned_until,
        })
    }
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let lake = context.open_lake().await?;
    let now = lake.now();
    let decision = match args.action {
        None => return list(context, &lake, args.since).await,
        Some(Action::Decisions) => return list_decisions(context, &lake).await,
        Some(Action::Undo { decision }) => {
            if !Decision::undo(&lake, decision).await? {
                let mistake = format!("there is no decision {decision}; list them with `tracelake alerts decisions`");
                return Err(Misuse(mistake).into());
            }
            context.audit(&lake, AuditAction::Decision, &format!("took back {decision}")).await?;
            note(&format!("Took back decision {decision}."));
            return Ok(());
        }
        Some(Action::Silence { alert, label, duration }) => match alert.parse() {
            Ok(id) => Decision::silencing(&find(&lake, id).await?, now, now.plus(duration)),
            Err(_) => {
                let labels = label.into_iter().collect();
                Decision::Silence(Silence {
                    name: alert,
                    labels,
                    is_exact: false,
                    from: now,
                    until: now.plus(duration),
                })
            }
        },
        Some(Action::Accept { alert: None, series }) => series.normal_from(now, None),
        Some(Action::Accept { alert: Some(id), .. }) => return accept(context, &lake, id).await,
        Some(Action::Pin { since, until, .. }) if since >= until || until > now => {
            return Err(Misuse("a pinned period must be in the past, with --since before --until".into()).into());
        }
        Some(Action::Pin { since, until, series }) => series.normal_from(since, Some(until)),
    };
    save(context, &lake, decision).await
}

async fn accept(context: &Context, lake: &Lake, id: i64) -> Result<()> {
    let not_drift = || Misuse(format!("alert {id} is no drift alert; silence it, or change its rule"));
    for decision in Decision::accepting(&find(lake, id).await?).ok_or_else(not_drift)? {
        save(context, lake, decision).await?;
    }
    Ok(())
}

async fn save(context: &Context, lake: &Lake, decision: Decision) -> Result<()> {
    let id = decision.save(lake).await?;
    context.audit(lake, AuditAction::Decision, &format!("{id}: {}", json!(decision))).await?;
    note(&format!("Saved as decision {id}; `tracelake alerts undo {id}` takes it back."));
    Ok(())
}

async fn find(lake: &Lake, id: i64) -> Result<Alert> {
    let alert = AlertLedger::find(lake, id).await?;
    Ok(alert.ok_or_else(|| Misuse(format!("there is no alert {id}; list them with `tracelake alerts`")))?)
}

fn shown(time: Option<Time>) -> Value {
    json!(time.map(|time| time.floor(Duration::from_secs(1)).to_string()))
}

async fn list(context: &Context, lake: &Lake, since: Option<Time>) -> Result<()> {
    let alerts = AlertLedger::read(lake, since.unwrap_or(Time(i64::MAX))).await?.alerts;
    let decisions = Decision::all(lake).await?;
    let describe = |alert: &Alert| {
        json!({
            "id": alert.id,
            "name": alert.name,
            "state": alert.state,
            "silenced": decisions.iter().any(|(_, decision)| decision.silences(alert, alert.resolved_at.unwrap_or(lake.now()))),
            "fired_at": shown(Some(alert.fired_at)),
            "resolved_at": shown(alert.resolved_at),
            "labels": alert.parsed_labels(),
            "summary": alert.summary,
        })
    };
    if output::print(context.format, output::records(alerts.iter().map(describe)))? == 0 {
        let is_attended = Duty::Refresh.is_taken(lake).await?;
        note(if is_attended {
            "No alert is firing."
        } else {
            "No alert is firing, but nothing is checking: alerts need `tracelake serve`."
        });
    }
    Ok(())
}

async fn list_decisions(context: &Context, lake: &Lake) -> Result<()> {
    let describe = |(id, decision): (i64, Decision)| match decision {
        Decision::Silence(Silence { name, mut labels, from, until, .. }) => {
            labels.insert("name".into(), name);
            json!({ "id": id, "kind": "silence", "matches": labels, "from": shown(Some(from)), "until": shown(Some(until)) })
        }
        Decision::Override(SeriesOverride { agent, task_type, slice, metric, normal_from, pinned_until }) => json!({
            "id": id,
            "kind": if pinned_until.is_some() { "pin" } else { "new normal" },
            "matches": { "agent": agent, "task_type": task_type, "slice": slice, "metric": metric },
            "from": shown(Some(normal_from)),
            "until": shown(pinned_until),
        }),
    };
    if output::print(context.format, output::records(Decision::all(lake).await?.into_iter().map(describe)))? == 0 {
        note("There are none. Make one with `tracelake alerts silence`, `accept` or `pin`.");
    }
    Ok(())
}
