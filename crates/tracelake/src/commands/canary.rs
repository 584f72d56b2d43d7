use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::Instant;
use tracelake_analyses::canary::{self, CanaryReport, CanaryRequest, Verdict};
use tracelake_render::{meaning_of_success, sentence};
use tracelake_store::system_clock;

use super::Context;
use crate::Misuse;
use crate::output::{self, Format, counted, line, note};

const ROLL_BACK: u8 = 4;
const WAIT: u8 = 5;
const POLL_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Exits 0 to promote, 4 to roll back and 5 to wait. It may be asked as often as you like.

Examples:
  tracelake canary --baseline v42 --candidate v43
  tracelake canary --baseline v42 --candidate v43 --margin success_rate=0.03 --metric penalty:toxicity --wait 2h
  tracelake canary --column model --baseline gpt-5 --candidate gpt-5-mini")]
pub(crate) struct Args {
    /// The release that is trusted
    #[arg(long, required_unless_present = "name")]
    baseline: Option<String>,
    /// The release on trial
    #[arg(long, required_unless_present = "name")]
    candidate: Option<String>,
    /// Start from this [canary.NAME] of the configuration
    #[arg(long)]
    name: Option<String>,
    /// The column of `tasks` that names the arms [default: release]
    #[arg(long, value_name = "COL")]
    column: Option<String>,
    /// Only this agent's tasks
    #[arg(long)]
    agent: Option<String>,
    /// A verdict on one slice: only the tasks that have this value in a column, or in attributes.KEY
    #[arg(long = "where", value_name = "DIMENSION=VALUE")]
    conditions: Vec<String>,
    /// The column that traffic is routed by; a task without it is its own unit [default: session_id]
    #[arg(long, value_name = "COL")]
    unit: Option<String>,
    /// From TIME on, the candidate was to get SHARE of the units [default: worked out from the traffic]
    #[arg(long, value_name = "TIME=SHARE")]
    step: Vec<String>,
    /// The age at which a task is judged; one still running then has failed [default: twice the baseline's p99]
    #[arg(long, value_name = "DURATION")]
    horizon: Option<String>,
    /// success_rate, cost_per_task, cost_per_success, latency, reasoning_ratio or runaway_rate [default: all];
    /// or add a score of which more is better (score:NAME) or worse (penalty:NAME)
    #[arg(long)]
    metric: Vec<String>,
    /// The harm to tolerate: a difference for a rate (success_rate=0.03), a rise for an amount (latency=30%)
    #[arg(long, value_name = "METRIC=SIZE")]
    margin: Vec<String>,
    /// Say that an error is the only way for this agent to fail, so that tasks without labels can promote
    #[arg(long, value_name = "status")]
    outcomes: Option<String>,
    /// Never promote while the data is further behind than this [default: 2m]
    #[arg(long, value_name = "DURATION")]
    max_lag: Option<String>,
    /// Judge all of the candidate's tasks from this on [default: the start of its latest rollout]
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Judge the tasks that had started by this time
    #[arg(long, value_name = "WHEN", conflicts_with = "wait")]
    until: Option<String>,
    /// Keep asking until there is a verdict, for at most this long
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "1h", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
}

impl Args {
    fn request(&self, context: &Context) -> Result<CanaryRequest> {
        let unknown = |name| Misuse(format!("the configuration has no [canary.{name}]; add it, or check --config"));
        let configured =
            self.name.as_ref().map(|name| context.config.canary.get(name).cloned().ok_or_else(|| unknown(name)));
        let mut request = configured.transpose()?.unwrap_or_default();
        let flags = [
            ("baseline", self.baseline.as_slice()),
            ("candidate", self.candidate.as_slice()),
            ("column", self.column.as_slice()),
            ("agent", self.agent.as_slice()),
            ("unit", self.unit.as_slice()),
            ("horizon", self.horizon.as_slice()),
            ("max_lag", self.max_lag.as_slice()),
            ("since", self.since.as_slice()),
            ("until", self.until.as_slice()),
            ("outcomes", self.outcomes.as_slice()),
            ("where", &self.conditions),
            ("step", &self.step),
            ("metric", &self.metric),
            ("margin", &self.margin),
        ];
        for (name, values) in flags {
            values.iter().try_for_each(|value| request.set(name, value))?;
        }
        Ok(request)
    }
}

