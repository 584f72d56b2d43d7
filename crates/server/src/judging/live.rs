//! Keeps the judges up with new tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracelake_analyses::judging::Reach;
use tracelake_query::{Engine, Result};
use tracelake_store::DutyFlag;

use super::progress::Halt;
use super::runner::JudgeRunner;
use super::settings::Judge;

const INTERVAL: Duration = Duration::from_secs(1);
/// Tasks that were received earlier are left to `tracelake judge`.
const LOOK_BACK: Duration = Duration::from_secs(48 * 3600);
const WAIT_WHEN_CAPPED: Duration = Duration::from_secs(60);
/// A judge that has stopped tries one request after this long, in case the fault was mended at the server.
const WAIT_WHEN_STOPPED: Duration = Duration::from_secs(1800);
const WAIT_AFTER_AN_ERROR: Duration = Duration::from_secs(10);
/// With the waits between them, this many take about five minutes.
const FAILURES_WORTH_AN_ALERT: u32 = 10;

#[derive(Clone)]
pub(crate) enum Standing {
    /// It has yet to have a round in this process.
    Unknown,
    Working,
    Stopped(String),
}

/// How each judge stands, by its title.
#[derive(Clone)]
pub(crate) struct Troubles(Arc<Mutex<BTreeMap<String, Standing>>>);

impl Troubles {
    pub(crate) fn of(judges: &[Judge]) -> Self {
        Self(Arc::new(Mutex::new(judges.iter().map(|judge| (judge.title(), Standing::Unknown)).collect())))
    }

    pub(crate) fn now(&self) -> BTreeMap<String, Standing> {
        self.0.lock().clone()
    }
}

struct Follower {
    runner: JudgeRunner,
    /// The version of `tasks` up to which nothing is due.
    cursor: Option<i64>,
    resume_at: Instant,
}

pub(crate) async fn keep_judging(
    engine: Engine,
    judges: Vec<Judge>,
    troubles: Troubles,
    has_duty: DutyFlag,
    stop: CancellationToken,
) {
    let follow = |judge| Follower { runner: JudgeRunner::new(&engine, judge), cursor: None, resume_at: Instant::now() };
    let mut followers: Vec<Follower> = judges.into_iter().map(follow).collect();
    while stop.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
        for follower in &mut followers {
            if !has_duty.is_set() || Instant::now() < follower.resume_at || stop.is_cancelled() {
                continue;
            }
            let judge = follower.runner.judge.title();
            let halt = follower.round(&stop).await.unwrap_or_else(|error| {
                follower.runner.failures_in_a_row += 1;
                Halt::Paused(WAIT_AFTER_AN_ERROR, error.to_string())
            });
            let (wait, trouble) = match halt {
                Halt::Done | Halt::More | Halt::Elsewhere => (Duration::ZERO, None),
                Halt::Capped => (WAIT_WHEN_CAPPED, None),
                Halt::Paused(wait, why) => {
                    tracing::warn!(judge, why, ?wait, "a judge waits before it tries again");
                    (wait, (follower.runner.failures_in_a_row >= FAILURES_WORTH_AN_ALERT).then_some(why))
                }
                Halt::Stopped(why) => {
                    tracing::error!(judge, why, "a judge has stopped");
                    (WAIT_WHEN_STOPPED, Some(why))
                }
            };
            follower.resume_at = Instant::now() + wait;
            troubles.0.lock().insert(judge, trouble.map_or(Standing::Working, Standing::Stopped));
        }
    }
}

impl Follower {
    async fn round(&mut self, stop: &CancellationToken) -> Result<Halt> {
        let lake = self.runner.engine.lake();
        let tasks = lake.at_leisure().tasks.snapshot().await?;
        let new_files = tasks.files().iter().filter(|file| file.is_after(self.cursor) && !file.holds_running);
        // A file with a task that has no time sorts first, and then nothing is ruled out by time.
        let Some(from) = new_files.map(|file| file.oldest()).min() else { return Ok(Halt::Done) };
        let halt = self.runner.round(Reach::Live { from, arrived: lake.now().minus(LOOK_BACK) }, stop).await?;
        if halt == Halt::Done {
            self.cursor = Some(tasks.version);
            self.runner.strikes.clear();
        }
        Ok(halt)
    }
}
