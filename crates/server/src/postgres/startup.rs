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

use crate::access::{Door, Right};

pub(super) struct Startup {
    pub(super) door: Arc<Door>,
    pub(super) needs_tls: bool,
    pub(super) connections: Arc<ConnectionManager>,
}

fn refusal(code: &str, advice: &str) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new("FATAL".into(), code.into(), advice.into())))
}

#[async_trait::async_trait]
impl StartupHandler for Startup {
    async fn on_startup<C>(&self, client: &mut C, message: PgWireFrontendMessage) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let holder = match message {
            PgWireFrontendMessage::Startup(_) if self.needs_tls && !client.is_secure() => {
                return Err(refusal("28000", "this server needs TLS; connect with sslmode=require or verify-full"));
            }
            PgWireFrontendMessage::Startup(startup) => {
                auth::protocol_negotiation(client, &startup).await?;
                auth::save_startup_parameters_to_metadata(client, &startup);
                if !self.door.settings.is_open() {
                    client.set_state(PgWireConnectionState::AuthenticationInProgress);
                    return Ok(client
                        .send(PgWireBackendMessage::Authentication(Authentication::CleartextPassword))
                        .await?);
                }
                self.door.anyone()
            }
            PgWireFrontendMessage::PasswordMessageFamily(password) => {
                self.door.holder_of_token(&password.into_password()?.password)
            }
            _ => return Ok(()),
        };
        let advice = "password authentication failed: the password is a token with the right `figures` or `text`";
        let holder = holder.filter(|holder| holder.may(Right::Figures)).ok_or_else(|| refusal("28P01", advice))?;
        client.session_extensions().insert(holder);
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
