//! Signs a client in. Any user name will do, and the password is a token.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion_postgres::pgwire::api::auth::{self, DefaultServerParameterProvider, StartupHandler};
use datafusion_postgres::pgwire::api::{
    ClientInfo, ConnectionManager, PgWireConnectionState, PidSecretKeyGenerator, RandomPidSecretKeyGenerator,
};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::startup::Authentication;
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use futures::{Sink, SinkExt};

use crate::tokens::{Right, Tokens};

pub(super) struct Startup {
    pub(super) tokens: Tokens,
    pub(super) connections: Arc<ConnectionManager>,
}

#[async_trait::async_trait]
impl StartupHandler for Startup {
    async fn on_startup<C>(&self, client: &mut C, message: PgWireFrontendMessage) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let tokens = &self.tokens;
        match message {
            PgWireFrontendMessage::Startup(startup) => {
                auth::protocol_negotiation(client, &startup).await?;
                auth::save_startup_parameters_to_metadata(client, &startup);
                if !tokens.is_open() {
                    client.set_state(PgWireConnectionState::AuthenticationInProgress);
                    return Ok(client
                        .send(PgWireBackendMessage::Authentication(Authentication::CleartextPassword))
                        .await?);
                }
            }
            PgWireFrontendMessage::PasswordMessageFamily(password) => {
                if !tokens.allow(Right::Read, &password.into_password()?.password) {
                    let advice =
                        "password authentication failed: the password is the server's token, or its token for reading";
                    return Err(PgWireError::UserError(Box::new(ErrorInfo::new(
                        "FATAL".into(),
                        "28P01".into(),
                        advice.into(),
                    ))));
                }
            }
            _ => return Ok(()),
        }
        let (id, key) = RandomPidSecretKeyGenerator::default().generate(client);
        client.set_pid_and_secret_key(id, key.clone());
        let (cancellation, registration) = self.connections.register(id, key);
        client.session_extensions().insert(cancellation);
        client.session_extensions().insert(registration);
        let mut parameters = DefaultServerParameterProvider::default();
        (parameters.is_superuser, parameters.default_transaction_read_only) = (false, true);
        auth::finish_authentication(client, &parameters).await
    }
}
