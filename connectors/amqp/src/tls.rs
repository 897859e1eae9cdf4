//! TLS, always with the server's certificate and name verified.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use lockgate_connector::{AllowedPaths, Error, Kind, OptionSpec, Options, Result};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

const CA: &str = "ssl.ca.location";
const CERTIFICATE: &str = "ssl.certificate.location";
const KEY: &str = "ssl.key.location";

#[derive(Clone)]
pub struct Tls {
    readable: AllowedPaths,
    ca: Option<String>,
    identity: Option<(String, String)>,
}

fn unusable(option: &str, cause: impl Display) -> Error {
    Error::Fatal(format!("cannot use the file of {option}: {cause}"))
}

impl Tls {
    pub const OPTIONS: [OptionSpec; 3] = [
        OptionSpec::new(
            CA,
            Kind::Text,
            "A PEM file of the certificates to trust in place of the system's, within `files.readable.paths`.",
        ),
        OptionSpec::new(CERTIFICATE, Kind::Text, "A PEM file with the client's certificate."),
        OptionSpec::new(KEY, Kind::Text, "A PEM file with that certificate's unencrypted key."),
    ];

    pub fn read(options: &Options) -> Self {
        let [ca, certificate, key] = [CA, CERTIFICATE, KEY].map(|name| options.get(name).map(str::to_owned));
        if certificate.is_some() != key.is_some() {
            options.reject(KEY, format!("goes together with {CERTIFICATE}; set both or neither"));
        }
        Self { readable: options.files().readable, ca, identity: certificate.zip(key) }
    }

    pub fn names_files(&self) -> bool {
        self.ca.is_some() || self.identity.is_some()
    }

    /// Reads the files anew, so that renewed certificates count from the next connection.
    pub fn connector(&self) -> Result<TlsConnector> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca {
            Some(path) => self.certificates(CA, path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Fatal(error.to_string()))?
            .with_root_certificates(roots);
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_slice(&self.file(KEY, key)?)
                    .map_err(|_| unusable(KEY, "it holds no unencrypted PEM key"))?;
                let chain = self.certificates(CERTIFICATE, certificate)?;
                builder.with_client_auth_cert(chain, key).map_err(|error| unusable(KEY, error))?
            }
        };
        Ok(Arc::new(config).into())
    }

    fn file(&self, option: &str, path: &str) -> Result<Vec<u8>> {
        self.readable.read_small(Path::new(path)).map_err(|error| unusable(option, error))
    }

    /// The parser's own errors are left out, since they quote the file.
    fn certificates(&self, option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
        let found = CertificateDer::pem_slice_iter(&self.file(option, path)?).collect::<Result<Vec<_>, _>>();
        found.ok().filter(|found| !found.is_empty()).ok_or_else(|| unusable(option, "it holds no PEM certificate"))
    }
}
