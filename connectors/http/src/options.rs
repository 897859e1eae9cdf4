//! The webhook's options.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lockgate_connector::{AllowedPaths, Error, Kind, OptionSpec, Options, Result};
use lockgate_messaging::Template;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, Method, Url};

use crate::headers::Passing;

const CA: &str = "ssl.truststore.location";
const IDENTITY: &str = "ssl.keystore.location";
/// A shorter piece of the path or the query is taken for a plain word.
const SHORTEST_URL_TOKEN: usize = 12;
const CONNECT_TIME: Duration = Duration::from_secs(10);
const FRAMING: [&str; 5] = ["connection", "content-length", "te", "transfer-encoding", "upgrade"];

pub const SPECS: &[OptionSpec] = &[
    OptionSpec::new("url", Kind::Secret, "Where each message is sent. `${topic}` may stand in its path or query.")
        .required(),
    OptionSpec::new("method", Kind::Choice(&["POST", "PUT", "PATCH"]), "The HTTP method.").default("POST"),
    OptionSpec::new("content.type", Kind::Text, "For a message that states none.").default("application/octet-stream"),
    OptionSpec::new("http.headers.*", Kind::Secret, "A header of every request, such as `http.headers.X-Api-Key`."),
    OptionSpec::new(
        "message.headers",
        Kind::Choice(&["plain", "prefixed", "none"]),
        "Sends a message's headers under their own names where that is safe, all as `Lockgate-Header-NAME`, or not.",
    )
    .default("plain"),
    OptionSpec::new("auth.token", Kind::Secret, "A bearer token."),
    OptionSpec::new("auth.user", Kind::Text, "The user, for Basic authentication."),
    OptionSpec::new("auth.password", Kind::Secret, "That user's password."),
    OptionSpec::new(
        "signature.secret",
        Kind::Secret,
        "Signs each request as Standard Webhooks does: `whsec_` and the key in Base64, or any other text as it is.",
    ),
    OptionSpec::new(CA, Kind::Text, "A PEM file with the only authorities to trust, within `files.readable.paths`."),
    OptionSpec::new(IDENTITY, Kind::Text, "A PEM file with a client certificate and its key, within the same."),
    OptionSpec::new(
        "order",
        Kind::Choice(&["key", "none"]),
        "With `key`, messages of one topic and key go one at a time, and so do a topic's messages without a key.",
    )
    .default("key"),
    OptionSpec::new("max.in.flight", Kind::Int { min: 1, max: 256 }, "Requests at once, for each task.").default("16"),
    OptionSpec::new("timeout.ms", Kind::Int { min: 100, max: 600_000 }, "How long a request may take.")
        .default("30000"),
];

pub struct Settings {
    pub url: Template,
    /// The scheme, host and port: all of the URL that may be shown.
    pub origin: String,
    pub method: Method,
    pub content_type: HeaderValue,
    /// The operator's, with the credentials.
    pub headers: HeaderMap,
    pub passing: Passing,
    pub signing_key: Option<Vec<u8>>,
    pub keeps_order: bool,
    pub max_in_flight: usize,
    /// What a reply might repeat.
    pub secrets: Vec<String>,
    timeout: Duration,
    readable: AllowedPaths,
    ca: Option<String>,
    identity: Option<String>,
}

impl Settings {
    pub fn read(options: &Options) -> Self {
        let (url, headers) = (Template::read(options, "url"), fixed_headers(options));
        let content_type = options.text("content.type").parse().unwrap_or_else(|_| {
            options.reject("content.type", "is not a value that an HTTP header can have");
            HeaderValue::from_static("")
        });
        let values = headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let in_url = options.text("url").splitn(4, '/').skip(3).flat_map(|rest| rest.split(['/', '?', '&', '=']));
        let values = values.chain(in_url.filter(|piece| piece.len() >= SHORTEST_URL_TOKEN));
        let secrets = values.chain(options.get("auth.password")).filter(|secret| !secret.is_empty());
        Self {
            origin: origin_of(&url, options),
            url,
            method: options.text("method").parse().expect("each choice is a method"),
            content_type,
            secrets: secrets.map(str::to_owned).collect(),
            headers,
            passing: match options.text("message.headers") {
                "plain" => Passing::Plain,
                "prefixed" => Passing::Prefixed,
                _ => Passing::None,
            },
            signing_key: options.get("signature.secret").map(|secret| signing_key(secret, options)),
            keeps_order: options.text("order") == "key",
            max_in_flight: options.int("max.in.flight") as usize,
            timeout: Duration::from_millis(options.int("timeout.ms") as u64),
            readable: options.files().readable,
            ca: options.get(CA).map(str::to_owned),
            identity: options.get(IDENTITY).map(str::to_owned),
        }
    }

