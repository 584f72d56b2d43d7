//! The `cluster` command, and the flags that send a query there. A build without the feature says how to get it.

#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use tracelake_query::Engine;

use super::Context;
use crate::Misuse;
use crate::arguments::Address;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake cluster scheduler
  tracelake cluster executor --scheduler 127.0.0.1:50050 --lake s3://traces/lake
  tracelake job cost_distribution --scheduler 127.0.0.1:50050 --lake s3://traces/lake")]
pub(crate) struct Args {
    #[command(subcommand)]
    part: Part,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Hand the stages of each query to the executors
    #[command(after_help = "Examples:
  tracelake cluster scheduler
  tracelake cluster scheduler --listen 0.0.0.0:50050 --host scheduler.internal --trusted-network")]
    Scheduler {
        /// Where executors and queries reach it
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50050")]
        listen: SocketAddr,
        #[command(flatten)]
        network: NetworkArgs,
    },
    /// Read the lake's files and run stages for a scheduler
    #[command(after_help = "Examples:
  tracelake cluster executor --scheduler 127.0.0.1:50050 --lake s3://traces/lake
  tracelake cluster executor --scheduler 127.0.0.1:50050 --listen 127.0.0.1:50061 --cores 4")]
    Executor {
        /// The scheduler to work for
        #[arg(long, env = "TRACELAKE_SCHEDULER", value_name = "HOST:PORT", value_parser = scheduler)]
        scheduler: Address,
        /// Where the scheduler and other executors reach it; it also takes the next port
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
        listen: SocketAddr,
        /// How many tasks it runs at once [default: one for each core]
        #[arg(long, value_name = "N")]
        cores: Option<NonZeroUsize>,
        /// Where it keeps the rows that pass between stages [default: the temporary folder]
        #[arg(long, value_name = "FOLDER")]
        scratch: Option<PathBuf>,
        #[command(flatten)]
        network: NetworkArgs,
    },
}

#[derive(clap::Args)]
struct NetworkArgs {
    /// The name or IP address by which other machines reach this one [default: that of --listen]
    #[arg(long)]
    host: Option<String>,
    /// Listen beyond this machine without TRACELAKE_CLUSTER_TOKEN
    #[arg(long)]
    trusted_network: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// Run on the cluster of this `tracelake cluster scheduler`
    #[arg(long, env = "TRACELAKE_SCHEDULER", value_name = "HOST:PORT", value_parser = scheduler)]
    scheduler: Option<Address>,
    /// How many tasks each stage is cut into there; give at least the executors' cores together
    #[arg(long, value_name = "N", default_value = "16", requires = "scheduler", value_parser = clap::value_parser!(u16).range(1..))]
    partitions: u16,
}

/// Ballista's own clients write a URL.
fn scheduler(text: &str) -> Result<Address, &'static str> {
    ["http://", "df://"]
        .iter()
        .find_map(|scheme| text.strip_prefix(scheme))
        .unwrap_or(text)
        .trim_end_matches('/')
        .parse()
}

#[cfg(feature = "cluster")]
impl NetworkArgs {
    fn node(self, listen: SocketAddr) -> Result<tracelake_cluster::Node> {
        let ip = listen.ip();
        let token = tracelake_cluster::Token::from_environment()?;
        if !ip.is_loopback() && !self.trusted_network && !token.is_set() {
            return Err(Misuse(format!("other machines can reach {listen}, and whoever reaches a cluster can read the lake and the executors' files; set TRACELAKE_CLUSTER_TOKEN, or keep the port to a private network and pass --trusted-network")).into());
        }
        let host = match self.host {
            Some(host) => host,
            None if ip.is_unspecified() => {
                return Err(Misuse(format!("{ip} names no machine; say how others reach this one with --host")).into());
            }
            None => ip.to_string(),
        };
        let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host };
        Ok(tracelake_cluster::Node { listen, host, token })
    }
}

#[cfg(feature = "cluster")]
pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    match args.part {
        Part::Scheduler { listen, network } => {
            let node = network.node(listen)?;
            let stop = super::serve::stop_on_signal()?;
            stop.run_until_cancelled(tracelake_cluster::run_scheduler(&node)).await.unwrap_or(Ok(()))
        }
        Part::Executor { scheduler, listen, cores, scratch, network } => {
            let executor = tracelake_cluster::Executor {
                node: network.node(listen)?,
                scheduler_host: scheduler.host,
                scheduler_port: scheduler.port,
                cores: cores.map(Into::into),
                scratch: scratch.unwrap_or_else(std::env::temp_dir),
            };
            executor.run(&context.open_lake().await?).await
        }
    }
}

#[cfg(not(feature = "cluster"))]
pub(super) async fn run(_: &Context, _: Args) -> Result<()> {
    Err(not_built())
}

#[cfg(not(feature = "cluster"))]
fn not_built() -> anyhow::Error {
    Misuse("this build cannot use a cluster; install one that can with `cargo install --locked --path crates/tracelake --features cluster`".into()).into()
}

impl ClusterArgs {
    pub(super) async fn engine(&self, context: &Context) -> Result<Engine> {
        match &self.scheduler {
            None => context.engine().await,
            #[cfg(feature = "cluster")]
            Some(scheduler) => {
                let token = tracelake_cluster::Token::from_environment()?;
                let cluster =
                    tracelake_cluster::Cluster::connect(&scheduler.to_string(), self.partitions.into(), token).await?;
                Ok(cluster.drive(context.engine().await?))
            }
            #[cfg(not(feature = "cluster"))]
            Some(_) => Err(not_built()),
        }
    }
}
