use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use tracelake_analyses::canary::{self, CanaryReport, CanarySettings};
use tracelake_query::{Engine, Result, Sight};
use tracelake_render::sentence;
use tracelake_store::{Lake, LakeError};

/// So that many open dashboards leave room for verdicts and alerts.
const MOST_VIEWS_AT_ONCE: usize = 4;

/// Runs the analyses that someone is waiting for. They have threads of their own, so that a heavy one cannot delay a commit.
#[derive(Clone)]
pub(crate) struct Analyst {
    pub(crate) engine: Engine,
    pub(crate) threads: Handle,
    views: Arc<Semaphore>,
}

impl Analyst {
    pub(crate) fn new(engine: Engine, threads: Handle) -> Self {
        Self { engine, threads, views: Arc::new(Semaphore::new(MOST_VIEWS_AT_ONCE)) }
    }

    pub(crate) fn within(&self, sight: Sight) -> Self {
        Self { engine: self.engine.within(sight), ..self.clone() }
    }

    pub(crate) fn lake(&self) -> &Lake {
        self.engine.lake()
    }

    /// Runs an analysis when it has its turn. Dropping the future stops it, as when the client goes away.
    pub(crate) async fn view<T: Send + 'static, Work>(&self, work: impl FnOnce(Engine) -> Work) -> Result<T>
    where
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        let _turn = self.views.acquire().await;
        AbortOnDropHandle::new(self.threads.spawn(work(self.engine.clone()))).await.map_err(LakeError::from)?
    }

    /// A verdict waits for no turn. It is given even if it cannot be recorded, since a rollback must not wait for that.
    pub(crate) async fn verdict(
        &self,
        settings: CanarySettings,
        explain: bool,
        asked_by: &'static str,
    ) -> Result<CanaryReport> {
        let engine = self.engine.clone();
        let verdict = self.threads.spawn(async move {
            let report = canary::judge(&engine, &settings, explain, sentence).await?;
            if let Err(error) = canary::record(engine.lake(), &settings, &report, asked_by).await {
                tracing::error!(%error, "cannot record a verdict");
            }
            Ok(report)
        });
        verdict.await.map_err(LakeError::from)?
    }
}
