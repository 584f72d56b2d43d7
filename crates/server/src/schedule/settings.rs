//! The `[[schedule]]` entries of the configuration.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono_tz::Tz;
use croner::Cron;
use serde::Deserialize;
use tracelake_model::Time;
use tracelake_notify::{SmtpSettings, Target, is_http};
use tracelake_query::{Job, JobRequest};

use super::work::{Covered, Work};

/// After a long time down, older runs than these are skipped.
const MOST_MADE_UP: usize = 100;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduleSettings {
    name: String,
    cron: String,
    timezone: Option<Tz>,
    report: Option<Covered>,
    job: Option<String>,
    period: Option<Covered>,
    #[serde(default)]
    by: Vec<String>,
    #[serde(default)]
    params: BTreeMap<String, String>,
    #[serde(default, with = "humantime_serde")]
    since: Option<Duration>,
    #[serde(default)]
    email: Vec<String>,
    pub slack: Option<String>,
    pub webhook: Option<String>,
    pub webhook_token: Option<String>,
}

pub struct Schedule {
    pub(crate) name: String,
    cron: Cron,
    pub(super) zone: Tz,
    pub(crate) work: Work,
    pub(crate) targets: Vec<Target>,
}

impl Schedule {
    pub fn all(settings: &[ScheduleSettings], smtp: Option<&SmtpSettings>, jobs: Option<&Path>) -> Result<Vec<Self>> {
        let check = |(index, own): (usize, &ScheduleSettings)| {
            let is_taken = own.name.is_empty() || settings[..index].iter().any(|earlier| earlier.name == own.name);
            let schedule =
                if is_taken { Err(anyhow!("it needs a name of its own")) } else { Self::new(own, smtp, jobs) };
            schedule.map_err(|error| anyhow!("the schedule `{}`: {error:#}", own.name))
        };
        settings.iter().enumerate().map(check).collect()
    }

    fn new(settings: &ScheduleSettings, smtp: Option<&SmtpSettings>, jobs: Option<&Path>) -> Result<Self> {
        let cron: Cron = settings
            .cron
            .parse()
            .map_err(|error| anyhow!("`{}` is not a cron line such as \"0 8 * * MON\": {error}", settings.cron))?;
        ensure!(cron.find_next_occurrence(&Time(0).to_utc(), false).is_ok(), "`{}` never comes", settings.cron);
        let work = match (settings.report, &settings.job) {
            (Some(covered), None) => {
                ensure!(
                    settings.params.is_empty() && settings.since.is_none() && settings.period.is_none(),
                    "`params`, `since` and `period` are for jobs"
                );
                Work::Report { covered, by: settings.by.clone() }
            }
            (None, Some(name)) => {
                ensure!(
                    settings.since.is_none() || settings.period.is_none(),
                    "it takes either `since` or `period`, not both"
                );
                let request = JobRequest {
                    by: settings.by.clone(),
                    parameters: settings.params.clone(),
                    ..JobRequest::default()
                };
                Work::Job { job: Job::find(name, jobs)?, request, covered: settings.period, lookback: settings.since }
            }
            _ => bail!("it needs either `report` (day, week, month or month_to_date) or `job`"),
        };
        ensure!(
            settings.slack.iter().chain(&settings.webhook).all(|url| is_http(url)),
            "`slack` and `webhook` must start with http:// or https://"
        );
        let mut targets = Vec::new();
        for address in &settings.email {
            let smtp = smtp.context("email needs an [smtp] section with `url` and `from`")?;
            targets.push(Target::Email(Box::new(smtp.mail_to(address)?)));
        }
        targets.extend(settings.slack.clone().map(Target::Slack));
        targets
            .extend(settings.webhook.clone().map(|url| Target::Webhook { url, token: settings.webhook_token.clone() }));
        Ok(Self { name: settings.name.clone(), cron, zone: settings.timezone.unwrap_or(Tz::UTC), work, targets })
    }

    /// The runs that fall after `position` and up to `now`, oldest first, and whether there were more before them.
    pub(super) fn due(&self, position: Time, now: Time) -> (Vec<Time>, bool) {
        let just_after =
            now.floor(Duration::from_secs(1)).plus(Duration::from_secs(1)).to_utc().with_timezone(&self.zone);
        let past = self.cron.iter_before(just_after).map(Time::from).take_while(|due| *due > position);
        let mut due: Vec<Time> = past.take(MOST_MADE_UP + 1).collect();
        let has_skipped = due.len() > MOST_MADE_UP;
        due.truncate(MOST_MADE_UP);
        due.reverse();
        (due, has_skipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(cron: &str, position: &str, now: &str) -> (Vec<String>, bool) {
        let settings = serde_json::json!({ "name": "s", "cron": cron, "timezone": "Europe/Berlin", "report": "day" });
        let schedule = Schedule::new(&serde_json::from_value(settings).unwrap(), None, None).unwrap();
        let time = |text: &str| Time::from(chrono::DateTime::parse_from_rfc3339(text).unwrap());
        let (due, has_skipped) = schedule.due(time(position), time(now));
        (due.iter().map(Time::to_string).collect(), has_skipped)
    }

    #[test]
    fn missed_runs_are_due_at_their_local_time_across_a_clock_change() {
        let mondays = due("0 8 * * MON", "2026-10-12T06:00:00Z", "2026-10-26T07:00:00.5Z").0;
        assert_eq!(mondays, ["2026-10-19T06:00:00Z", "2026-10-26T07:00:00Z"]);
        assert!(due("0 8 * * MON", "2026-10-19T06:00:00Z", "2026-10-26T06:59:59.9Z").0.is_empty());
    }

    #[test]
    fn an_hour_that_repeats_or_is_skipped_has_one_run() {
        assert_eq!(due("30 2 * * *", "2026-10-24T12:00:00Z", "2026-10-25T12:00:00Z").0, ["2026-10-25T00:30:00Z"]);
        assert_eq!(due("30 2 * * *", "2026-03-28T12:00:00Z", "2026-03-29T12:00:00Z").0, ["2026-03-29T01:00:00Z"]);
    }

    #[test]
    fn only_the_latest_of_very_many_missed_runs_are_made_up() {
        let (due, has_skipped) = due("* * * * *", "2026-01-01T00:00:00Z", "2026-11-02T12:00:00Z");
        assert_eq!((due.len(), due[0].as_str(), has_skipped), (100, "2026-11-02T10:21:00Z", true));
    }
}
