//! A job's declared parameters: comment lines of the form `-- param NAME TYPE [required | = DEFAULT]: what it does`.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use crate::arguments::timestamp;
use crate::error::{QueryError, Result, unknown};

/// The type of a parameter that names a column of `tasks`, and is written `{name}` in the query.
pub(crate) const COLUMN: &str = "column";
const TYPES: [&str; 7] = ["text", "integer", "number", "boolean", "duration", "time", COLUMN];

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Parameter {
    pub name: String,
    pub type_name: String,
    pub default: Option<String>,
    pub is_required: bool,
    pub description: String,
}

impl Parameter {
    pub(crate) fn declared_in(sql: &str) -> Result<Vec<Self>> {
        sql.lines().filter_map(|line| line.trim().strip_prefix("-- param ")).map(Self::parse).collect()
    }

    fn parse(line: &str) -> Result<Self> {
        let (declaration, description) = line.split_once(": ").unwrap_or((line, ""));
        let (name_and_type, default) =
            declaration.split_once('=').map_or((declaration, None), |(left, right)| (left, Some(right.trim())));
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let mut words: Vec<_> = name_and_type.split_whitespace().collect();
        let is_required = words.len() == 3 && words.pop_if(|word| *word == "required").is_some();
        match words[..] {
            [name, type_name] if is_name(name) && TYPES.contains(&type_name) => Ok(Self {
                name: name.into(),
                type_name: type_name.into(),
                default: default.map(Into::into),
                is_required,
                description: description.trim().into(),
            }),
            [name, type_name] if is_name(name) => Err(unknown("parameter type", type_name, &TYPES)),
            _ => Err(QueryError::Usage(format!(
                "cannot read `-- param {line}`; write it as `-- param NAME TYPE = DEFAULT: what it does`"
            ))),
        }
    }

    /// What was given, or else the default.
    pub(crate) fn text<'a>(&'a self, given: Option<&'a str>) -> Result<Option<&'a str>> {
        match given.or(self.default.as_deref()) {
            None if self.is_required || self.type_name == COLUMN => {
                Err(QueryError::Usage(format!("this job needs --param {}=VALUE: {}", self.name, self.description)))
            }
            text => Ok(text),
        }
    }

    /// NULL if it is neither given nor has a default. A duration is bound as whole seconds.
    pub(crate) fn value(&self, given: Option<&str>) -> Result<ScalarValue> {
        let (data_type, example) = match self.type_name.as_str() {
            "integer" => (DataType::Int64, "a whole number"),
            "duration" => (DataType::Int64, "a duration in whole seconds or longer, such as 15m, 24h or 7d"),
            "number" => (DataType::Float64, "a number"),
            "boolean" => (DataType::Boolean, "true or false"),
            "time" => (timestamp(None).data_type(), "a time such as 2026-11-02T09:00:00Z"),
            _ => (DataType::Utf8, "text"),
        };
        let Some(text) = self.text(given)? else { return Ok(ScalarValue::try_from(&data_type)?) };
        let value = if self.type_name == "duration" {
            let duration = humantime::parse_duration(text)
                .ok()
                .filter(|duration| !duration.is_zero() && duration.subsec_nanos() == 0);
            duration
                .and_then(|duration| u32::try_from(duration.as_secs()).ok())
                .map(|seconds| i64::from(seconds).into())
        } else {
            ScalarValue::try_from_string(text.into(), &data_type).ok()
        };
        value.ok_or_else(|| {
            QueryError::Usage(format!("the parameter {} must be {example}, which {text:?} is not", self.name))
        })
    }
}
