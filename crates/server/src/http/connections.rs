//! Accepts connections, and closes those that ask for nothing.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// Longer than a push waits for its commit.
const STOP_PATIENCE: Duration = Duration::from_secs(6);
/// For the rest of an answer that a client reads slowly.
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Connections {
    pub(crate) routes: Router,
    pub(crate) tls: Option<TlsAcceptor>,
    /// For a handshake, for a request's headers, and between requests.
    pub(crate) idle_timeout: Duration,
    pub(crate) stop: CancellationToken,
}

/// Counts one request as being under way.
struct Busy(watch::Sender<usize>);

impl Busy {
    fn begin(count: &watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Connections {
    pub(crate) async fn serve(self, mut listener: TcpListener) {
        let mut open = JoinSet::new();
        while let Some((stream, _)) = self.stop.run_until_cancelled(Listener::accept(&mut listener)).await {
            while open.try_join_next().is_some() {}
            open.spawn(self.clone().greet(stream));
        }
        drop(listener);
        let _ = timeout(STOP_PATIENCE, async { while open.join_next().await.is_some() {} }).await;
    }

    async fn greet(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.converse(stream).await };
        if let Ok(Ok(stream)) = timeout(self.idle_timeout, tls.accept(stream)).await {
            self.converse(stream).await;
        }
    }

    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (requests, mut under_way) = watch::channel(0);
        let routes = TowerToHyperService::new(self.routes);
        let service = service_fn(move |request| {
            let (busy, answer) = (Busy::begin(&requests), routes.call(request));
            async move {
                let _busy = busy;
                answer.await
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(self.idle_timeout);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let idle = async {
            while under_way.wait_for(|count| *count == 0).await.is_ok()
                && timeout(self.idle_timeout, under_way.changed()).await.is_ok_and(|changed| changed.is_ok())
            {
            }
        };
        tokio::select! {
            _ = &mut connection => return,
            () = idle => {}
            () = self.stop.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LONGEST_DOWNLOAD, connection).await;
    }
}
