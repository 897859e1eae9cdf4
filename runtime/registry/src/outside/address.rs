//! Where an outside registry is, and who we are to it.

use lockgate_connector::Options;
use percent_encoding::percent_decode_str;
use reqwest::Url;

/// The options that name a registry, after `$prefix`.
macro_rules! address_options {
    ($prefix:expr) => {{
        use lockgate_connector::{Kind, OptionSpec};
        [
            OptionSpec::new(
                concat!($prefix, "schema.registry.url"),
                Kind::List,
                "The addresses of a schema registry to use in place of the worker's.",
            ),
            OptionSpec::new(
                concat!($prefix, "basic.auth.credentials.source"),
                Kind::Choice(&["URL", "USER_INFO"]),
                "Where the registry's credentials are. Unset: basic.auth.user.info, or else the URL.",
            ),
            OptionSpec::new(concat!($prefix, "basic.auth.user.info"), Kind::Secret, "user:password for the registry.")
                .aliases(&[concat!($prefix, "schema.registry.basic.auth.user.info")]),
            OptionSpec { kind: Kind::Secret, ..OptionSpec::refused(concat!($prefix, "bearer.auth.*")) },
            OptionSpec { kind: Kind::Secret, ..OptionSpec::refused(concat!($prefix, "schema.registry.ssl.*")) },
        ]
    }};
}
pub(crate) use address_options;

/// One of a registry's servers. It is not `Debug`, for the sake of the password.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Address {
    /// Without credentials or a closing slash, so it can be shown and extended.
    pub url: String,
    pub credentials: Option<(String, String)>,
}

impl Address {
    /// Empty if the options name no registry. No problem quotes a value, since a URL may hold a password.
    pub fn read(options: &Options, prefix: &str) -> Vec<Self> {
        let [url, source, user_info] = ["schema.registry.url", "basic.auth.credentials.source", "basic.auth.user.info"]
            .map(|name| format!("{prefix}{name}"));
        let given = match (options.get(&source), options.get(&user_info)) {
            (Some("URL"), _) | (None, None) => None,
            (_, text) => {
                let pair = text.and_then(|text| text.trim().split_once(':'));
                if pair.is_none() {
                    options.reject(&user_info, "must be user:password");
                }
                pair.map(|(user, password)| (user.to_owned(), password.to_owned()))
            }
        };
        let parsed: Option<Vec<_>> = options.list(&url).into_iter().map(Self::parse).collect();
        let Some(addresses) = parsed else {
            options.reject(
                &url,
                "must be http:// or https:// addresses with commas between, such as http://registry:8081; \
                 put credentials in basic.auth.user.info",
            );
            return Vec::new();
        };
        addresses.into_iter().map(|one| Self { credentials: given.clone().or(one.credentials), ..one }).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let mut url = Url::parse(text).ok()?;
        // An `@` further on means that a slash in a password was taken for the start of the path.
        let plain = url.query().is_none() && url.fragment().is_none() && !url.path().contains('@');
        if !plain || !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = (decode(url.username()), decode(url.password().unwrap_or_default()));
        url.set_username("").ok()?;
        url.set_password(None).ok()?;
        Some(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            credentials: Some(credentials).filter(|(user, password)| !user.is_empty() || !password.is_empty()),
        })
    }
}
