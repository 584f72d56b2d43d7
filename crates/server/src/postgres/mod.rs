//! The Postgres wire protocol. Statements are parsed and run in the SQL workers; this only carries them.

mod queries;
mod startup;

use std::sync::Arc;
use std::time::Duration;

use datafusion_postgres::pgwire::api::auth::StartupHandler;
use datafusion_postgres::pgwire::api::cancel::{CancelHandler, DefaultCancelHandler};
use datafusion_postgres::pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use datafusion_postgres::pgwire::api::{ConnectionManager, PgWireServerHandlers};
use datafusion_postgres::pgwire::tokio::process_socket;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracelake_query::workers::Workers;

use self::queries::Queries;
use self::startup::Startup;
use crate::tokens::Tokens;

/// Further connections wait to be accepted.
const MOST_CONNECTIONS: usize = 256;

#[derive(Clone)]
struct Handlers {
    workers: Arc<Workers>,
    tokens: Tokens,
    connections: Arc<ConnectionManager>,
}

impl PgWireServerHandlers for Handlers {
    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        Arc::new(Startup { tokens: self.tokens.clone(), connections: self.connections.clone() })
    }

    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        Arc::new(Queries(self.workers.clone()))
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        Arc::new(Queries(self.workers.clone()))
    }

    fn cancel_handler(&self) -> Arc<impl CancelHandler> {
        Arc::new(DefaultCancelHandler::new(self.connections.clone()))
    }
}

/// Dropping it closes every connection.
pub(crate) async fn serve(listener: TcpListener, workers: Arc<Workers>, tokens: Tokens) {
    let handlers = Handlers { workers, tokens, connections: Arc::new(ConnectionManager::new()) };
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(process_socket(socket, None, handlers.clone()))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a Postgres connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
