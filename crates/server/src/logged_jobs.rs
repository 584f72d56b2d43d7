//! Runs jobs at intervals, and logs what they find.

use std::time::Duration;

use tracelake_query::{Engine, Job, JobRequest, Period, Result, records};

use crate::ticker::ticker;

const MOST_ROWS_LOGGED: usize = 50;

pub struct LoggedJob {
    pub job: Job,
    pub request: JobRequest,
    pub interval: Duration,
    /// Each run covers the tasks that started within this time before it.
    pub lookback: Duration,
}

impl LoggedJob {
    pub(crate) async fn repeat(self, engine: Engine) {
        let mut ticker = ticker(self.interval);
        loop {
            ticker.tick().await;
            if let Err(error) = self.run(&engine).await {
                tracing::error!(job = self.job.name, %error, "a scheduled job failed");
            }
        }
    }

    async fn run(&self, engine: &Engine) -> Result<()> {
        let period = Period { since: Some(engine.lake().now().minus(self.lookback)), until: None };
        let request = JobRequest { period, ..self.request.clone() };
        let records = records::collect(self.job.run(engine, &request).await?).await?;
        for row in records.objects().take(MOST_ROWS_LOGGED) {
            tracing::info!(job = self.job.name, result = %serde_json::Value::Object(row));
        }
        Ok(())
    }
}
