//! The names under which instrumentation libraries record agent work.
//!
//! To add a dialect, write a file like its neighbours and list it in [`DIALECTS`].

mod adk;
mod claude_code;
mod first_token;
mod gemini_cli;
mod langfuse;
mod litellm;
mod logfire;
mod mlflow;
mod monocle;
mod openinference;
mod openlit;
mod openllmetry;
mod otel;
mod pydantic_ai;
mod vercel;
mod vocabulary;

pub(crate) use gemini_cli::call_id as gemini_call_id;
pub(crate) use vocabulary::{Inherited, ScopeDialects, Vocabulary};

use tracelake_model::{Span, SpanKind, Usage};

use crate::field::Field;
use crate::limits::LARGEST_USAGE_JSON;
use crate::otlp::wire::Item;
use crate::usage::{Counting, Numeric};

/// Where two attributes fill the same field, the earlier dialect wins, and then the earlier entry.
const DIALECTS: &[Dialect] = &[
    otel::DIALECT,
    openinference::DIALECT,
    vercel::DIALECT,
    langfuse::DIALECT,
    mlflow::DIALECT,
    openllmetry::DIALECT,
    pydantic_ai::DIALECT,
    logfire::DIALECT,
    litellm::DIALECT,
    openlit::DIALECT,
    adk::DIALECT,
    monocle::DIALECT,
    claude_code::DIALECT,
    gemini_cli::DIALECT,
];

/// An attribute that says what a span is, with the values that mean an agent, a model call or a tool call.
type KindAttribute = (&'static str, &'static [(&'static str, SpanKind)]);

struct Dialect {
    name: &'static str,
    /// Prefixes of the scope names of the libraries that speak it.
    scopes: &'static [&'static str],
    kinds: &'static [KindAttribute],
    fields: &'static [(Field, &'static [&'static str])],
    /// Prefixes of further attributes that hold prompt or reply text.
    text: &'static [&'static str],
    /// Does what a table cannot. Runs on spans from its scopes, and on spans with one of its kind attributes.
    adjust: fn(&mut Draft<'_>),
}

impl Dialect {
    const PLAIN: Self = Self { name: "", scopes: &[], kinds: &[], fields: &[], text: &[], adjust: |_| {} };
}

/// A span whose columns have been filled from the tables, before its token counts are made inclusive.
struct Draft<'a> {
    span: &'a mut Span,
    item: &'a Item<'a>,
    counting: Counting,
    /// Inclusive counts from a usage object, which complete those in attributes of their own.
    usage_object: Usage,
}

impl Draft<'_> {
    /// An attribute that holds JSON, as text or as a map.
    fn json(&self, key: &str) -> Option<serde_json::Value> {
        serde_json::from_str(&self.item.attribute(key)?.as_text().filter(|json| json.len() <= LARGEST_USAGE_JSON)?).ok()
    }

    fn add_usage_object(&mut self, object: Option<&serde_json::Value>) {
        let Some(object) = object else { return };
        self.usage_object = crate::usage::from_object(object);
        if let Some(tier) = object["service_tier"].as_str() {
            self.span.service_tier = Some(tier.into());
        }
        self.add_routers_charge(object);
    }

    /// A router states what it charged beside the usage. With the user's own key, the provider bills the rest.
    fn add_routers_charge(&mut self, usage: &serde_json::Value) {
        let amount = |value: &serde_json::Value| value.number().filter(|usd| (0.0..1e12).contains(usd));
        let Some(charge) = amount(&usage["cost"]) else { return };
        let upstream = amount(&usage["cost_details"]["upstream_inference_cost"]).filter(|_| usage["is_byok"] == true);
        self.span.reported_cost_usd.get_or_insert(charge + upstream.unwrap_or(0.0));
    }

    fn scope_has(&self, part: &str) -> bool {
        self.span.scope.as_ref().is_some_and(|scope| scope.contains(part))
    }

    fn provider_has(&self, part: &str) -> bool {
        self.span.provider.as_ref().is_some_and(|provider| provider.to_lowercase().contains(part))
    }

    /// For libraries that give a tool's or an agent's name nowhere else.
    fn name_after(&mut self, name: Option<tracelake_model::Text>) {
        let column = match self.span.kind {
            SpanKind::Agent => &mut self.span.agent,
            SpanKind::Tool => &mut self.span.tool,
            SpanKind::Llm | SpanKind::Embedding | SpanKind::Other => return,
        };
        *column = column.take().or(name);
    }

    /// LangChain runs an agent as a chain, which bears the agent's name.
    fn recognise_langchain_agent(&mut self, agent: Option<&str>) {
        if self.span.kind == SpanKind::Other && agent.is_some() && self.span.name.as_deref() == agent {
            self.span.kind = SpanKind::Agent;
        }
    }
}
