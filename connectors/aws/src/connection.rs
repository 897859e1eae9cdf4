//! Where requests go, and as whom.
//!
//! What must hold: the worker's own credentials, whose session token is in every request, go only to Amazon or to an
//! endpoint that the worker's own environment names.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_sqs::config::{Credentials, SharedCredentialsProvider};
use lockgate_connector::{Kind, OptionSpec, Options};
use url::Url;

pub const LONG_POLL: Duration = Duration::from_secs(20);
const ANSWER_TIME: Duration = Duration::from_secs(10);

pub const OPTIONS: [OptionSpec; 7] = [
    OptionSpec::new("region", Kind::Text, "Such as `eu-west-1`.").required(),
    OptionSpec::new("access.key.id", Kind::Text, "Without it, the worker's own AWS credentials are used."),
    OptionSpec::new("secret.access.key", Kind::Secret, "The secret of `access.key.id`."),
    OptionSpec::new("session.token", Kind::Secret, "For a temporary access key."),
    OptionSpec::new("role.arn", Kind::Text, "A role to assume with those credentials."),
    OptionSpec::new("role.external.id", Kind::Secret, "The external id that the role asks for."),
    OptionSpec::new("endpoint", Kind::Text, "A URL in place of Amazon's, as of an emulator. It needs `access.key.id`."),
];

pub struct Connection {
    region: String,
    keys: Option<Credentials>,
    role: Option<String>,
    external_id: Option<String>,
    endpoint: Option<String>,
}

/// A region becomes part of a host name, so it must not be able to name another host or service.
fn is_region(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    text.rsplit_once('-').is_some_and(|(words, number)| {
        words.contains('-') && words.split('-').all(is_word) && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

pub fn is_plain_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && !url.authority().contains('@') && url.query().is_none()
    })
}

impl Connection {
    pub fn read(options: &Options) -> Self {
        let owned = |name| options.get(name).map(|value| value.trim().to_owned());
        if options.get("region").is_some_and(|region| !is_region(region)) {
            options.reject("region", "is not the name of a region, such as eu-west-1");
        }
        if options.get("endpoint").is_some_and(|endpoint| !is_plain_url(endpoint)) {
            options.reject("endpoint", "must be an http:// or https:// URL with no user, password or query");
        }
        if options.is_set("endpoint") && !options.is_set("access.key.id") {
            options.reject(
                "endpoint",
                "needs access.key.id and secret.access.key, since the worker's own credentials are not sent where a \
                 config says; to use those elsewhere, set AWS_ENDPOINT_URL in the worker's environment",
            );
        }
        for (option, needed) in [
            ("access.key.id", "secret.access.key"),
            ("secret.access.key", "access.key.id"),
            ("session.token", "access.key.id"),
            ("role.external.id", "role.arn"),
        ] {
            if options.is_set(option) && !options.is_set(needed) {
                options.reject(option, format!("needs {needed}"));
            }
        }
        let keys = owned("access.key.id").map(|id| {
            Credentials::new(id, owned("secret.access.key").unwrap_or_default(), owned("session.token"), None, "config")
        });
        Self {
            region: options.text("region").to_owned(),
            keys,
            role: owned("role.arn"),
            external_id: owned("role.external.id"),
            endpoint: owned("endpoint"),
        }
    }

    /// Made anew for each start, which finds credentials that have been replaced.
    pub async fn load(&self) -> SdkConfig {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(LONG_POLL + ANSWER_TIME);
        let mut loader = aws_config::from_env()
            .region(Region::new(self.region.clone()))
            .timeout_config(timeouts.build())
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(200)));
        if let Some(keys) = &self.keys {
            loader = loader.credentials_provider(keys.clone());
            if let Some(endpoint) = &self.endpoint {
                loader = loader.endpoint_url(endpoint);
            }
        }
        let config = loader.load().await;
        let Some(role) = &self.role else { return config };
        let mut provider = AssumeRoleProvider::builder(role).session_name("lockgate").configure(&config);
        if let Some(id) = &self.external_id {
            provider = provider.external_id(id);
        }
        config.into_builder().credentials_provider(SharedCredentialsProvider::new(provider.build().await)).build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rejected(pairs: &[(&str, &str)]) -> Vec<String> {
        let pairs = [("region", "eu-west-1")].iter().chain(pairs);
        let config = pairs.map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let options = Options::new(&OPTIONS, &config);
        Connection::read(&options);
        options.into_problems().into_iter().map(|problem| problem.option).collect()
    }

    #[test]
    fn the_workers_credentials_go_only_to_amazon() {
        let endpoint = ("endpoint", "http://127.0.0.1:1");
        assert_eq!(rejected(&[endpoint]), ["endpoint"]);
        assert_eq!(rejected(&[endpoint, ("role.arn", "arn:aws:iam::1:role/r")]), ["endpoint"]);
        assert_eq!(rejected(&[endpoint, ("access.key.id", "a")]), ["access.key.id"]);
        assert!(rejected(&[endpoint, ("access.key.id", "a"), ("secret.access.key", "b")]).is_empty());
        for region in ["s3", "s3-us-west-2", "a.test/eu-west-1", "eu-west-1.a"] {
            assert_eq!(rejected(&[("region", region)]), ["region"], "{region}");
        }
        assert!(rejected(&[("region", "us-gov-west-1")]).is_empty());
    }
}
