//! The interactive prompt of `sql`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Editor, Helper, Highlighter, Hinter, Validator};
use tokio::time::Instant;
use tracelake_query::records;
use tracelake_query::{Engine, Period};

use crate::output::{Format, counted, note};
use crate::results::OutputArgs;

const KEYWORDS: &str = "SELECT FROM WHERE GROUP ORDER LIMIT HAVING JOIN LEFT USING WITH DISTINCT FILTER OVER PARTITION CASE WHEN THEN ELSE UNION BETWEEN INTERVAL DESCRIBE EXPLAIN SHOW TABLES NULLS";
const NAMES: &str = "SELECT table_name FROM columns UNION SELECT column_name FROM columns UNION SELECT routine_name || '(' FROM information_schema.routines";

/// Keywords, tables, columns and functions.
#[derive(Helper, Hinter, Highlighter, Validator)]
struct Words(BTreeSet<String>);

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start =
            line[..cursor].trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_').len();
        let typed = line[start..cursor].to_lowercase();
        Ok((start, self.0.iter().filter(|word| word.to_lowercase().starts_with(&typed)).cloned().collect()))
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    std::fs::create_dir_all(state.join("tracelake")).ok()?;
    Some(state.join("tracelake/history"))
}

pub(super) async fn run(engine: &Engine, period: Period, format: Format) -> Result<()> {
    note(
        "End a query with ; and leave with Ctrl-D. Tab completes names, and Ctrl-C stops a query. Try SELECT * FROM columns;",
    );
    let names = records::collect(engine.sql(NAMES, Period::default()).await?).await?;
    let words = names.rows.iter().filter_map(|row| row[0].as_str()).chain(KEYWORDS.split(' '));
    let settings = rustyline::Config::builder().completion_type(CompletionType::List).max_history_size(1000)?;
    let mut editor = Editor::<Words, FileHistory>::with_config(settings.build())?;
    let history = history_file();
    editor.set_helper(Some(Words(words.map(Into::into).collect())));
    // The prompt works without a history, and there is none at first.
    let _ = history.as_ref().map(|file| editor.load_history(file));

    let mut query = String::new();
    loop {
        match editor.readline(if query.is_empty() { "tracelake> " } else { "        -> " }) {
            Ok(line) if query.is_empty() && ["exit", "quit", "\\q"].contains(&line.trim().trim_end_matches(';')) => {
                return Ok(());
            }
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => query += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => query.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if query.trim_end().ends_with(';') {
            editor.add_history_entry(query.trim_end())?;
            let _ = history.as_ref().map(|file| editor.append_history(file));
            execute(engine, &std::mem::take(&mut query), period, format).await;
        }
    }
}

async fn execute(engine: &Engine, query: &str, period: Period, format: Format) {
    let started = Instant::now();
    let rows = async { OutputArgs::default().write(Some(format), engine.sql(query, period).await?).await };
    note(&tokio::select! {
        rows = rows => match rows {
            Ok(rows) => format!("{} in {:.3} s", counted(rows as u64, "row"), started.elapsed().as_secs_f64()),
            Err(error) => format!("error: {error}"),
        },
        _ = tokio::signal::ctrl_c() => "Stopped.".into(),
    });
}
