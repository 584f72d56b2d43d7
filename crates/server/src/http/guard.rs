//! Decides whether a request may go on: it needs a right and a role, and must not come from another site's page.
//!
//! A request that may is given its [`Holder`], and an [`Analyst`] that sees only what that one may.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum_extra::extract::CookieJar;

use super::access::Access;
use super::error::ApiError;
use super::refusal::refusal;
use super::sign_in;
use crate::access::{Door, Holder, Provider};
use crate::analyst::Analyst;
use crate::audit::Audit;
use crate::role::Role;

pub(super) const SESSION_COOKIE: &str = "tracelake_session";
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'self'; base-uri 'none'; form-action 'self'";

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("(unreadable)"))
}

/// What the guard goes by.
pub(crate) struct Gate {
    pub(crate) door: Arc<Door>,
    pub(crate) provider: Option<Provider>,
    pub(crate) audit: Audit,
    pub(crate) analyst: Analyst,
    pub(crate) roles: Vec<Role>,
    /// Names that browsers may reach the server by, beyond `localhost` and IP addresses.
    pub(crate) hosts: Vec<String>,
    pub(crate) is_loopback: bool,
    /// Whether people reach it over TLS.
    pub(crate) is_https: bool,
}

impl Gate {
    async fn holder(&self, headers: &HeaderMap) -> Option<Holder> {
        let bearer = text(headers, "authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match (bearer, CookieJar::from_headers(headers).get(SESSION_COOKIE)) {
            (Some((_, token)), _) => self.door.holder_of_token(token),
            (None, Some(cookie)) if !self.door.settings.is_open() => self.door.holder_of_session(cookie.value()).await,
            (None, _) => self.door.anyone(),
        }
    }
}

pub(super) async fn check(
    State((gate, access)): State<(Arc<Gate>, Access)>,
    mut request: Request,
    next: Next,
) -> Response {
    let holder = gate.holder(request.headers()).await;
    if let Some(refusal) = turn_away(&gate, access, holder.as_ref(), &request) {
        return refusal;
    }
    let holder = holder.unwrap_or_default();
    request.extensions_mut().insert(gate.analyst.within(gate.door.sight_of(&holder)));
    request.extensions_mut().insert(holder);
    next.run(request).await
}

/// The answer to a request that may not go on.
fn turn_away(gate: &Gate, access: Access, holder: Option<&Holder>, request: &Request) -> Option<Response> {
    if access == Access::Anyone {
        return None;
    }
    let headers = request.headers();
    let is_page = access == Access::Page && request.method() == Method::GET;
    let refuse = |status, message: &str| match access {
        Access::Export => Some(refusal(headers, status, message)),
        _ => Some(ApiError(status, message.into()).into_response()),
    };
    if let Some(objection) = objection(gate, request, is_page) {
        return refuse(StatusCode::FORBIDDEN, objection);
    }
    if let Some(role) = access.missing_role(&gate.roles) {
        return refuse(
            StatusCode::NOT_FOUND,
            &format!("this server lacks the role `{}`; ask one that has it", role.name()),
        );
    }
    let lacking = access.rights().iter().find(|right| !holder.is_some_and(|holder| holder.may(**right)))?;
    match holder {
        _ if is_page => Some(sign_in::page(gate, false)),
        Some(_) => refuse(StatusCode::FORBIDDEN, &format!("this needs the right `{}`", lacking.name())),
        None => refuse(StatusCode::UNAUTHORIZED, "this server needs its token, as `Authorization: Bearer TOKEN`"),
    }
}

pub(super) async fn with_safe_headers(mut response: Response) -> Response {
    let is_refused = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if is_refused {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// Why the request may be another site's doing. A link to the dashboard is the one thing that such a site may use.
fn objection(gate: &Gate, request: &Request, is_page: bool) -> Option<&'static str> {
    let headers = request.headers();
    let settings = &gate.door.settings;
    if settings.is_open() && !settings.is_open_to_all && is_from_a_proxy(request) {
        return Some(
            "this server has no token, so it answers no proxy; set TRACELAKE_TOKEN, or pass --no-token to let anyone in",
        );
    }
    let host = text(headers, "host").or(request.uri().authority().map(Authority::as_str));
    let name = host
        .and_then(|host| host.parse::<Authority>().ok())
        .map(|host| host.host().trim_matches(['[', ']']).to_lowercase());
    let is_listed = |name: &str| gate.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    let is_ours = |name: &str| {
        name.parse::<IpAddr>().is_ok() || name == "localhost" || name.ends_with(".localhost") || is_listed(name)
    };
    // A site can point its own name at this address. With a token it gains nothing, since it does not get the cookie.
    let may_be_browser =
        gate.is_loopback || text(headers, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));
    if settings.is_open() && may_be_browser && host.is_some() && !name.as_deref().is_some_and(is_ours) {
        return Some(
            "this server has no token, so it answers only to localhost and to IP addresses; set TRACELAKE_TOKEN, or pass --no-token and add this name to serve.hosts",
        );
    }
    let is_foreign = match (text(headers, "sec-fetch-site"), text(headers, "origin").or(text(headers, "referer"))) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, Some(origin)) => {
            origin.split('/').nth(2).is_none_or(|origin| Some(origin) != host && !is_listed(origin))
        }
        (None, None) => false,
    };
    (is_foreign && !is_page).then_some("another site's page may not use this server")
}

/// A proxy on this machine would open the server to all who reach the proxy.
fn is_from_a_proxy(request: &Request) -> bool {
    let names = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];
    // Unless it is told otherwise, nginx adds none of those, and asks in this way.
    let is_as_nginx = request.version() == Version::HTTP_10 && text(request.headers(), "connection") == Some("close");
    is_as_nginx || names.iter().any(|name| request.headers().contains_key(*name))
}
