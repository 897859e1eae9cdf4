//! Connect's `listeners.https.ssl.*` settings, for the port and for calls to other workers.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use lockgate_connector::{Kind, OptionSpec, Options};
use regex::Regex;
use reqwest::{Certificate, ClientBuilder, Identity};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};

use super::read_small_file;

const KEYSTORE: &str = "listeners.https.ssl.keystore.location";
const KEY: &str = "listeners.https.ssl.keystore.key";
const CHAIN: &str = "listeners.https.ssl.keystore.certificate.chain";
const TRUSTSTORE: &str = "listeners.https.ssl.truststore.location";
const TRUSTED: &str = "listeners.https.ssl.truststore.certificates";
const CLIENT_AUTH: &str = "listeners.https.ssl.client.auth";
const PROTOCOLS: &str = "listeners.https.ssl.enabled.protocols";
const NAME_CHECK: &str = "listeners.https.ssl.endpoint.identification.algorithm";
const AS_PEM: &str = "export the store as PEM with no password, as `openssl pkcs12 -noenc` does";

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(KEYSTORE, Kind::Text, "A PEM file with the worker's private key and certificate chain."),
    OptionSpec::new(KEY, Kind::Secret, "The private key as PEM text, in place of that file."),
    OptionSpec::new(CHAIN, Kind::Text, "The key's certificate chain as PEM text."),
    OptionSpec::new(TRUSTSTORE, Kind::Text, "A PEM file with the authorities that sign workers' and clients' keys."),
    OptionSpec::new(TRUSTED, Kind::Text, "Those authorities as PEM text, in place of that file."),
    OptionSpec::new(
        CLIENT_AUTH,
        Kind::Choice(&["none", "requested", "required"]),
        "Whether callers show a certificate too. It gives them no role.",
    )
    .default("none"),
    OptionSpec::new(PROTOCOLS, Kind::List, "The versions of TLS that the port speaks.").default("TLSv1.2,TLSv1.3"),
    OptionSpec::new(NAME_CHECK, Kind::Choice(&["https"]), "Empty: another worker's certificate need not name it.")
        .default("https"),
    OptionSpec::tuning("listeners.https.ssl.protocol"),
    OptionSpec::refused("listeners.https.ssl.keystore.type").default("PEM").instead(AS_PEM),
    OptionSpec::refused("listeners.https.ssl.truststore.type").default("PEM").instead(AS_PEM),
    OptionSpec::refused("listeners.https.ssl.keystore.password").instead(AS_PEM),
    OptionSpec::refused("listeners.https.ssl.truststore.password").instead(AS_PEM),
    OptionSpec::refused("listeners.https.ssl.key.password").instead("decrypt the key with `openssl pkey`"),
    OptionSpec::refused("listeners.https.*").instead("remove it, and safe defaults apply"),
];