    /// With no proxy and no redirects, a message and the credentials go to the URL and nowhere else.
    pub fn client(&self) -> Result<Client> {
        let mut client = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("lockgate/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIME)
            .timeout(self.timeout);
        if let Some(path) = &self.ca {
            let read = |pem: &[u8]| Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
            client = client.tls_certs_only(self.pem(CA, path, "a certificate", read)?);
        } else if self.origin.starts_with("http:") {
            client = client.tls_certs_only([]);
        }
        if let Some(path) = &self.identity {
            let read = |pem: &[u8]| Identity::from_pem(pem).ok();
            client = client.identity(self.pem(IDENTITY, path, "a certificate and an unencrypted key", read)?);
        }
        let failed = |error| format!("cannot set up TLS: {}; see {CA} and {IDENTITY}", crate::reply::cause_of(error));
        client.build().map_err(|error| Error::Fatal(failed(error)))
    }

    fn pem<T>(&self, option: &str, path: &str, wanted: &str, read: impl Fn(&[u8]) -> Option<T>) -> Result<T> {
        let pem = self.readable.read_small(Path::new(path));
        let pem = pem.map_err(|error| Error::Fatal(format!("{option}: cannot read {path}: {error}")))?;
        read(&pem).ok_or_else(|| Error::Fatal(format!("{option}: {path} must hold {wanted} in PEM")))
    }
}

fn origin_of(url: &Template, options: &Options) -> String {
    let parsed = |topic| Url::parse(&url.fill(topic)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    match parsed("a").zip(parsed("b")) {
        Some((one, other)) if one.authority() == other.authority() => return one.origin().ascii_serialization(),
        Some(_) => options.reject("url", "may have ${topic} only in its path or query"),
        None if options.is_set("url") => options.reject("url", "must be a URL that starts with http:// or https://"),
        None => {}
    }
    String::new()
}

fn fixed_headers(options: &Options) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let mut add = |option: &str, name: Option<HeaderName>, value: &str| match name.zip(value.trim().parse().ok()) {
        Some((name, _)) if FRAMING.contains(&name.as_str()) => options.reject(option, "is set by the client itself"),
        Some((name, _)) if headers.contains_key(&name) => {
            options.reject(option, format!("sets {name}, as another option does; keep one"));
        }
        Some((name, mut value)) => {
            HeaderValue::set_sensitive(&mut value, true);
            headers.insert(name, value);
        }
        None => options.reject(option, "is not a name and a value that an HTTP header can have"),
    };
    for (name, value) in options.with_prefix("http.headers.") {
        add(&format!("http.headers.{name}"), name.parse().ok(), &value);
    }
    if let Some(token) = options.get("auth.token") {
        add("auth.token", Some(AUTHORIZATION), &format!("Bearer {}", token.trim()));
    }
    match (options.get("auth.user"), options.get("auth.password")) {
        (Some(user), _) if user.contains(':') => options.reject("auth.user", "cannot have a colon in it"),
        (Some(user), password) => {
            let pair = BASE64_STANDARD.encode(format!("{user}:{}", password.unwrap_or_default()));
            add("auth.user", Some(AUTHORIZATION), &format!("Basic {pair}"));
        }
        (None, Some(_)) => options.reject("auth.user", "is required with auth.password"),
        (None, None) => {}
    }
    headers
}

fn signing_key(secret: &str, options: &Options) -> Vec<u8> {
    let Some(encoded) = secret.strip_prefix("whsec_") else { return secret.into() };
    BASE64_STANDARD.decode(encoded.trim()).ok().filter(|key| !key.is_empty()).unwrap_or_else(|| {
        options.reject("signature.secret", "must have a key in Base64 after whsec_");
        Vec::new()
    })
}