pub(super) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let mut settings = args.request(context)?.check(system_clock()())?;
    settings.is_for_a_controller = args.wait.is_some();
    let engine = context.engine().await?;
    let started = Instant::now();
    let mut last_note: Option<Instant> = None;
    let mut report = loop {
        let time_left = args.wait.map_or(Duration::ZERO, |deadline| deadline.saturating_sub(started.elapsed()));
        let report = canary::judge(&engine, &settings, time_left.is_zero(), sentence).await?;
        if time_left.is_zero() {
            break report;
        }
        if report.verdict != Verdict::Wait {
            // The first verdict stands, whatever has arrived by the time that it is explained.
            break CanaryReport { causes: canary::judge(&engine, &settings, true, sentence).await?.causes, ..report };
        }
        if last_note.is_none_or(|time| time.elapsed() >= 12 * POLL_INTERVAL) {
            note(&format!("Waiting. {}", report.reasons.join(" ")));
            last_note = Some(Instant::now());
        }
        tokio::time::sleep(POLL_INTERVAL.min(time_left)).await;
    };
    if args.wait.is_some() && report.verdict == Verdict::Wait {
        report.reasons.insert(0, "The deadline has passed, so the canary is inconclusive.".into());
    }
    if let Err(error) = canary::record(engine.lake(), &settings, &report, "cli").await {
        note(&format!("warning: the verdict was not recorded: {error}"));
    }
    // A closed pipe must not turn a rollback into exit status 0.
    if let Err(error) = show(&report, context.format) {
        note(&format!("warning: the result was not printed: {error}"));
    }
    Ok(match report.verdict {
        Verdict::Promote => ExitCode::SUCCESS,
        Verdict::Rollback => ROLL_BACK.into(),
        Verdict::Wait => WAIT.into(),
    })
}

fn show(report: &CanaryReport, format: Format) -> Result<()> {
    match format {
        Format::Json | Format::Jsonl => return Ok(line(&json!(report).to_string())?),
        Format::Csv => {
            let mut metrics = output::records(&report.metrics);
            metrics.columns.insert(0, "verdict".into());
            metrics.rows.iter_mut().for_each(|row| row.insert(0, json!(report.verdict)));
            return output::print(format, metrics).map(drop);
        }
        _ => {}
    }
    line(&format!("{}: {} against {}", report.verdict.as_str().to_uppercase(), report.candidate, report.baseline))?;
    report.reasons.iter().try_for_each(|reason| line(&format!("  {reason}")))?;
    if report.metrics.iter().any(|metric| metric.baseline.is_some()) {
        line("")?;
        output::print(format, output::records(&report.metrics))?;
        line(&format!(
            "\nlow to high is the interval for the candidate, and margin the worst that is tolerated. Dollars and milliseconds, capped.\n\
             {} of the baseline's and {} of the candidate's, judged at {} s old, in {}, as of {}.",
            counted(report.baseline_tasks, "task"),
            indicatif::HumanCount(report.candidate_tasks),
            report.horizon_seconds,
            counted(report.steps.len().max(1) as u64, "step"),
            report.as_of.floor(Duration::from_secs(1))
        ))?;
        if let Some(basis) = &report.basis {
            line(&format!("Success here is: {} (basis {basis}).", meaning_of_success(basis)))?;
        }
    }
    if let Some(time) = report.earlier_rollout_until {
        line(&format!(
            "An earlier rollout of {}, up to {}, is left out.",
            report.candidate,
            time.floor(Duration::from_secs(1))
        ))?;
    }
    let mut sections = vec![("Task types", &report.task_types)];
    if let Some(causes) = &report.causes {
        line("\nExplanation, without caps or weights for task types")?;
        super::explain::show(&causes.explanation)?;
        sections.extend([
            ("Failures by error type", &causes.error_types),
            ("Tools", &causes.tools),
            ("Spend curve: the share of tasks that succeeded within a budget", &causes.spend_curve),
            ("Recovery from tool errors", &causes.recovery),
        ]);
    }
    for (title, rows) in sections.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        line(&format!("\n{title}"))?;
        output::print(format, output::records(rows))?;
    }
    Ok(())
}
