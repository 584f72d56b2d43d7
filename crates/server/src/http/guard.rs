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

use super::{ApiError, otlp};
use crate::Role;
use crate::shared::Shared;
use crate::tokens::{Right, session_of};

const RECORDS: &str = "/api/v1/records";
const SESSION_COOKIE: &str = "tracelake_session";
const SIGN_IN_PAGE: &str = include_str!("../../web/sign-in.html");
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'self'; base-uri 'none'; form-action 'self'";

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("(unreadable)"))
}

pub(super) fn has_right(shared: &Shared, headers: &HeaderMap, right: Right) -> bool {
    let bearer = text(headers, "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match (bearer, CookieJar::from_headers(headers).get(SESSION_COOKIE)) {
        (Some((_, token)), _) => shared.service.tokens.allow(right, token.trim()),
        (None, cookie) => shared.service.tokens.allow_session(right, cookie.map_or("", Cookie::value)),
    }
}

pub(super) async fn check(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let (path, headers) = (request.uri().path(), request.headers());
    let is_write = otlp::is_route(path) || path == RECORDS;
    let is_page = request.method() == Method::GET && (path == "/" || path == "/index.html");
    let refuse = |status, message: &str| match otlp::is_route(path) {
        true => otlp::refusal(headers, status, message),
        false => ApiError(status, message.into()).into_response(),
    };
    let mut response = if ["/healthz", "/readyz"].contains(&path) {
        next.run(request).await
    } else if let Some(objection) = objection(&shared, &request, is_page) {
        refuse(StatusCode::FORBIDDEN, objection)
    } else if let Some(role) = missing_role(&shared, path) {
        refuse(StatusCode::NOT_FOUND, &format!("this server lacks the role `{}`; ask one that has it", role.name()))
    } else if path == "/" && request.method() == Method::POST {
        sign_in(&shared, request).await
    // Flagger's token is in its body, where its route looks.
    } else if path.starts_with("/api/v1/flagger/")
        || has_right(&shared, headers, if is_write { Right::Write } else { Right::Read })
    {
        next.run(request).await
    } else if is_page {
        (StatusCode::UNAUTHORIZED, Html(SIGN_IN_PAGE)).into_response()
    } else if has_right(&shared, headers, if is_write { Right::Read } else { Right::Write }) {
        refuse(StatusCode::FORBIDDEN, if is_write { "this token only reads" } else { "this token only writes" })
    } else {
        refuse(StatusCode::UNAUTHORIZED, "this server needs its token, as `Authorization: Bearer TOKEN`")
    };
    let is_refused = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.extend(is_refused.then_some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))));
    response
}

/// The role that a path needs, if this server lacks it.
fn missing_role(shared: &Shared, path: &str) -> Option<Role> {
    let needed = match path {
        "/metrics" => return None,
        // The dashboard's review page sends its scores here.
        RECORDS if shared.has(Role::Query) => return None,
        _ if path == RECORDS || otlp::is_route(path) => Role::Ingest,
        _ => Role::Query,
    };
    (!shared.has(needed)).then_some(needed)
}

/// Why the request may be another site's doing. A link to the dashboard is the one thing that such a site may use.
fn objection(shared: &Shared, request: &Request, is_page: bool) -> Option<&'static str> {
    let (headers, service) = (request.headers(), &shared.service);
    let host = text(headers, "host").or(request.uri().authority().map(Authority::as_str));
    let name = host
        .and_then(|host| host.parse::<Authority>().ok())
        .map(|host| host.host().trim_matches(['[', ']']).to_lowercase());
    let is_listed = |name: &str| service.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    let is_ours = |name: &str| {
        name.parse::<IpAddr>().is_ok() || name == "localhost" || name.ends_with(".localhost") || is_listed(name)
    };
    // A site can point its own name at this address. With a token it gains nothing, since it does not get the cookie.
    let may_be_browser =
        shared.is_loopback || text(headers, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));
    if service.tokens.is_open() && may_be_browser && host.is_some() && !name.as_deref().is_some_and(is_ours) {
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
async fn sign_in(shared: &Shared, request: Request) -> Response {
    let is_https = text(request.headers(), "origin").is_some_and(|origin| origin.starts_with("https://"));
    match request.extract::<Form<SignIn>, _>().await {
        Ok(Form(SignIn { token })) if shared.service.tokens.allow(Right::Read, token.trim()) => {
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
