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
use tokio_rustls::TlsAcceptor;
use tracelake_query::workers::Workers;

use self::queries::Queries;
use self::startup::Startup;
use crate::access::Door;
use crate::audit::Audit;

/// Further connections wait to be accepted.
const MOST_CONNECTIONS: usize = 256;

#[derive(Clone)]
struct Handlers {
    queries: Queries,
    needs_tls: bool,
    connections: Arc<ConnectionManager>,
}

impl PgWireServerHandlers for Handlers {
    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        Arc::new(Startup {
            door: self.queries.door.clone(),
            needs_tls: self.needs_tls,
            connections: self.connections.clone(),
        })
    }

    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        Arc::new(self.queries.clone())
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        Arc::new(self.queries.clone())
    }

    fn cancel_handler(&self) -> Arc<impl CancelHandler> {
        Arc::new(DefaultCancelHandler::new(self.connections.clone()))
    }
}

/// Dropping it closes every connection.
pub(crate) async fn serve(
    listener: TcpListener,
    workers: Arc<Workers>,
    door: Arc<Door>,
    audit: Audit,
    tls: Option<TlsAcceptor>,
) {
    let queries = Queries { workers, door, audit };
    let handlers = Handlers { queries, needs_tls: tls.is_some(), connections: Arc::new(ConnectionManager::new()) };
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(process_socket(socket, tls.clone(), handlers.clone()))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a Postgres connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
