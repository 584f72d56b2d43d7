//! tracelake, DuckDB and ClickHouse on the same generated traffic. It fails if their answers differ.
//!
//! `cargo bench --bench peers [-- PART...]`, where the parts are `messy`, `plain`, `text`, `large` and `live`.
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod files;
mod kafka;
mod live;
mod peer;
#[path = "../support/mod.rs"]
mod support;
mod traffic;

use anyhow::Result;

use crate::traffic::Traffic;

fn heading(title: &str) {
    println!(
        "\n## {title}\n\n| What | tracelake | DuckDB | ClickHouse | Times better than the better peer |\n|---|--:|--:|--:|--:|"
    );
}

/// Less is better.
fn row(name: &str, ours: f64, theirs: [f64; 2]) {
    let shown = |value: f64| format!("{value:.*}", if value < 1.0 { 3 } else { 2 });
    let [duckdb, clickhouse] = theirs.map(shown);
    println!("| {name} | {} | {duckdb} | {clickhouse} | {:.2} |", shown(ours), theirs[0].min(theirs[1]) / ours);
}

fn own_row(name: &str, ours: f64) {
    println!("| {name} | {ours:.*} | | | |", if ours < 100.0 { 3 } else { 0 });
}

fn main() -> Result<()> {
    if support::is_measuring()? || kafka::is_discarding()? {
        return Ok(());
    }
    let parts: Vec<String> = std::env::args().skip(1).filter(|part| !part.starts_with('-')).collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let messy = Traffic { days: 1, has_text: false, is_plain: false, rounds: 3 };
    if is_wanted("messy") {
        heading("A million spans");
        kafka::compare(messy, files::compare(messy)?)?;
    }
    if is_wanted("plain") {
        heading("Plain traffic");
        let plain = Traffic { is_plain: true, ..messy };
        kafka::compare(plain, files::compare(plain)?)?;
    }
    if is_wanted("live") {
        heading("Live traffic");
        live::measure()?;
    }
    if is_wanted("text") {
        heading("A million spans with prompt text");
        files::compare(Traffic { has_text: true, rounds: 1, ..messy })?;
    }
    if is_wanted("large") {
        heading("Ten million spans");
        files::compare(Traffic { days: 10, rounds: 1, ..messy })?;
    }
    Ok(())
}
