//! The secret that every part of a cluster shares.
//!
//! Of the headers of Ballista's own connections, only the user agent can be set, so the token travels in that.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use ballista_core::extension::EndpointOverrideFn;
use subtle::ConstantTimeEq;

/// The default is no token, and lets anyone in.
#[derive(Clone, Default)]
pub struct Token(Option<Arc<str>>);

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

impl Token {
    pub const VARIABLE: &str = "TRACELAKE_CLUSTER_TOKEN";

    pub fn from_environment() -> Result<Self> {
        let token = std::env::var(Self::VARIABLE).ok().filter(|token| !token.is_empty());
        let is_printable = token.iter().all(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
        ensure!(is_printable, "{} must be ASCII without spaces; make one with `openssl rand -hex 24`", Self::VARIABLE);
        Ok(Self(token.map(Into::into)))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn user_agent(&self) -> String {
        format!("tracelake/{}", self.0.as_deref().unwrap_or_default())
    }

    pub(crate) fn on_connections(&self) -> EndpointOverrideFn {
        let user_agent = self.user_agent();
        Arc::new(move |endpoint| Ok(endpoint.user_agent(user_agent.as_str())?))
    }

    pub(crate) fn guard(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check))
    }
}

async fn check(State(token): State<Token>, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::USER_AGENT).map(|agent| agent.as_bytes()).unwrap_or_default();
    let first_word = given.split(|byte| *byte == b' ').next().unwrap_or_default();
    if token.is_set() && !bool::from(first_word.ct_eq(token.user_agent().as_bytes())) {
        return (StatusCode::UNAUTHORIZED, format!("this cluster needs its {}\n", Token::VARIABLE)).into_response();
    }
    next.run(request).await
}
