//! The part that each span plays in its task's totals.

use std::fmt;

use tracelake_model::{Call, Lend, Span, SpanKind, Text};

use crate::calls::Counted;
use crate::tree::Tree;
use crate::twins::{Evidence, Twins};

#[derive(Debug, Clone)]
pub struct ExplainedSpan {
    pub span: Span,
    pub depth: usize,
    /// How often the span was delivered.
    pub copies: usize,
    pub role: Role,
}

#[derive(Debug, Clone)]
pub enum Role {
    /// The span's call, with its twins' fields merged in; or a parent's total that stands in for its calls.
    Counted(Box<Call>),
    /// A second report of the call that is counted at another span.
    Twin { of: Text, because: &'static str },
    /// Its usage repeats that of the spans beneath it.
    RepeatedTotal,
    /// It is no call and has no usage.
    Structure,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Counted(call) if call.kind == SpanKind::Agent => {
                f.write_str("counted: nothing beneath it reports usage")
            }
            Self::Counted(call) if call.spans > 1 => write!(f, "counted once for {} spans", call.spans),
            Self::Counted(_) => f.write_str("counted"),
            Self::Twin { of, because } => write!(f, "merged into {of}: {because}"),
            Self::RepeatedTotal => f.write_str("not counted: repeats the usage beneath it"),
            Self::Structure => Ok(()),
        }
    }
}

pub(crate) fn spans(tree: &Tree, twins: &Twins, counted: &[Counted]) -> Vec<ExplainedSpan> {
    let uncounted = |span: &crate::Span| if span.reports_spend() { Role::RepeatedTotal } else { Role::Structure };
    let mut roles: Vec<Role> = tree.spans.iter().map(uncounted).collect();
    for Counted { call, rule, spans } in counted {
        roles[spans[0]] =
            Role::Counted(Box::new(Call { price_rule: rule.as_deref().map(Text::new), ..Call::keep(call) }));
        for &twin in &spans[1..] {
            let because = match twins.evidence[twin] {
                Some(Evidence::ResponseId) => "the same response id",
                Some(Evidence::SideBySide) => "another library reports the same call at the same time",
                Some(Evidence::StreamSummary) => "the summary of a streamed call",
                Some(Evidence::Nested) | None => "nested in the same call",
            };
            roles[twin] = Role::Twin { of: call.span_id.into(), because };
        }
    }
    let explain = |index: &usize| ExplainedSpan {
        span: Span::keep(&tree.spans[*index]),
        depth: tree.depth[*index],
        copies: tree.copies[*index],
        role: std::mem::replace(&mut roles[*index], Role::Structure),
    };
    tree.preorder.iter().map(explain).collect()
}
