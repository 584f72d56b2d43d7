//! The price catalogue that a lake holds, and fetching a newer one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tracelake_assemble::Catalogue;
use tracelake_model::Time;
use tracelake_store::Lake;

const NOTE: &str = "catalogue.json";
/// It is small, so that servers can watch it.
const DIGEST_NOTE: &str = "catalogue-digest";
const CHECKED_NOTE: &str = "catalogue-checked";
const LARGEST: usize = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);
const RETRY_DELAY: Duration = Duration::from_secs(600);

/// The lake's own, unless the built-in one is newer.
pub(crate) async fn of(lake: &Lake) -> Result<Catalogue> {
    let stored: Option<Catalogue> = lake.notes.read(NOTE).await?;
    Ok(stored.filter(|stored| stored.date() >= Catalogue::default().date()).unwrap_or_default())
}

/// Changes whenever the lake gets other prices.
pub(crate) async fn digest(lake: &Lake) -> Result<Option<u64>> {
    Ok(lake.notes.read(DIGEST_NOTE).await?)
}

/// Stores the catalogue in a file or at a URL. It is dated today, since its data have no date.
pub(crate) async fn update(lake: &Lake, place: &str) -> Result<Catalogue> {
    let today = lake.now().to_utc().date_naive();
    let url = reqwest::Url::parse(place).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    // A URL may hold a secret, so only its host is shown and stored.
    let source = match &url {
        Some(url) => url.host_str().unwrap_or_default().to_owned(),
        None => std::path::Path::new(place).file_name().unwrap_or_default().to_string_lossy().into_owned(),
    };
    let json = match &url {
        Some(url) => download(url.clone()).await.with_context(|| {
            format!("cannot fetch prices from {source}; without a network, download the file and give its path")
        })?,
        None => std::fs::read(place).with_context(|| format!("cannot read {place}"))?,
    };
    let json = json.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&json);
    let catalogue = Catalogue::parse(json, &source, today).with_context(|| source.clone())?;
    let present = of(lake).await?;
    // A feed that is no longer kept up would otherwise put old prices back, under today's date.
    let is_stale = catalogue.latest_change(today).is_some_and(|day| Some(day) < present.latest_change(today));
    ensure!(
        url.is_none() || !is_stale,
        "the prices at {source} are older than those of {present}, so they were not stored; to use them all the same, download the file and give its path"
    );
    lake.notes.write(NOTE, &catalogue).await?;
    lake.notes.write(DIGEST_NOTE, &catalogue.digest()).await?;
    lake.wake_all().await?;
    Ok(catalogue)
}

async fn download(url: reqwest::Url) -> Result<Vec<u8>> {
    let answer = reqwest::Client::builder().timeout(PATIENCE).build()?.get(url).send().await;
    let mut answer = answer.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
    let mut json = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(reqwest::Error::without_url)? {
        json.extend(chunk);
        ensure!(json.len() <= LARGEST, "it is over {} MiB", LARGEST >> 20);
    }
    Ok(json)
}

/// The lake notes the last update, so restarts and other servers add none.
pub(crate) async fn update_daily(lake: Lake, place: String) {
    loop {
        if let Err(error) = update_if_due(&lake, &place).await {
            tracing::error!("cannot update the prices: {error:#}");
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

async fn update_if_due(lake: &Lake, place: &str) -> Result<()> {
    if lake.notes.read::<Time>(CHECKED_NOTE).await?.is_none_or(|last| last.plus(DAY) <= lake.now()) {
        let catalogue = update(lake, place).await?;
        lake.notes.write(CHECKED_NOTE, &lake.now()).await?;
        tracing::info!("the price catalogue is now {catalogue}");
    }
    Ok(())
}
