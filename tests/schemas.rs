//! `schemas/` is written from the code.

use arrow::datatypes::{DataType, Field};
use serde_json::json;
use tracelake_model::{Alert, Call, Judgement, Price, Reject, Row, ScheduledResult, Score, Span, Task, VerdictRecord};

use crate::support::{Sandbox, assert_generated, read_json, repository};

fn check<R: Row>(table: &str) {
    let schema = R::schema();
    let type_of = |field: &Field| match field.data_type() {
        DataType::Dictionary(_, values) => values.to_string(),
        plain => plain.to_string(),
    };
    let column = |((name, description), field): (&(&str, &str), &arrow::datatypes::FieldRef)| json!({ "name": name, "type": type_of(field), "description": description });
    let columns: Vec<_> =
        R::COLUMNS.iter().zip(schema.fields()).map(column).map(|column| format!("  {column}")).collect();
    assert_generated(&format!("schemas/{table}.json"), &format!("[\n{}\n]\n", columns.join(",\n")));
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
    check::<Judgement>("judgements");
}

#[test]
fn the_record_schema_lists_the_fields_that_can_be_mapped() {
    let run = Sandbox::new().sh("ingest - --map nonsense=x").exits(2);
    let fields: Vec<_> = run.err.trim().split("the fields are ").nth(1).unwrap().split(", ").collect();
    let schema = read_json(repository().join("schemas/record.schema.json"));
    assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), fields);
}

#[test]
fn the_binary_holds_every_schema() {
    let sandbox = Sandbox::new();
    let names = sandbox.sh("schema").exits(0).out;
    assert_eq!(names.lines().count(), repository().join("schemas").read_dir().unwrap().count());
    for (name, file) in [("record", "record.schema.json"), ("tasks", "tasks.json")] {
        let printed: serde_json::Value =
            serde_json::from_str(&sandbox.sh(&format!("schema {name}")).exits(0).out).unwrap();
        assert_eq!(printed, read_json(repository().join("schemas").join(file)));
    }
    sandbox.sh("schema task").exits(2).says("choose from alerts, calls");
}
