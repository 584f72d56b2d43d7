//! Reads a span's attributes through every dialect at once, in one pass.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use tracelake_model::{Span, SpanKind, Status, Text, Usage};

use super::{DIALECTS, Dialect, Draft};
use crate::SettingsError;
use crate::field::Field;
use crate::otlp::value::Value;
use crate::otlp::wire::{Item, KeyValue};
use crate::outcome::read_outcome_from_text;
use crate::parse::{parse_kind, parse_status, recognise_embedding};
use crate::text::keep_in;
use crate::usage::{Counting, inclusive};

/// Frameworks that write their own name where the provider's belongs.
const NOT_PROVIDERS: &[&str] = &["langchain", "langgraph", "strands-agents", "gcp.vertex.agent", "crewai", "autogen"];

const USUAL_FIELDS: usize = 16;

pub(crate) struct Vocabulary {
    meanings: HashMap<String, Vec<Meaning>>,
    text_prefixes: Vec<&'static str>,
    /// The `--set` values, which outrank every attribute.
    constants: Vec<(Field, Value<'static>)>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Field(Source),
    Kind { dialect: usize, values: &'static [(&'static str, SpanKind)] },
}

#[derive(Clone, Copy)]
struct Source {
    field: Field,
    /// Lower wins.
    rank: u32,
    /// `None` for the user's own names and `tracelake.<column>`.
    dialect: Option<u8>,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    source: Source,
    value: &'a Value<'a>,
    /// Its place among the span's attributes; `None` for one of the resource's.
    index: Option<usize>,
}

/// What a resource's attributes and the `--set` values offer each of its spans.
pub(crate) struct Inherited<'a>(Vec<Candidate<'a>>);

/// The dialects that a scope's name points to, a bit for each.
#[derive(Clone, Copy)]
pub(crate) struct ScopeDialects(u32);

/// What a span's attributes say.
struct Findings<'a> {
    /// One for each field that has any.
    best: Vec<Candidate<'a>>,
    /// Each field's position in `best`.
    places: [Option<u8>; Field::COUNT],
    kind: Option<SpanKind>,
    /// A bit for each dialect that gave the span a kind.
    kind_dialects: u32,
    has_unreadable_value: bool,
}

impl Vocabulary {
    pub(crate) fn new(
        own_names: &BTreeMap<String, Vec<String>>,
        constants: &BTreeMap<String, String>,
    ) -> Result<Self, SettingsError> {
        let mut names: Vec<(String, Field, Option<u8>)> = Vec::new();
        for (column, attributes) in own_names {
            let field = Field::from_setting(column)?;
            if !is_settable(field) {
                return Err(SettingsError(format!("`{column}` cannot come from an OTLP attribute; remove it")));
            }
            names.extend(attributes.iter().map(|attribute| (attribute.clone(), field, None)));
        }
        let settable = Field::ALL.iter().filter(|field| is_settable(**field));
        names.extend(settable.map(|field| (format!("tracelake.{}", field.name()), *field, None)));
        names.push(("tracelake.reported_cost_usd".into(), Field::Cost, None));

        let mut meanings: HashMap<String, Vec<Meaning>> = HashMap::default();
        for (dialect, Dialect { fields, kinds, .. }) in DIALECTS.iter().enumerate() {
            for (field, attributes) in *fields {
                names.extend(attributes.iter().map(|attribute| ((*attribute).to_owned(), *field, Some(dialect as u8))));
            }
            for (attribute, values) in *kinds {
                meanings.entry((*attribute).to_owned()).or_default().push(Meaning::Kind { dialect, values });
            }
        }
        for (rank, (attribute, field, dialect)) in names.into_iter().enumerate() {
            meanings.entry(attribute).or_default().push(Meaning::Field(Source {
                field,
                rank: rank as u32 + 1,
                dialect,
            }));
        }

        let constants = constants.iter().filter_map(|(name, value)| Some((Field::named(name)?, value)));
        let describes_the_task = |field: &Field| (Field::Agent as u8..=Field::UserId as u8).contains(&(*field as u8));
        let constants = constants.filter(|(field, _)| describes_the_task(field));
        Ok(Self {
            meanings,
            text_prefixes: DIALECTS.iter().flat_map(|dialect| dialect.text).copied().collect(),
            constants: constants.map(|(field, value)| (field, Value::Text(value.clone().into()))).collect(),
        })
    }

    /// Whether a dialect says that the attribute holds prompt or reply text.
    pub(crate) fn is_text(&self, key: &str) -> bool {
        let is_input_or_output =
            |meaning: &Meaning| matches!(meaning, Meaning::Field(Source { field: Field::Input | Field::Output, .. }));
        match self.meanings.get(key) {
            Some(meanings) => meanings.iter().any(is_input_or_output),
            None => self.text_prefixes.iter().any(|prefix| key.starts_with(prefix)),
        }
    }

