//! The parameters in a request's address.

use axum::extract::Query;

use super::error::{ApiError, ApiResult};

pub(super) type Parameters = Query<Vec<(String, String)>>;

/// Removes a parameter, and gives its last value unless that is empty.
pub(super) fn take(parameters: &mut Vec<(String, String)>, name: &str) -> Option<String> {
    parameters.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value).filter(|value| !value.is_empty())
}

/// Removes a parameter that may be repeated, and gives the values that are not empty.
pub(super) fn take_all(parameters: &mut Vec<(String, String)>, name: &str) -> Vec<String> {
    parameters
        .extract_if(.., |(key, _)| key == name)
        .map(|(_, value)| value)
        .filter(|value| !value.is_empty())
        .collect()
}

/// Reads them into a struct. An empty one counts as not given.
pub(super) fn read<T: serde::de::DeserializeOwned>(parameters: Vec<(String, String)>) -> ApiResult<T> {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    serde_json::from_value(given.collect()).map_err(ApiError::mistake)
}
