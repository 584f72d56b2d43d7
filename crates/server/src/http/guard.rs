//! Decides whether a request may go on: it needs a token and a role, and must not come from another site's page.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Form, RequestExt};
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::{Cookie, SameSite};
use serde::Deserialize;

use super::access::Access;
use super::error::ApiError;
use super::refusal::refusal;
use crate::role::Role;
use crate::tokens::{Right, Tokens, session_of};

const SESSION_COOKIE: &str = "tracelake_session";
const SIGN_IN_PAGE: &str = include_str!("../../web/sign-in.html");
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'self'; base-uri 'none'; form-action 'self'";

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("(unreadable)"))
}

/// What the guard goes by.
pub(crate) struct Gate {
    pub(crate) tokens: Tokens,
    pub(crate) roles: Vec<Role>,
    /// Names that browsers may reach the server by, beyond `localhost` and IP addresses.
    pub(crate) hosts: Vec<String>,
    pub(crate) is_loopback: bool,
}

impl Gate {
    pub(super) fn grants(&self, headers: &HeaderMap, right: Right) -> bool {
        let bearer = text(headers, "authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match (bearer, CookieJar::from_headers(headers).get(SESSION_COOKIE)) {
            (Some((_, token)), _) => self.tokens.allow(right, token.trim()),
            (None, cookie) => self.tokens.allow_session(right, cookie.map_or("", Cookie::value)),
        }
    }
}

pub(super) async fn check(State((gate, access)): State<(Arc<Gate>, Access)>, request: Request, next: Next) -> Response {
    match turn_away(&gate, access, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

/// The answer to a request that may not go on.
fn turn_away(gate: &Gate, access: Access, request: &Request) -> Option<Response> {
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
    match access.right().filter(|right| !gate.grants(headers, *right))? {
        _ if is_page => Some((StatusCode::UNAUTHORIZED, Html(SIGN_IN_PAGE)).into_response()),
        Right::Write if gate.grants(headers, Right::Read) => refuse(StatusCode::FORBIDDEN, "this token only reads"),
        Right::Read if gate.grants(headers, Right::Write) => refuse(StatusCode::FORBIDDEN, "this token only writes"),
        _ => refuse(StatusCode::UNAUTHORIZED, "this server needs its token, as `Authorization: Bearer TOKEN`"),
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
    if gate.tokens.is_open() && may_be_browser && host.is_some() && !name.as_deref().is_some_and(is_ours) {
        return Some(
            "this server has no token, so it answers only to localhost and to IP addresses; set TRACELAKE_TOKEN, or add this name to serve.hosts",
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

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

/// The form posts to the page's own address, so the browser keeps the part of it after the `#`.
pub(super) async fn sign_in(State(gate): State<Arc<Gate>>, request: Request) -> Response {
    let is_https = text(request.headers(), "origin").is_some_and(|origin| origin.starts_with("https://"));
    match request.extract::<Form<SignIn>, _>().await {
        Ok(Form(SignIn { token })) if gate.tokens.allow(Right::Read, token.trim()) => {
            let cookie = Cookie::build((SESSION_COOKIE, session_of(token.trim())))
                .path("/")
                .http_only(true)
                .same_site(SameSite::Lax);
            (CookieJar::new().add(cookie.secure(is_https).permanent()), Redirect::to("./")).into_response()
        }
        _ => (StatusCode::UNAUTHORIZED, Html(SIGN_IN_PAGE.replace("role=\"alert\" hidden", "role=\"alert\"")))
            .into_response(),
    }
}