    fn meanings_of(&self, attribute: &KeyValue<'_>) -> &[Meaning] {
        self.meanings.get(&*attribute.key).filter(|_| !attribute.value.is_blank()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn inherit<'a>(&'a self, resource: &'a [KeyValue<'a>]) -> Inherited<'a> {
        let mut candidates = Vec::new();
        for attribute in resource {
            for meaning in self.meanings_of(attribute) {
                if let Meaning::Field(source) = *meaning {
                    candidates.push(Candidate { source, value: &attribute.value, index: None });
                }
            }
        }
        for (field, value) in &self.constants {
            candidates.push(Candidate { source: Source { field: *field, rank: 0, dialect: None }, value, index: None });
        }
        Inherited(candidates)
    }

    /// Fills the span's columns, and gives the attributes, by index, that a column now holds unchanged.
    pub(crate) fn read(
        &self,
        span: &mut Span,
        item: &Item<'_>,
        inherited: &Inherited<'_>,
        ScopeDialects(in_scope): ScopeDialects,
    ) -> SmallVec<[usize; USUAL_FIELDS]> {
        let findings = self.find(item, inherited, span.parent_span_id.is_none());
        let mut draft = Draft { span, item, counting: Counting::default(), usage_object: Usage::default() };
        for candidate in &findings.best {
            fill(&mut draft, candidate.source.field, candidate.value);
        }
        if findings.of(Field::Kind).is_none() {
            draft.span.kind = findings.kind.unwrap_or_else(|| guess_kind(&findings));
        }
        for (index, dialect) in DIALECTS.iter().enumerate() {
            if (in_scope | findings.kind_dialects) & (1 << index) != 0 {
                (dialect.adjust)(&mut draft);
            }
        }
        let first = |dialects: u32| (dialects != 0).then(|| dialects.trailing_zeros() as usize);
        let by_work = || {
            let work = findings.best.iter().map(|found| found.source).filter(|source| is_work(source.field));
            work.min_by_key(|source| source.field as u8)?.dialect.map(usize::from)
        };
        let dialect = first(in_scope).or(first(findings.kind_dialects)).or_else(by_work);
        draft.span.dialect = dialect.map(|index| Text::const_new(DIALECTS[index].name));

        settle(draft, &findings);
        findings.best.iter().filter_map(|found| found.index.filter(|_| is_in_column(span, found))).collect()
    }

    fn find<'a>(&self, item: &'a Item<'a>, inherited: &Inherited<'a>, is_root: bool) -> Findings<'a> {
        let mut findings = Findings {
            best: Vec::with_capacity(USUAL_FIELDS),
            places: [None; Field::COUNT],
            kind: None,
            kind_dialects: 0,
            has_unreadable_value: false,
        };
        for (index, attribute) in item.attributes.0.iter().enumerate() {
            let value = &attribute.value;
            let index = Some(index);
            for meaning in self.meanings_of(attribute) {
                match *meaning {
                    Meaning::Field(source) => findings.consider(Candidate { source, value, index }, is_root),
                    Meaning::Kind { dialect, values } => {
                        let label = value.as_label().unwrap_or_default();
                        let kind = values.iter().find(|(name, _)| name.eq_ignore_ascii_case(&label));
                        let so_far = findings.kind.filter(|kind| *kind != SpanKind::Other);
                        findings.kind = so_far.or(Some(kind.map_or(SpanKind::Other, |(_, kind)| *kind)));
                        findings.kind_dialects |= 1 << dialect;
                    }
                }
            }
        }
        inherited.0.iter().for_each(|candidate| findings.consider(*candidate, is_root));
        findings
    }
}

impl<'a> Findings<'a> {
    #[inline]
    fn consider(&mut self, candidate: Candidate<'a>, is_root: bool) {
        let field = candidate.source.field;
        if !is_readable(field, candidate.value) {
            self.has_unreadable_value = true;
            return;
        }
        let Some(place) = self.places[field as usize] else {
            self.places[field as usize] = Some(self.best.len() as u8);
            return self.best.push(candidate);
        };
        let best = &mut self.best[usize::from(place)];
        // A resource names the whole task's agent, which must not rename its sub-agents.
        let would_rename = field == Field::Agent && candidate.index.is_none() && !is_root;
        if !would_rename && candidate.source.rank < best.source.rank {
            *best = candidate;
        }
    }

    fn of(&self, field: Field) -> Option<&Candidate<'a>> {
        self.places[field as usize].map(|place| &self.best[usize::from(place)])
    }

    fn on_span(&self, field: Field) -> Option<&Candidate<'a>> {
        self.of(field).filter(|candidate| candidate.index.is_some())
    }
}

impl ScopeDialects {
    pub(crate) fn of(scope: &str) -> Self {
        let fits = |dialect: &Dialect| dialect.scopes.iter().any(|prefix| scope.starts_with(prefix));
        Self(DIALECTS.iter().enumerate().map(|(index, dialect)| u32::from(fits(dialect)) << index).sum())
    }
}

