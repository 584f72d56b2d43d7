//! How a browser's session begins and ends.

use std::sync::Arc;

use anyhow::{Context, bail};
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Extension, Form, RequestExt};
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::{Cookie, SameSite};
use serde::Deserialize;
use tracelake_model::AuditAction;

use super::error::{ApiError, ApiResult};
use super::guard::{Gate, SESSION_COOKIE};
use crate::access::{Holder, Provider, Visit};

const PAGE: &str = include_str!("../../web/sign-in.html");
const VISIT_COOKIE: &str = "tracelake_visit";

pub(super) fn page(gate: &Gate, has_failed: bool) -> Response {
    let mut page = PAGE.to_owned();
    for (id, is_shown) in [("provider", gate.provider.is_some()), ("refusal", has_failed)] {
        if is_shown {
            page = page.replace(&format!("id=\"{id}\" hidden"), &format!("id=\"{id}\""));
        }
    }
    (StatusCode::UNAUTHORIZED, Html(page)).into_response()
}

fn cookie(gate: &Gate, headers: &HeaderMap, name: &'static str, value: String) -> Cookie<'static> {
    let is_https = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
    Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_https || gate.is_https)
        .build()
}

fn welcome(gate: &Gate, headers: &HeaderMap, (holder, session): (Holder, String), to: &str) -> Response {
    gate.audit.note(&holder, AuditAction::SignIn, "");
    let mut cookie = cookie(gate, headers, SESSION_COOKIE, session);
    cookie.set_max_age(gate.door.settings.session_lifetime.try_into().ok());
    (CookieJar::from_headers(headers).remove(Cookie::build(VISIT_COOKIE).path("/")).add(cookie), Redirect::to(to))
        .into_response()
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

/// The form posts to the page's own address, so the browser keeps the part of it after the `#`.
pub(super) async fn with_token(State(gate): State<Arc<Gate>>, request: Request) -> Response {
    let headers = request.headers().clone();
    let form = request.extract::<Form<SignIn>, _>().await.ok();
    match form.and_then(|Form(SignIn { token })| gate.door.begin_with_token(&token)) {
        Some(session) => welcome(&gate, &headers, session, "./"),
        None => page(&gate, true),
    }
}

fn provider(gate: &Gate) -> ApiResult<&Provider> {
    gate.provider.as_ref().ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "this server has no [serve.oidc]".into()))
}

pub(super) async fn to_provider(State(gate): State<Arc<Gate>>, headers: HeaderMap) -> ApiResult<Response> {
    let unreachable = |error| ApiError::fault(format!("cannot reach the provider: {error:#}"));
    let (url, visit) = provider(&gate)?.begin(gate.analyst.lake().now()).await.map_err(unreachable)?;
    let cookie = cookie(&gate, &headers, VISIT_COOKIE, gate.door.seal(VISIT_COOKIE).close(&visit));
    Ok((CookieJar::new().add(cookie), Redirect::to(url.as_str())).into_response())
}

#[derive(Deserialize)]
pub(super) struct Callback {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
}

pub(super) async fn from_provider(
    State(gate): State<Arc<Gate>>,
    headers: HeaderMap,
    Query(Callback { state, code, error }): Query<Callback>,
) -> ApiResult<Response> {
    let provider = provider(&gate)?;
    let sign_in = async {
        let Some((state, code)) = state.zip(code) else {
            bail!("the provider answered {:?}", error.unwrap_or_default())
        };
        let sealed = CookieJar::from_headers(&headers).get(VISIT_COOKIE).cloned();
        let visit = sealed.and_then(|sealed| gate.door.seal(VISIT_COOKIE).open::<Visit>(sealed.value()));
        let visit = visit.context("it did not begin in this browser, or not at the address in serve.url")?;
        let (name, groups) = provider.finish(&visit, &state, &code, gate.analyst.lake().now()).await?;
        gate.door
            .begin_in_groups(&name, groups)
            .with_context(|| format!("{name} is in no group that may read this server"))
    };
    match sign_in.await {
        Ok(session) => Ok(welcome(&gate, &headers, session, "../")),
        Err(error) => Ok((StatusCode::FORBIDDEN, format!("Signing in failed: {error:#}.\n")).into_response()),
    }
}

pub(super) async fn sign_out(
    State(gate): State<Arc<Gate>>,
    Extension(holder): Extension<Holder>,
    cookies: CookieJar,
) -> ApiResult<Response> {
    if let Some(cookie) = cookies.get(SESSION_COOKIE).filter(|_| holder.name.is_some()) {
        gate.door.end_session(cookie.value()).await.map_err(ApiError::fault)?;
        gate.audit.note(&holder, AuditAction::SignOut, "");
    }
    Ok((cookies.remove(Cookie::build(SESSION_COOKIE).path("/")), Redirect::to("../")).into_response())
}
