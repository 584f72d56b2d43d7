use anyhow::Result;
use tracelake_query::workers::Workers;
use tracelake_server::Tools;

use super::{Context, serve};

pub(super) async fn run(context: &Context) -> Result<()> {
    let config = &context.config;
    let workers = Workers::new(serve::worker_launch(config, context.location())?, config.serve.sql);
    let tools = Tools::new(
        context.engine().await?,
        workers,
        config.jobs.folder.clone(),
        config.canary.clone(),
        config.serve.url.clone(),
    );
    Ok(tools.serve_standard_input().await?)
}
