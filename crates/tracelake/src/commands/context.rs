//! What every command is given: a lake's location, and the configuration with that lake's own rules.

use anyhow::Result;
use futures::TryStreamExt;
use tracelake_decode::Settings;
use tracelake_derive::{Freshness, RefreshSettings, Refresher, was_derived_by_default};
use tracelake_model::{AuditAction, AuditEntry};
use tracelake_query::Engine;
use tracelake_store::{Duty, Lake, LakeError, system_clock};

use crate::catalogue;
use crate::config::Config;
use crate::held::Held;
use crate::output::{Format, note};

const DEFAULT_LAKE: &str = "lake";

pub(crate) struct Context {
    pub(super) location: Option<String>,
    pub(crate) config: Config,
    pub(crate) format: Format,
    /// `None` without `--format`.
    pub(super) chosen_format: Option<Format>,
    /// Whether the lake's tasks were derived under rules that it does not hold, and that no file gives.
    pub(super) lacks_rules: bool,
    /// Whether the lake holds no rules, and may have been set to keep no text.
    may_forbid_text: bool,
}

impl Context {
    pub(super) fn new(config: Config, location: Option<String>, chosen_format: Option<Format>) -> Self {
        Self {
            location,
            config,
            format: chosen_format.unwrap_or_default(),
            chosen_format,
            lacks_rules: false,
            may_forbid_text: false,
        }
    }

    pub(super) fn location(&self) -> &str {
        self.location.as_deref().unwrap_or(DEFAULT_LAKE)
    }

    pub(super) async fn with_lakes_rules(mut self) -> Result<Self> {
        match Lake::open(self.location(), system_clock()).await {
            Ok(lake) => self.take_rules_of(&lake).await?,
            Err(LakeError::Missing(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(self)
    }

    /// The lake's rules apply wherever the file names none. Nothing is written.
    pub(super) async fn take_rules_of(&mut self, lake: &Lake) -> Result<()> {
        let (held, catalogue) = futures::try_join!(Held::read(lake), catalogue::of(lake))?;
        let is_unset = held.is_none() && self.config.named.is_none();
        self.lacks_rules = is_unset && !was_derived_by_default(lake).await?;
        self.may_forbid_text = is_unset && has_spans_but_no_text(lake).await?;
        self.config.catalogue = catalogue;
        self.config.hold(&self.changed_by_file(held.as_ref()))?;
        self.config.ingest.keep_text &= !self.may_forbid_text;
        Ok(())
    }

    fn changed_by_file(&self, held: Option<&Held>) -> Held {
        held.cloned().unwrap_or_default().changed_by(&self.config.named.clone().unwrap_or_default())
    }

    /// For a command that only reads.
    pub(super) async fn open_lake(&self) -> Result<Lake> {
        Ok(Lake::open(self.location(), system_clock()).await?)
    }

    /// For a command that writes to a lake which must exist.
    pub(super) async fn open_lake_to_write(&self) -> Result<Lake> {
        self.open_lake().await?;
        self.open_or_create_lake().await
    }

    /// Migrates the lake, and stores the file's rules in it.
    pub(super) async fn open_or_create_lake(&self) -> Result<Lake> {
        let lake = Lake::open_or_create(self.location(), system_clock()).await?;
        self.store_rules(&lake).await?;
        Ok(lake)
    }

    pub(super) async fn store_rules(&self, lake: &Lake) -> Result<()> {
        if self.may_forbid_text {
            note(
                "warning: this lake holds no settings and no prompts, so none will be stored until a command is given a file with --config",
            );
        }
        if self.lacks_rules {
            note(
                "warning: this lake does not hold the prices and settings that its tasks were derived under. Those tasks stay as they are, and new ones get the defaults, until a command is given them with --config",
            );
        }
        if self.lacks_rules || self.may_forbid_text {
            return Ok(());
        }
        let earlier = Held::read(lake).await?;
        let held = self.changed_by_file(earlier.as_ref());
        if earlier.as_ref() != Some(&held) {
            held.write(lake).await?;
        }
        let changes = held.changes_since(&earlier.unwrap_or_default());
        if !changes.is_empty() {
            lake.wake_all().await?;
        }
        for change in changes {
            note(&format!("Changed the lake's {change}."));
        }
        Ok(())
    }

    /// With the lake's own key for masking.
    pub(super) async fn ingest_settings(&self, lake: &Lake) -> Result<Settings> {
        let settings = self.config.ingest.clone();
        Ok(Settings { mask: settings.mask.with_key(lake.secret().await?.as_bytes()), ..settings })
    }

    /// Notes in the table `audit` what the user of this command has done.
    pub(super) async fn audit(&self, lake: &Lake, action: AuditAction, detail: &str) -> Result<()> {
        let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
        let actor =
            std::env::var("SUDO_USER").ok().or(user).unwrap_or_else(|| format!("uid {}", nix::unistd::getuid()));
        let entry = AuditEntry {
            time: lake.now(),
            actor: Some(actor.into()),
            action,
            via: "cli".into(),
            detail: Some(detail.into()),
        };
        Ok(lake.audit.append(&[entry]).await?)
    }

    pub(super) fn refresh_settings(&self) -> RefreshSettings {
        RefreshSettings { keeps_stored_rows: self.lacks_rules, ..RefreshSettings::default() }
    }

    pub(super) fn refresher(&self, lake: &Lake) -> Refresher {
        Refresher::new(lake, self.config.rules(), self.refresh_settings())
    }

    /// Opens the lake for queries, and says so if their answers would be out of date.
    pub(super) async fn engine(&self) -> Result<Engine> {
        let lake = self.open_lake().await?;
        let rules = self.config.rules();
        let freshness = Freshness::of(&lake, &rules).await?;
        if freshness.unread_since.is_some() && !Duty::Refresh.is_taken(&lake).await? {
            note(
                "warning: some stored spans or scores are not yet in `tasks`, and no server is adding them; run `tracelake maintain`",
            );
        }
        if !freshness.follows_rules {
            note(
                "warning: some of `tasks` was derived under other prices or settings than these, or by an older tracelake; `tracelake maintain` or a server applies these",
            );
        }
        Ok(Engine::new(&lake, rules)?)
    }
}

/// Goes by the newest files.
async fn has_spans_but_no_text(lake: &Lake) -> Result<bool> {
    const FILES_SEARCHED: usize = 8;
    let snapshot = lake.spans.snapshot().await?;
    for file in snapshot.files().iter().rev().take(FILES_SEARCHED) {
        let mut batches = lake.spans.scan(file, |name| ["input", "output", "content"].contains(&name), None).await?;
        while let Some(batch) = batches.try_next().await? {
            if batch.columns().iter().any(|texts| texts.null_count() < texts.len()) {
                return Ok(false);
            }
        }
    }
    Ok(!snapshot.files().is_empty())
}
