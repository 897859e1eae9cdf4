//! The settings of the worker's port: where it listens, and for whom.

use std::sync::Arc;

use lockgate_connector::{Kind, OptionSpec, Options};

use super::credentials::Credentials;
use super::https::{self, Https};

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("listeners", Kind::Text, "The API's address; `https://` before it turns TLS on.")
        .default("127.0.0.1:8083"),
    OptionSpec::new("api.token", Kind::Secret, "A token with the role admin. Off loopback, it or a user is needed."),
    OptionSpec::new(
        "api.users.*",
        Kind::Text,
        "`NAME.role` (admin, read-only, ci or messages), with `NAME.password`, `NAME.token` or both. \
         The role messages also needs `NAME.topics`, a list of regular expressions.",
    ),
    OptionSpec::refused("rest.extension.classes")
        .instead("for Basic credentials, set api.users.NAME.role and api.users.NAME.password"),
    OptionSpec::refused("admin.listeners*").instead("/admin is on the one port, and only admins change anything there"),
    OptionSpec::refused("response.http.headers.config").instead("add headers in a proxy"),
    OptionSpec::refused("access.control.*").instead("other sites' pages cannot call the API; call it from a server"),
];

pub(super) fn options() -> Vec<OptionSpec> {
    [OPTIONS, https::OPTIONS, super::providers::OPTIONS].concat()
}

#[derive(Clone)]
pub struct ApiSettings {
    /// `host:port`.
    pub listen: String,
    pub https: Option<Https>,
    pub credentials: Arc<Credentials>,
}

impl ApiSettings {
    pub(super) fn read(options: &Options) -> Self {
        let listener = options.text("listeners").to_ascii_lowercase();
        let (scheme, address) = listener.split_once("://").unwrap_or(("http", &listener));
        let address = address.trim_end_matches('/');
        if address.contains([',', '/']) || !matches!(scheme, "http" | "https") {
            options.reject("listeners", "must be one address, such as 127.0.0.1:8083 or https://0.0.0.0:8443");
        }
        if scheme != "https" && Https::has_key(options) {
            let fault = "is plain HTTP, so the key in listeners.https.ssl.keystore.* would not be used; start the \
                         address with https://, in --listen too";
            options.reject("listeners", fault);
        }
        Self {
            // As in Connect, no host means every interface.
            listen: if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() },
            https: (scheme == "https").then(|| Https::read(options)).flatten(),
            credentials: Arc::new(Credentials::read(options)),
        }
    }
}
