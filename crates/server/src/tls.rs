//! A certificate that can be renewed while the server runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

const READING_INTERVAL: Duration = Duration::from_secs(2);

#[expect(deprecated, reason = "it lacks post-quantum key exchange, and is the one library that the clients also use")]
fn ciphers() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The `[serve.tls]` section of the configuration. Both files are PEM.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl TlsSettings {
    fn read(&self) -> Result<CertifiedKey> {
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect);
        let chain = chain.with_context(|| format!("cannot read certificates from {}", self.certificate.display()))?;
        let key = PrivateKeyDer::from_pem_file(&self.key);
        let key =
            key.with_context(|| format!("cannot read a private key without a password from {}", self.key.display()))?;
        CertifiedKey::from_der(chain, key, &ciphers())
            .context("serve.tls.key is not the key of the first certificate in serve.tls.certificate")
    }
}

#[derive(Debug)]
pub struct Certificate {
    settings: TlsSettings,
    current: RwLock<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

impl Certificate {
    pub fn read(settings: TlsSettings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { current: RwLock::new(settings.read()?.into()), settings }))
    }

    pub(crate) fn acceptor(self: &Arc<Self>, protocols: &[&str]) -> Result<TlsAcceptor> {
        let config = ServerConfig::builder_with_provider(ciphers().into()).with_safe_default_protocol_versions()?;
        let mut config = config.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();
        Ok(Arc::new(config).into())
    }

    /// The two files are seldom replaced at one instant, so the old pair serves until the new one fits.
    pub(crate) async fn keep_current(self: Arc<Self>) {
        let mut failures = 0;
        loop {
            tokio::time::sleep(READING_INTERVAL).await;
            let read = self.settings.read();
            failures = if read.is_ok() { 0 } else { failures + 1 };
            match read {
                Ok(new) if new.cert != self.current.read().cert => {
                    *self.current.write() = new.into();
                    tracing::info!("the certificate has been renewed");
                }
                Err(error) if failures == 2 => tracing::warn!("{error:#}; the earlier certificate stays in use"),
                _ => {}
            }
        }
    }
}