/// The setting at fault, and why. A parser's own error is left out, since it quotes the text.
type Fault = (&'static str, String);

#[derive(Clone)]
pub struct Https {
    pub server: Arc<ServerConfig>,
    /// Without any, the system's are trusted.
    authorities: Vec<Certificate>,
    /// Shown to other workers, if they demand it.
    identity: Option<Identity>,
    checks_names: bool,
}

impl Https {
    pub(super) fn has_key(options: &Options) -> bool {
        options.is_set(KEYSTORE) || options.is_set(KEY)
    }

    pub(super) fn read(options: &Options) -> Option<Self> {
        Self::try_read(options).map_err(|(setting, fault)| options.reject(setting, fault)).ok()
    }

    fn try_read(options: &Options) -> Result<Self, Fault> {
        let missing = || (KEYSTORE, format!("is needed for https://, unless {KEY} and {CHAIN} are set"));
        let (keystore, own) = pem(options, KEYSTORE, &[KEY, CHAIN])?.ok_or_else(missing)?;
        let key = PrivateKeyDer::from_pem_slice(own.as_bytes())
            .map_err(|_| (keystore, format!("holds no unencrypted PEM key; {AS_PEM}")))?;
        let chain = certificates(if keystore == KEY { CHAIN } else { keystore }, &own)?;

        let (mut roots, mut authorities) = (RootCertStore::empty(), Vec::new());
        if let Some((truststore, text)) = pem(options, TRUSTSTORE, &[TRUSTED])? {
            let malformed = || (truststore, "holds a malformed certificate".to_owned());
            for certificate in certificates(truststore, &text)? {
                authorities.push(Certificate::from_der(&certificate).map_err(|_| malformed())?);
                roots.add(certificate).map_err(|_| malformed())?;
            }
        }
        let checks_names = options.with_prefix(NAME_CHECK).get("").is_none_or(|value| !value.trim().is_empty());
        if !checks_names && roots.is_empty() {
            return Err((NAME_CHECK, format!("can be empty only with {TRUSTSTORE}, or any public certificate passes")));
        }

        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let client_auth = options.text(CLIENT_AUTH);
        let verifier = match client_auth {
            "required" => verifier.build(),
            "requested" => verifier.allow_unauthenticated().build(),
            _ => Ok(WebPkiClientVerifier::no_client_auth()),
        };
        let server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions(options)?)
            .map_err(|error| (PROTOCOLS, error.to_string()))?
            .with_client_cert_verifier(verifier.map_err(|_| (CLIENT_AUTH, format!("needs {TRUSTSTORE}")))?)
            .with_single_cert(chain, key)
            .map_err(|error| (keystore, format!("needs the key's own certificate first in the chain ({error})")))?;
        let identity = (client_auth == "required").then(|| Identity::from_pem(own.as_bytes())).transpose();
        let identity = identity.map_err(|_| (keystore, "must hold nothing but a key and certificates".to_owned()))?;
        Ok(Self { server: Arc::new(server), authorities, identity, checks_names })
    }

    /// Sets a client up to call workers that have these same settings.
    pub fn for_peers(&self, mut client: ClientBuilder) -> ClientBuilder {
        if !self.authorities.is_empty() {
            client = client.tls_certs_only(self.authorities.clone());
        }
        if let Some(identity) = &self.identity {
            client = client.identity(identity.clone());
        }
        client.tls_danger_accept_invalid_hostnames(!self.checks_names)
    }
}

/// The text of a store, from its `file` or its `inline` settings, and the setting that gave it.
fn pem(
    options: &Options,
    file: &'static str,
    inline: &[&'static str],
) -> Result<Option<(&'static str, String)>, Fault> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| Regex::new("-----(BEGIN|END) [A-Z0-9 ]+-----").expect("a regex"));
    let given: String = inline.iter().filter_map(|setting| options.get(setting)).collect();
    let (setting, text) = match (options.get(file), given.is_empty()) {
        (None, true) => return Ok(None),
        (None, false) => (inline[0], given),
        (Some(path), true) => {
            let unreadable = |cause| (file, format!("cannot read {path} as PEM text: {cause}"));
            (file, read_small_file(Path::new(path)).map_err(unreadable)?)
        }
        (Some(_), false) => return Err((file, format!("cannot be set beside {}; keep one", inline.join(" and ")))),
    };
    // A properties file joins continued lines, and the parser needs each marker on its own.
    Ok(Some((setting, MARKER.replace_all(&text, "\n$0\n").into_owned())))
}

fn certificates(setting: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| (setting, "holds no PEM certificate".to_owned()))
}

fn versions(options: &Options) -> Result<Vec<&'static SupportedProtocolVersion>, Fault> {
    let version = |name: &str| match name.to_ascii_lowercase().as_str() {
        "tlsv1.2" => Ok(&TLS12),
        "tlsv1.3" => Ok(&TLS13),
        _ => Err((PROTOCOLS, format!("{name} is neither TLSv1.2 nor TLSv1.3; remove it"))),
    };
    options.list(PROTOCOLS).into_iter().map(version).collect()
}
