//! libpq's SSL modes and certificate files, as a rustls configuration.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::Fault;
use super::verify::Verifier;

/// Far above a bundle of every public root certificate.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The first byte of any DER certificate or key.
const DER_SEQUENCE: u8 = 0x30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    pub const NAMES: &[&str] = &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
    const ALL: [Self; 6] = [Self::Disable, Self::Allow, Self::Prefer, Self::Require, Self::VerifyCa, Self::VerifyFull];
}

impl FromStr for SslMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let index = Self::NAMES.iter().position(|name| name.eq_ignore_ascii_case(text));
        index
            .map(|index| Self::ALL[index])
            .ok_or_else(|| format!("\"{text}\" is not one of {}", Self::NAMES.join(", ")))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct TlsSettings {
    pub mode: SslMode,
    /// The word `system` stands for the operating system's roots, as in libpq.
    pub root_cert: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsSettings {
    /// Reads the files anew, so that renewed certificates count from the next connection.
    pub fn client_config(&self) -> Result<ClientConfig, Fault> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier::new(self.roots()?, self.mode == SslMode::VerifyFull, &provider);
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| Fault::Lasting(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        match (&self.cert, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(key)) => {
                Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity(cert, key, &provider)?))))
            }
            _ => Err(Fault::Lasting("a client certificate and its key go together; set both or neither".to_owned())),
        }
    }

    /// The certificates to trust; `None` where the mode does not verify.
    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>, Fault> {
        let file = self.root_cert.as_deref().filter(|path| *path != "system");
        match (self.mode, file) {
            (SslMode::Disable | SslMode::Allow | SslMode::Prefer, _) => Ok(None),
            (SslMode::Require, _) if self.root_cert.is_none() => Ok(None),
            (_, Some(file)) => certificates(file, "root certificate").map(Some),
            (SslMode::VerifyFull, None) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            // Anyone can get a certificate from a public root, so only the name tells servers apart.
            (_, None) => Err(Fault::Lasting(
                "this SSL mode needs a root certificate file; name one, or choose \"verify-full\" to use the system's"
                    .to_owned(),
            )),
        }
    }
}

fn unusable(what: &str, path: &Path, cause: impl std::fmt::Display) -> Fault {
    Fault::Lasting(format!("cannot use the {what} {}: {cause}", path.display()))
}

fn read(path: &Path, what: &str) -> Result<Vec<u8>, Fault> {
    let metadata = path.metadata().map_err(|error| unusable(what, path, error))?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(unusable(what, path, format_args!("it is not a file of at most {} MB", MAX_FILE_BYTES >> 20)));
    }
    File::open(path)
        .and_then(|file| lockgate_connector::read_capped(file, MAX_FILE_BYTES))
        .map_err(|error| unusable(what, path, error))
}

/// The parser's own errors are left out of ours, since they quote the file.
fn certificates(path: &Path, what: &str) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let bytes = read(path, what)?;
    match CertificateDer::pem_slice_iter(&bytes).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ if bytes.first() == Some(&DER_SEQUENCE) => Ok(vec![bytes.into()]),
        _ => Err(unusable(what, path, "it holds no PEM or DER certificate")),
    }
}

fn identity(cert: &Path, key: &Path, provider: &CryptoProvider) -> Result<CertifiedKey, Fault> {
    let bytes = read(key, "client key")?;
    let der = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    let signer = der.and_then(|der| provider.key_provider.load_private_key(der).ok()).ok_or_else(|| {
        unusable("client key", key, "it holds no unencrypted PEM or DER key; `openssl pkey -in OLD -out NEW` makes one")
    })?;
    let identity = CertifiedKey::new(certificates(cert, "client certificate")?, signer);
    // Other outcomes pass: rustls cannot parse a version 1 certificate, which the server may accept.
    if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
        return Err(unusable("client key", key, "it does not belong to the client certificate"));
    }
    Ok(identity)
}
