//! What an agent's tasks are divided into series by.

use tracelake_query::{Arguments, Engine, Result, Scope, Session, task_text};
use xxhash_rust::xxh3::xxh3_64;

use crate::sql::query;

pub(super) const DIMENSIONS_FOLDER: &str = "rollups/drift-by";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Division {
    TaskType,
    /// Its series leave out tools and error types.
    Dimension(String),
}

impl Division {
    /// In it, `tasks.task_type` is whatever divides the tasks.
    pub(super) async fn session(&self, engine: &Engine, scope: Scope, pinned: &Session) -> Result<Session> {
        let Self::Dimension(name) = self else { return Ok(engine.session(scope)?.pinned_like(pinned)) };
        let computed = vec![task_text(name)?.alias("dimension")];
        let session = engine.session(Scope { computed, ..scope })?.pinned_like(pinned);
        session.add_view("tasks", query!("drift/by_dimension"), &Arguments::default()).await?;
        Ok(session)
    }

    /// The folder of its sums in the lake, and how their names begin.
    pub(super) fn place(&self) -> (&'static str, String) {
        match self {
            Self::TaskType => ("rollups/drift", "rollups/drift/".into()),
            Self::Dimension(name) => {
                (DIMENSIONS_FOLDER, format!("{DIMENSIONS_FOLDER}/{:016x}-", xxh3_64(name.as_bytes())))
            }
        }
    }
}
