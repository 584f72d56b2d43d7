use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::{
    alerts, canary, cluster, completions, demo, doctor, drift, erase, explain, generate, ingest, job, judge, prices,
    report, schema, serve, settings, sql, trace,
};
use crate::output::Format;

/// Success rates, costs and drift from LLM-agent traces.
#[derive(Parser)]
#[command(name = "tracelake", version, after_help = "To see it work with nothing else installed: tracelake demo")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The lake's folder or URL [default: lake]
    #[arg(long, global = true, env = "TRACELAKE_LAKE", value_name = "PATH_OR_URL", help_heading = "Global options")]
    pub(crate) lake: Option<String>,
    /// A TOML file of settings
    #[arg(long, global = true, env = "TRACELAKE_CONFIG", value_name = "FILE", help_heading = "Global options")]
    pub(crate) config: Option<PathBuf>,
    /// How results are printed [default: table]
    #[arg(long, global = true, value_enum, help_heading = "Global options")]
    pub(crate) format: Option<Format>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the whole pipeline on synthetic traffic
    Demo(demo::Args),
    /// Take in OTLP and Kafka for good, and serve the dashboard, SQL, verdicts and alerts
    Serve(serve::Args),
    /// Load files, standard input, or Kafka topics up to their present end
    Ingest(ingest::Args),
    /// Run one query, or open a prompt
    Sql(sql::Args),
    /// Let an assistant read the lake, by the Model Context Protocol on standard input and output
    #[command(
        after_help = "`serve` has the same at /mcp.\n\nExamples:\n  tracelake mcp --lake /var/lib/tracelake/lake"
    )]
    Mcp,
    /// Run an analysis, or list them
    Job(job::Args),
    /// Say whether to promote a release, roll it back, or wait
    Canary(canary::Args),
    /// Say what accounts for a change in a metric, between two periods or two releases
    Explain(explain::Args),
    /// Score a sample of tasks with the configured judges
    Judge(judge::Args),
    /// Report what was spent in a week or a range, what changed and why
    Report(report::Args),
    /// Show how much of each budget is used
    #[command(after_help = "Examples:\n  tracelake budgets --config tracelake.toml")]
    Budgets,
    /// List alerts, silence them, or say what is normal
    Alerts(alerts::Args),
    /// Show which series have drifted from their recent past
    Drift(drift::Args),
    /// Show one task's conversation and spans, and how each was counted
    Trace(trace::Args),
    /// Say how far the numbers can be trusted
    Doctor(doctor::Args),
    /// Keep the price catalogue up to date
    #[command(subcommand, after_help = "Examples:\n  tracelake prices update")]
    Prices(prices::Action),
    /// Derive tasks and calls anew from the stored spans and scores
    #[command(after_help = "Examples:\n  tracelake rebuild --config new-prices.toml")]
    Rebuild,
    /// Merge small files, expire rows under [retention], and delete what no table needs
    #[command(
        after_help = "`serve` does all this by itself.\n\nExamples:\n  tracelake maintain --config tracelake.toml"
    )]
    Maintain,
    /// Remove the data of some users, sessions or traces from every table and its files
    Forget(erase::ForgetArgs),
    /// Mask the secrets in what is already stored
    #[command(
        after_help = "It cannot be undone.\n\nExamples:\n  tracelake mask --dry-run\n  tracelake mask --config tracelake.toml"
    )]
    Mask(erase::DryRun),
    /// Set aside the files that are damaged or missing, and record what was lost
    #[command(
        after_help = "If there is a backup, copy the files from that instead.\n\nExamples:\n  tracelake repair --dry-run"
    )]
    Repair(erase::DryRun),
    /// Check the lake's files, offsets and derived tables; exits 1 on a problem
    #[command(after_help = "Examples:\n  tracelake verify --lake s3://traces/lake")]
    Verify,
    /// Write seeded synthetic traffic to a file or a topic
    Generate(generate::Args),
    /// Run a scheduler or an executor, for queries that are too large for one machine
    Cluster(cluster::Args),
    /// Write a configuration file, with its settings explained and commented out
    Init(settings::InitArgs),
    /// Check a configuration file
    #[command(subcommand, after_help = "Examples:\n  tracelake config check tracelake.toml")]
    Config(settings::ConfigAction),
    /// Print a table's columns, or the JSON Schema of a flat record
    Schema(schema::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
    /// For `serve` alone
    #[command(hide = true)]
    SqlWorker,
}
