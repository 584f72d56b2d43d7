//! The addresses of the dashboard's pages.

use tracelake_model::{Alert, ScheduledResult};
use url::form_urlencoded::Serializer;

/// The default knows no address, and gives no links.
#[derive(Debug, Clone, Default)]
pub struct Links {
    /// Where people reach the dashboard.
    pub server: Option<String>,
}

impl Links {
    pub fn page(&self, name: &str, parameters: &[(&str, &str)]) -> Option<String> {
        let query = Serializer::new(String::new()).extend_pairs(parameters).finish();
        Some(format!("{}/#/{name}?{query}", self.server.as_ref()?.trim_end_matches('/')))
    }

    pub(crate) fn to_alert(&self, alert: &Alert) -> Option<String> {
        self.page("alerts", &[("id", &alert.id.to_string())])
    }

    pub(crate) fn to_result(&self, result: &ScheduledResult) -> Option<String> {
        self.page("reports", &[("schedule", &result.schedule), ("due", &result.due_at.to_string())])
    }
}
