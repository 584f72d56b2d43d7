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
    /// Its `tasks` have the column `dimension`, which is whatever divides them.
    pub(super) fn scope(&self, scope: Scope) -> Result<Scope> {
        let name = match self {
            Self::TaskType => "task_type",
            Self::Dimension(name) => name,
        };
        Ok(Scope { computed: vec![task_text(name)?.alias("dimension")], ..scope })
    }

    /// In it, `tasks.task_type` is that column.
    pub(super) async fn session(&self, engine: &Engine, scope: Scope, pinned: &Session) -> Result<Session> {
        let session = engine.session(self.scope(scope)?)?.pinned_like(pinned);
        if *self != Self::TaskType {
            session.add_view("tasks", query!("drift/by_dimension"), &Arguments::default()).await?;
        }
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
