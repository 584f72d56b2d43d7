//! The tokens and the provider that a server lets in, from the environment and the configuration.

use anyhow::{Context, Result, ensure};
use tracelake_server::{AccessSettings, Right, Role, Token, TokenSettings};

use crate::config::{Config, resolve_secret};

const VARIABLES: [(&str, &[Right]); 3] = [
    ("TRACELAKE_TOKEN", &Right::ALL),
    ("TRACELAKE_READ_TOKEN", &[Right::Text]),
    ("TRACELAKE_WRITE_TOKEN", &[Right::Send]),
];

/// A secret may be missing if none of these roles has a use for it.
pub(crate) fn settings(config: &Config, roles: &[Role]) -> Result<AccessSettings> {
    let mut tokens = Vec::<Token>::new();
    let mut secrets = Vec::new();
    for (name, rights) in VARIABLES {
        let secret = std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_owned();
        if !secret.is_empty() {
            secrets.push((name, secret, rights));
        }
    }
    for (name, secret, _) in &secrets {
        // One secret may be in two of the variables.
        let alike = secrets.iter().filter(|(_, other, _)| other == secret);
        tokens.push(Token::new(name, Some(secret), &Vec::from_iter(alike.flat_map(|(.., rights)| *rights).copied())));
    }
    for settings in &config.token {
        let token = named_token(settings.clone(), roles)?;
        let is_taken = tokens.iter().any(|other| other.clashes_with(&token));
        ensure!(!is_taken, "the token `{}` has the name or the secret of another; give it its own", settings.name);
        tokens.push(token);
    }
    let mut provider = config.serve.oidc.clone();
    if let Some(provider) = provider.as_mut().filter(|_| roles.contains(&Role::Query)) {
        provider.validate()?;
        resolve_secret(&mut provider.client_secret)?;
    }
    Ok(AccessSettings {
        tokens,
        provider,
        session_lifetime: config.serve.session_lifetime,
        labels: config.ingest.keep_attributes.clone(),
        is_open_to_all: false,
    })
}

fn named_token(mut settings: TokenSettings, roles: &[Role]) -> Result<Token> {
    let sends = settings.rights.iter().any(|right| matches!(right, Right::Send | Right::Label));
    let is_needed = roles.contains(&Role::Query) || (sends && roles.contains(&Role::Ingest));
    match settings.secret.iter_mut().try_for_each(resolve_secret) {
        Ok(()) => Token::of(&settings),
        Err(_) if !is_needed => Ok(Token::new(&settings.name, None, &settings.rights)),
        Err(error) => Err(error).with_context(|| format!("for the token `{}`", settings.name)),
    }
}