fn is_settable(field: Field) -> bool {
    field.is_count()
        || matches!(field, Field::Kind | Field::Status | Field::Cost | Field::Success)
        || field.text_column(&mut Span::default()).is_some()
}

fn is_work(field: Field) -> bool {
    field.is_count() || matches!(field, Field::Model | Field::Tool | Field::Agent)
}

fn is_readable(field: Field, value: &Value<'_>) -> bool {
    match field {
        _ if field.is_count() => value.as_count().is_some(),
        Field::Cost => value.as_number().is_some_and(|cost| cost >= 0.0),
        Field::Success => value.as_bool().is_some(),
        Field::Kind => value.as_label().is_some_and(|kind| parse_kind(&kind).is_some()),
        Field::Status => value.as_label().is_some_and(|status| parse_status(&status).is_some()),
        Field::Input | Field::Output => true,
        _ => value.as_label().is_some(),
    }
}

fn fill(draft: &mut Draft<'_>, field: Field, value: &Value<'_>) {
    let span = &mut *draft.span;
    match field {
        Field::Cost => span.reported_cost_usd = value.as_number(),
        Field::Success => span.success = value.as_bool(),
        Field::TotalTokens => draft.counting.total = value.as_count(),
        Field::Kind => span.kind = value.as_label().and_then(|kind| parse_kind(&kind)).unwrap_or_default(),
        Field::Status => span.status = value.as_label().and_then(|status| parse_status(&status)).unwrap_or_default(),
        _ => {
            if let Some(column) = field.count_column(span) {
                *column = value.as_count();
            } else if let Some(column) = field.text_column(span) {
                let text =
                    if matches!(field, Field::Input | Field::Output) { value.as_text() } else { value.as_label() };
                text.iter().for_each(|text| keep_in(column, text));
            }
        }
    }
}

/// For spans from before there were attributes that say what a span is.
fn guess_kind(findings: &Findings<'_>) -> SpanKind {
    let has = |field| findings.on_span(field).is_some();
    if has(Field::Model) && findings.on_span(Field::Model).is_some_and(|model| model.source.dialect.is_some()) {
        SpanKind::Llm
    } else if has(Field::Tool) {
        SpanKind::Tool
    } else if has(Field::Agent) {
        SpanKind::Agent
    } else if has(Field::InputTokens) || has(Field::OutputTokens) {
        SpanKind::Llm
    } else {
        SpanKind::Other
    }
}

/// The rules that hold in every dialect.
fn settle(draft: Draft<'_>, findings: &Findings<'_>) {
    let Draft { span, item, counting, usage_object } = draft;
    span.set_usage(inclusive(span.usage(), counting).combine(usage_object, i64::max));
    span.provider.take_if(|provider| NOT_PROVIDERS.iter().any(|name| provider.eq_ignore_ascii_case(name)));
    // LangChain makes one up where the provider gave none.
    span.response_id.take_if(|id| id.starts_with("lc_run-") || id.starts_with("run-"));
    span.service_tier.take_if(|tier| *tier == "auto");
    recognise_embedding(span);
    if span.kind == SpanKind::Llm {
        span.time_to_first_token_ms = super::first_token::millis_until(span, item);
    }
    if span.kind.is_model() {
        // Some libraries name the tool that the model asked for.
        span.tool = None;
        span.server_address = item.label("server.address");
    }
    // Libraries write zero for a failed call and for a model that their price list lacks.
    let cost_is_the_users = findings.on_span(Field::Cost).is_some_and(|cost| cost.source.dialect.is_none());
    let was_cached = || item.attribute("litellm.cache_hit").and_then(Value::as_bool) == Some(true);
    span.reported_cost_usd.take_if(|cost| *cost == 0.0 && !cost_is_the_users && !was_cached());

    if span.error_type.is_some() && span.status == Status::Unset && span.kind != SpanKind::Other {
        span.status = Status::Error;
    }
    if span.status == Status::Error && span.error_type.is_none() {
        span.error_type = item.events.0.iter().rev().find_map(|event| event.label("exception.type"));
    }
    read_outcome_from_text(span);
    if findings.has_unreadable_value {
        span.warn("unreadable_value");
    }
}

fn is_in_column(span: &mut Span, candidate: &Candidate<'_>) -> bool {
    match (candidate.source.field, candidate.value) {
        (Field::Cost, value) => span.reported_cost_usd == value.as_number(),
        (Field::Success, Value::Bool(_)) => true,
        (field @ (Field::Input | Field::Output), _) => field.text_column(span).is_some_and(|text| text.is_some()),
        (field, Value::Text(text)) => field.text_column(span).is_some_and(|column| column.as_deref() == Some(&**text)),
        (field, Value::Int(count)) => field.count_column(span).is_some_and(|column| *column == Some(*count)),
        _ => false,
    }
}
