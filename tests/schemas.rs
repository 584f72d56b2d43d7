//! `schemas/` is written from the code. To update it, run this test with `UPDATE_SCHEMAS=1`.

use serde_json::json;
use tracelake_model::{Alert, Call, Price, Reject, Row, ScheduledResult, Score, Span, Task, VerdictRecord};

use crate::support::{Sandbox, read_json, repository};

fn check<R: Row>(table: &str) {
    let schema = R::schema();
    let column = |((name, description), field): (&(&str, &str), &arrow::datatypes::FieldRef)| json!({ "name": name, "type": field.data_type().to_string(), "description": description });
    let columns: Vec<_> =
        R::COLUMNS.iter().zip(schema.fields()).map(column).map(|column| format!("  {column}")).collect();
    let (path, expected) =
        (repository().join(format!("schemas/{table}.json")), format!("[\n{}\n]\n", columns.join(",\n")));
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
}

#[test]
fn table_schemas_match_the_code() {
    check::<Span>("spans");
    check::<Score>("scores");
    check::<Reject>("rejects");
    check::<Task>("tasks");
    check::<Call>("calls");
    check::<Price>("prices");
    check::<Alert>("alerts");
    check::<VerdictRecord>("verdicts");
    check::<ScheduledResult>("results");
}

#[test]
fn the_record_schema_lists_the_fields_that_can_be_mapped() {
    let run = Sandbox::new().sh("ingest - --map nonsense=x").exits(2);
    let fields: Vec<_> = run.err.trim().split("the fields are ").nth(1).unwrap().split(", ").collect();
    let schema = read_json(repository().join("schemas/record.schema.json"));
    assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), fields);
}
