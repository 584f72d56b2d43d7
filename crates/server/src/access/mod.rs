//! Who is asking, and what they may do. `docs/security.md` describes it.
//!
//! A request shows a token, or the cookie of a `session` that began with a token or with an OpenID `provider`. The
//! [`Door`] turns either into a [`Holder`] of `rights`.

mod provider;
mod rights;
mod seal;
mod session;
mod token;

use std::time::Duration;

use anyhow::Result;
use tracelake_mask::Labels;
use tracelake_query::Sight;
use tracelake_store::Lake;

pub use self::provider::ProviderSettings;
pub(crate) use self::provider::{CALLBACK, Provider, Visit};
pub(crate) use self::rights::Holder;
pub use self::rights::Right;
use self::seal::Seal;
use self::session::{Endings, Origin, Session};
pub use self::token::{Token, TokenSettings};

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub struct AccessSettings {
    pub tokens: Vec<Token>,
    pub provider: Option<ProviderSettings>,
    pub session_lifetime: Duration,
    /// The attributes, beyond the usual ones, that the right `figures` reads.
    pub labels: Labels,
    /// Whether a server without tokens is meant to be reached from elsewhere.
    pub is_open_to_all: bool,
}

impl AccessSettings {
    /// Once there is a token or a provider, nothing but the health checks is open.
    pub fn is_open(&self) -> bool {
        self.tokens.is_empty() && self.provider.is_none()
    }
}

pub(crate) struct Door {
    pub(crate) settings: AccessSettings,
    lake: Lake,
    secret: String,
    endings: Endings,
}

impl Door {
    pub(crate) async fn new(settings: AccessSettings, lake: &Lake) -> Result<Self> {
        let secret = if settings.is_open() { String::new() } else { lake.secret().await? };
        Ok(Self { settings, lake: lake.clone(), secret, endings: Endings::new(lake) })
    }

    /// Whoever shows nothing.
    pub(crate) fn anyone(&self) -> Option<Holder> {
        self.settings.is_open().then(Holder::of_everything)
    }

    pub(crate) fn holder_of_token(&self, given: &str) -> Option<Holder> {
        self.anyone().or_else(|| Some(self.token(given)?.holder()))
    }

    fn token(&self, given: &str) -> Option<&Token> {
        self.settings.tokens.iter().find(|token| token.is(given.trim()))
    }

    pub(crate) fn sight_of(&self, holder: &Holder) -> Sight {
        Sight {
            only_labels: (!holder.may(Right::Text)).then(|| self.settings.labels.clone()),
            withholds_audit: !holder.may(Right::Admin),
        }
    }

    pub(crate) fn seal(&self, purpose: &str) -> Seal {
        Seal::new(&self.secret, purpose)
    }

    /// The cookie's value, if the token reads anything.
    pub(crate) fn begin_with_token(&self, given: &str) -> Option<(Holder, String)> {
        let token = self.token(given)?;
        self.begin(&token.name, Origin::Token(self.seal("token").mark(&token.digest?)))
    }

    /// The same for someone whom the provider has vouched for.
    pub(crate) fn begin_in_groups(&self, name: &str, mut groups: Vec<String>) -> Option<(Holder, String)> {
        groups.retain(|group| {
            self.settings.provider.as_ref().is_some_and(|provider| provider.groups.contains_key(group))
        });
        self.begin(name, Origin::Groups(groups))
    }

    fn begin(&self, name: &str, origin: Origin) -> Option<(Holder, String)> {
        let session = Session::new(name, origin, self.lake.now());
        let holder = self.holder_of(&session).filter(|holder| holder.may(Right::Figures))?;
        Some((holder, self.seal("session").close(&session)))
    }

    /// The rights are those that the settings give now, so a token that has changed has no session.
    fn holder_of(&self, Session { name, origin, .. }: &Session) -> Option<Holder> {
        match origin {
            Origin::Token(mark) => {
                let is_its =
                    |token: &&Token| token.digest.is_some_and(|digest| self.seal("token").mark(&digest) == *mark);
                self.settings.tokens.iter().find(is_its).map(Token::holder)
            }
            Origin::Groups(groups) => {
                Some(Holder { name: Some(name.into()), rights: self.settings.provider.as_ref()?.rights_of(groups) })
            }
        }
    }

    pub(crate) async fn holder_of_session(&self, cookie: &str) -> Option<Holder> {
        let session: Session = self.seal("session").open(cookie)?;
        let has_expired = self.lake.now() >= session.began.plus(self.settings.session_lifetime);
        if has_expired || self.endings.include(&session).await { None } else { self.holder_of(&session) }
    }

    pub(crate) async fn end_session(&self, cookie: &str) -> Result<()> {
        match self.seal("session").open::<Session>(cookie) {
            Some(session) => self.endings.add(&session.id, self.settings.session_lifetime).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn end_sessions_of(&self, name: &str) -> Result<()> {
        self.endings.add(name, self.settings.session_lifetime).await
    }
}
