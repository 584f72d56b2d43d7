//! Reports and jobs on cron schedules: `runner` stores each run's result in the lake once, and `delivery` sends on what
//! the lake holds. The lease holder does both.

mod delivery;
mod message;
mod runner;
mod settings;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use self::runner::check;
pub use self::settings::{Schedule, ScheduleSettings, SmtpSettings};
use crate::shared::Shared;

/// Once stopped, it still finishes the message that it is sending, so that a restart does not send it again.
pub(crate) async fn run(shared: Arc<Shared>, stop: CancellationToken) {
    let (shared, stop) = (&*shared, &stop);
    let schedules = &shared.service.schedules;
    let runs = futures::future::join_all(schedules.iter().map(|schedule| runner::run(shared, schedule)));
    let targets = schedules.iter().flat_map(|schedule| schedule.targets.iter().map(move |target| (schedule, target)));
    let deliveries = targets.map(|(schedule, target)| delivery::run(shared, &schedule.name, target, stop));
    futures::join!(stop.run_until_cancelled(runs), futures::future::join_all(deliveries));
}
