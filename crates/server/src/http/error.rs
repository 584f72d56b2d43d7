use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tracelake_query::QueryError;
use tracelake_query::workers::{Failure, FailureKind};
use tracelake_store::LakeError;
use utoipa::ToSchema;

pub(super) type ApiResult<T> = Result<T, ApiError>;

pub(super) struct ApiError(pub(super) StatusCode, pub(super) String);

/// The body of every refusal under `/api`.
#[derive(Serialize, ToSchema)]
pub(super) struct Problem {
    /// What is wrong, and how to mend it.
    error: String,
}

impl ApiError {
    pub(super) fn mistake(message: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    pub(super) fn fault(error: impl ToString) -> Self {
        tracing::error!(error = error.to_string(), "a request failed");
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> Self {
        if matches!(error, QueryError::Usage(_)) { Self::mistake(error) } else { Self::fault(error) }
    }
}

impl From<LakeError> for ApiError {
    fn from(error: LakeError) -> Self {
        Self::fault(error)
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::Query => Self::mistake(failure.message),
            FailureKind::Limit | FailureKind::Timeout => Self(StatusCode::UNPROCESSABLE_ENTITY, failure.message),
            FailureKind::Server => Self::fault(failure.message),
        }
    }
}
