use tracelake_model::{SUCCESS_SCORE, Sample, Span, SpanKind, Status, Text};

#[inline(always)]
fn lookup<T: Copy>(text: &str, table: &[(T, &[&str])]) -> Option<T> {
    let text = text.trim();
    table.iter().find(|(_, words)| words.iter().any(|word| word.eq_ignore_ascii_case(text))).map(|(value, _)| *value)
}

/// Whether the text stands for "no value" in a column of numbers, times or outcomes.
pub(crate) fn is_missing(text: &str) -> bool {
    text.trim_ascii().len() <= 8
        && lookup(text, &[((), &["", "-", "null", "none", "nil", "na", "n/a", "#n/a", "nan", "nat", "<na>", "\\N"])])
            .is_some()
}

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    const YES: &[&str] = &[
        "true",
        "1",
        "1.0",
        "1,0",
        "t",
        "yes",
        "y",
        "pass",
        "passed",
        "success",
        "succeeded",
        "successful",
        "ok",
        "correct",
        "resolved",
        "wahr",
        "vrai",
        "verdadero",
        "ja",
        "oui",
    ];
    const NO: &[&str] = &[
        "false",
        "0",
        "0.0",
        "0,0",
        "f",
        "no",
        "n",
        "fail",
        "failed",
        "failure",
        "error",
        "incorrect",
        "unresolved",
        "falsch",
        "faux",
        "falso",
        "nein",
        "non",
    ];
    lookup(text, &[(true, YES), (false, NO)])
}

/// Digits are left out: 1 is healthy in OTLP and a failure as an exit code.
pub(crate) fn parse_status(text: &str) -> Option<Status> {
    lookup(
        text,
        &[
            (Status::Ok, &["ok", "success", "succeeded", "completed", "complete", "done", "passed", "status_code_ok"]),
            (
                Status::Error,
                &["error", "errored", "failed", "failure", "fail", "crashed", "timeout", "status_code_error"],
            ),
            (Status::Unset, &["unset", "status_code_unset"]),
        ],
    )
}

pub(crate) fn parse_kind(text: &str) -> Option<SpanKind> {
    lookup(
        text,
        &[
            (SpanKind::Llm, &["llm", "generation", "chat"]),
            (SpanKind::Embedding, &["embedding", "embeddings"]),
            (SpanKind::Tool, &["tool"]),
            (SpanKind::Agent, &["agent", "task", "workflow"]),
            (SpanKind::Other, &["other", "chain", "span", "retriever"]),
        ],
    )
}

/// `Success` decides an outcome as `success` does.
pub(crate) fn score_name(name: Text) -> Text {
    if name.eq_ignore_ascii_case(SUCCESS_SCORE) { SUCCESS_SCORE.into() } else { name }
}

pub(crate) fn parse_judge(text: &str) -> Option<&'static str> {
    lookup(
        text,
        &[("human", &["human"]), ("model", &["model", "llm"]), ("rule", &["rule", "code"]), ("user", &["user"])],
    )
}

pub(crate) fn parse_sample(text: &str) -> Option<Sample> {
    lookup(text, &[(Sample::Random, &["random"]), (Sample::Chosen, &["chosen"])])
}

/// Where a span says only that it called a model, the model's name tells an embedding.
pub(crate) fn recognise_embedding(span: &mut Span) {
    if span.kind == SpanKind::Llm && span.model.as_ref().is_some_and(|model| model.contains("embed")) {
        span.kind = SpanKind::Embedding;
    }
}
