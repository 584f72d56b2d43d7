//! Every HTTP route, with the access that it needs. The OpenAPI document is generated from the handlers' annotations.

mod access;
mod admin;
mod alerts;
mod assets;
mod body;
mod budgets;
mod canary;
mod connections;
mod error;
mod explain;
mod grpc;
mod guard;
mod health;
mod mcp;
mod metrics;
mod otlp;
mod parameters;
mod refusal;
mod reports;
mod saved;
mod sign_in;
mod sql;
mod views;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::{MethodRouter, any, get, post};
use axum::{Json, Router, middleware};
use tracelake_analyses::canary::CanaryRequest;
use tracelake_model::Time;
use tracelake_query::Sight;
use tracelake_query::workers::Workers;
use tracelake_render::Links;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use self::access::Access;
pub use self::admin::{ForgetRequest, forget_everywhere};
pub(crate) use self::assets::compress_assets;
pub(crate) use self::connections::Connections;
pub(crate) use self::guard::Gate;
use crate::access::CALLBACK;
use crate::budgets::LatestLedger;
use crate::health::Health;
use crate::mcp::Tools;
use crate::role::Role;

/// What answers the routes. Each group of routes is handed its own part of it.
pub(crate) struct Backing {
    pub(crate) workers: Arc<Workers>,
    pub(crate) budgets: LatestLedger,
    pub(crate) health: Health,
    pub(crate) canaries: BTreeMap<String, CanaryRequest>,
    pub(crate) jobs_folder: Option<PathBuf>,
    pub(crate) links: Links,
    pub(crate) started_at: Time,
}

#[derive(OpenApi)]
#[openapi(info(title = "tracelake", description = "Streaming analytics for LLM-agent traces."), security(("token" = []), ()))]
struct Document;

pub(crate) fn routes(gate: Gate, backing: Backing) -> Router {
    let Backing { workers, budgets, health, canaries, jobs_folder, links, started_at } = backing;
    let gate = Arc::new(gate);
    let Gate { analyst, audit, .. } = &*gate;
    let canaries = Arc::new(canaries);
    let intake = otlp::Intake::new(health.pushes.clone(), audit.clone());
    let tools = Tools {
        engine: analyst.engine.clone(),
        workers: workers.clone(),
        jobs_folder: jobs_folder.clone(),
        canaries: canaries.clone(),
        links,
        sight: Sight::default(),
        audited: None,
    };
    let views = views::Views { workers: workers.clone(), gate: gate.clone() };
    let sql = sql::Sql { workers, jobs_folder, gate: gate.clone() };
    let canary = canary::Canaries { configured: canaries.clone(), door: gate.door.clone() };
    let advisor = budgets::Advisor { analyst: analyst.clone(), ledger: budgets };
    let meters = metrics::Meters::new(health.clone(), analyst.clone(), started_at, gate.roles.contains(&Role::Query));
    let status = health::Status { health: health.clone(), engine: analyst.engine.clone(), started_at, canaries };

    let mut api = Api { routes: OpenApiRouter::with_openapi(Document::openapi()), gate: gate.clone() };
    api.add(Access::Anyone, &(), routes!(health::health));
    api.add(Access::Anyone, &health, routes!(health::readiness));
    api.add(Access::Metrics, &meters, routes!(metrics::metrics));
    api.add(Access::Export, &intake, routes!(otlp::traces));
    api.add(Access::Export, &intake, routes!(otlp::logs));
    api.add(Access::Export, &(), routes!(otlp::metrics));
    api.add(Access::Records, &intake, routes!(otlp::records));
    api.add(Access::Read, &sql, routes!(sql::query));
    api.add(Access::Read, &sql, routes!(sql::jobs));
    api.add(Access::Read, &sql, routes!(sql::job));
    api.add(Access::Read, &(tools, gate.clone()), routes!(mcp::mcp));
    api.add(Access::Read, &canary, routes!(canary::verdict));
    api.add(Access::Read, &canary, routes!(canary::preview));
    api.add(Access::TokenInBody, &canary, routes!(canary::flagger));
    api.add(Access::Read, &status, routes!(health::status));
    api.add(Access::Read, &sql, routes!(sql::doctor));
    api.add(Access::ReadText, &(), routes!(saved::list));
    api.add(Access::Curate, audit, routes!(saved::save, saved::delete));
    api.add(Access::Read, &views, routes!(views::overview));
    api.add(Access::Read, &views, routes!(views::facets));
    api.add(Access::Read, &views, routes!(views::tasks));
    api.add(Access::Read, &views, routes!(views::count));
    api.add(Access::Read, &views, routes!(views::judges));
    api.add(Access::Read, &views, routes!(views::drift_series));
    api.add(Access::ReadText, audit, routes!(views::trace));
    api.add(Access::ReadText, audit, routes!(views::transcript));
    api.add(Access::Read, &(), routes!(alerts::alerts));
    api.add(Access::Curate, audit, routes!(alerts::silence));
    api.add(Access::Curate, audit, routes!(alerts::accept));
    api.add(Access::Curate, audit, routes!(alerts::undo));
    api.add(Access::Read, &(), routes!(explain::explain));
    api.add(Access::Read, &(), routes!(reports::report));
    api.add(Access::ReadText, &views, routes!(reports::results));
    api.add(Access::ReadText, audit, routes!(reports::result));
    api.add(Access::Read, &advisor, routes!(budgets::budget));
    api.add(Access::Read, &advisor, routes!(budgets::budgets));
    api.add(Access::Read, &advisor, routes!(budgets::limits));
    api.add(Access::Read, &(), routes!(views::schema));
    api.add(Access::Admin, &gate, routes!(admin::forget));
    api.add(Access::Admin, &gate, routes!(admin::end_sessions));

    let (described, mut document) = api.routes.split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let guarded = |access, route| guarded(&gate, access, route);
    let page = guarded(Access::Page, any(assets::serve));
    let sign_in = guarded(Access::TokenInBody, post(sign_in::with_token).with_state(gate.clone()));
    described
        .route("/api/v1/openapi.json", guarded(Access::Read, get(async || Json(document))))
        .route(grpc::TRACES, guarded(Access::Export, post(grpc::traces).with_state(intake.clone())))
        .route(grpc::LOGS, guarded(Access::Export, post(grpc::logs).with_state(intake)))
        .route("/", page.clone().merge(sign_in))
        .route("/index.html", page)
        .route("/auth/start", guarded(Access::Anyone, get(sign_in::to_provider).with_state(gate.clone())))
        .route(CALLBACK, guarded(Access::Anyone, get(sign_in::from_provider).with_state(gate.clone())))
        .route("/auth/sign-out", guarded(Access::TokenInBody, post(sign_in::sign_out).with_state(gate.clone())))
        .fallback_service(guarded(Access::Read, any(assets::serve)))
        .layer(middleware::map_response(guard::with_safe_headers))
}

/// The documented routes. None can be added without saying what access it needs.
struct Api {
    routes: OpenApiRouter,
    gate: Arc<Gate>,
}

impl Api {
    fn add<S: Clone + Send + Sync + 'static>(&mut self, access: Access, state: &S, route: UtoipaMethodRouter<S>) {
        let (schemas, paths, handler) = route;
        let handler = guarded(&self.gate, access, handler.with_state(state.clone()));
        self.routes = std::mem::take(&mut self.routes).routes((schemas, paths, handler));
    }
}

fn guarded(gate: &Arc<Gate>, access: Access, route: MethodRouter) -> MethodRouter {
    route.layer(middleware::from_fn_with_state((gate.clone(), access), guard::check))
}
