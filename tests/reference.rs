//! The reference pages of `docs/` are written from what the binary says of itself.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_generated};

const NOTICE: &str = "<!-- Written by tests/reference.rs. Change the code, and run it with UPDATE_GENERATED=1. -->";

/// Each command's words and its help, parents first.
fn helps(sandbox: &Sandbox, words: &[&str]) -> Vec<(String, String)> {
    let mut command = sandbox.command(&[words, &["-h"]].concat());
    let help = crate::support::succeeds(command.env_clear().env("COLUMNS", "130"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let below = names.filter(|name| *name != "help").flat_map(|name| helps(sandbox, &[words, &[name]].concat()));
    [(words.join(" "), help.clone())].into_iter().chain(below).collect()
}

#[test]
fn the_commands_page_is_the_help() {
    let mut page = format!(
        "# Commands\n\n{NOTICE}\n\nExit codes are 0 for success, 1 for a failure, and 2 for a wrong command line or configuration. `canary` and `ingest` have more.\n"
    );
    for (words, help) in helps(&Sandbox::new(), &[]) {
        let is_shown = |part: &&str| words.is_empty() || !part.starts_with("Global options:");
        let parts: Vec<_> = help.trim_end().split("\n\n").filter(is_shown).collect();
        let lines: Vec<_> = parts.join("\n\n").lines().map(|line| line.trim_end().to_owned()).collect();
        let heading = if words.is_empty() { String::new() } else { format!("\n## {words}\n") };
        page += &format!("{heading}\n```text\n{}\n```\n", lines.join("\n"));
    }
    assert_generated("docs/commands.md", &page);
}

#[test]
fn every_command_has_examples_that_it_accepts() {
    let sandbox = Sandbox::new();
    let all = helps(&sandbox, &[]);
    assert!(all.iter().any(|(words, _)| words == "alerts silence"));
    for (words, help) in &all[1..] {
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("`{words}` has no examples"));
        for example in examples.trim_end().replace("\n  --", " --").split("  tracelake ").skip(1) {
            assert!(example.starts_with(words) || words == "cluster", "{example} is no example of {words}");
            // Arguments are read in order, so help is shown only if all before it were known.
            let example = example.split(" > ").next().unwrap().replace('\n', " ");
            let script = format!("\"$0\" {example} --help");
            crate::support::succeeds(std::process::Command::new("sh").args([
                "-c",
                &script,
                env!("CARGO_BIN_EXE_tracelake"),
            ]));
        }
    }
}

fn markdown(columns: &[&str], rows: &[&Value]) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let cell =
        |(index, value): (usize, &str)| if index == 0 { format!("`{value}`") } else { value.replace('|', "\\|") };
    let cells =
        |row: &&Value| line(columns.iter().map(|column| row[column].as_str().unwrap()).enumerate().map(cell).collect());
    let head = line(columns.iter().map(|column| column.replace('_', " ")).collect());
    format!("{head}{}|\n{}", "|---".repeat(columns.len()), rows.iter().map(cells).collect::<String>())
}

#[test]
fn the_tables_page_is_the_catalogue() {
    let sandbox = Sandbox::with(&[json!({ "success": true })]);
    let columns = sandbox.sql("SELECT * FROM columns");
    let mut page = format!(
        "# Tables and jobs\n\n{NOTICE}\n\n[SQL and jobs](sql.md) shows how to use them.\n\n## Jobs\n\n`tracelake job NAME --show` prints a job's SQL, whose comments define its columns.\n\n"
    );
    page += &markdown(&["name", "summary", "parameters"], &sandbox.rows("job").iter().collect::<Vec<_>>());
    for table in columns.chunk_by(|a, b| a["table_name"] == b["table_name"]) {
        let described = markdown(&["column_name", "data_type", "description"], &table.iter().collect::<Vec<_>>());
        page += &format!("\n## {}\n\n{described}", table[0]["table_name"].as_str().unwrap());
    }
    assert_generated("docs/tables.md", &page);
}
