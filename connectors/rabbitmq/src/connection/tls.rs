//! The URI's TLS parameters, as a rustls configuration.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lapin::tcp::RustlsConnector;
use lockgate_connector::{AllowedPaths, Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

pub struct Tls {
    pub server_name: String,
    pub verifies: bool,
    /// If it is named, the system's authorities are not trusted.
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    /// By default, in the certificate's file.
    pub key: Option<PathBuf>,
    allowed: AllowedPaths,
}

fn unusable(parameter: &str, path: &Path, cause: impl Display) -> Error {
    Error::Fatal(format!("cannot use the {parameter} {}: {cause}", path.display()))
}

impl Tls {
    pub fn new(host: &str, allowed: AllowedPaths) -> Self {
        Self { server_name: host.to_owned(), verifies: true, authorities: None, certificate: None, key: None, allowed }
    }

    /// Reads the files anew, so that renewed certificates count from the next connection.
    pub fn connector(&self) -> Result<RustlsConnector> {
        let provider = aws_lc_rs::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Error::Fatal(error.to_string()))?;
        let builder = match self.verifies {
            true => builder.with_root_certificates(self.roots()?),
            false => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer(algorithms))),
        };
        let Some(certificate) = &self.certificate else { return Ok(builder.with_no_client_auth().into()) };
        let (chain, path) = (self.certificates("certfile", certificate)?, self.key.as_ref().unwrap_or(certificate));
        let key = PrivateKeyDer::from_pem_slice(&self.read("keyfile", path)?).map_err(|_| {
            unusable("keyfile", path, "it holds no unencrypted PEM key; `openssl pkey -in OLD -out NEW` makes one")
        })?;
        builder.with_client_auth_cert(chain, key).map(Into::into).map_err(|error| unusable("keyfile", path, error))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.authorities {
            Some(path) => self.certificates("cacertfile", path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(roots)
    }

    /// The parser's own errors are left out of ours, since they quote the file.
    fn certificates(&self, parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.read(parameter, path)?).collect();
        found.ok().filter(|it| !it.is_empty()).ok_or_else(|| unusable(parameter, path, "it holds no PEM certificate"))
    }

    fn read(&self, parameter: &str, path: &Path) -> Result<Vec<u8>> {
        self.allowed.read_small(path).map_err(|error| unusable(parameter, path, error))
    }
}

/// For `verify=verify_none`.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
