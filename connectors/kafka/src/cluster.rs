//! The cluster that a connector names, and its client settings.
//!
//! What must hold: a connector's clients get nothing of the worker's own settings, and read only files that the
//! worker allows.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use lockgate_connector::{AllowedPaths, Config, Error, Kind, OptionSpec, Options, Result};
use lockgate_kafka_client::settings::{Settings, common_names, is_shared};
use lockgate_kafka_client::{self as client, Brokers, ENDPOINT_SETTING, is_file};

pub const SERVERS: &str = "bootstrap.servers";
const CLIENTS: [&str; 3] = ["producer", "consumer", "admin"];
const FILES: [&str; 2] = ["ssl.truststore.location", "ssl.keystore.location"];
const AS_IN_JAVA: &str = "As in the Java clients.";
const SECRETS: [&str; 6] = [
    "sasl.jaas.config",
    "sasl.oauthbearer.client.credentials.client.secret",
    "ssl.key.password",
    "ssl.keystore.key",
    "ssl.keystore.password",
    "ssl.truststore.password",
];
const SETTINGS: [OptionSpec; 6] = [
    OptionSpec::new("security.protocol", Kind::Text, "`PLAINTEXT` (if unset), `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."),
    OptionSpec::new("ssl.*", Kind::Text, "As in the Java clients. Files lie within `files.readable.paths`."),
    OptionSpec::new("sasl.*", Kind::Text, AS_IN_JAVA),
    OptionSpec::new("producer.*", Kind::Text, "Settings for the producer that writes to this cluster."),
    OptionSpec::new("consumer.*", Kind::Text, "Settings for the consumer that reads this cluster."),
    OptionSpec::new("admin.*", Kind::Text, "Settings for looking up and creating this cluster's topics."),
];

/// `own`, and the client settings.
pub fn options(own: &[OptionSpec]) -> Vec<OptionSpec> {
    let secrets = SECRETS.map(|name| OptionSpec::new(name, Kind::Secret, AS_IN_JAVA));
    let common = common_names().map(|name| OptionSpec::new(name, Kind::Text, AS_IN_JAVA));
    own.iter().copied().chain(SETTINGS).chain(secrets).chain(common).collect()
}

pub fn fault(error: client::Error) -> Error {
    match error {
        client::Error::Transient(text) => Error::Transient(text),
        client::Error::Fatal(text) => Error::Fatal(text),
    }
}

/// The client's calls block, so they are made here, off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> client::Result<T> + Send + 'static) -> Result<T> {
    client::common::blocking(work).await.map_err(fault)
}

/// The setting that an option stands for, if any. `*.override.*` are for the worker's own log.
fn setting_of(option: &str) -> Option<&str> {
    match option.split_once('.') {
        Some((client, name)) if CLIENTS.contains(&client) => Some(name).filter(|name| !name.starts_with("override.")),
        _ => Some(option).filter(|option| is_shared(option)),
    }
}

fn names_a_file(option: &str) -> bool {
    setting_of(option).is_some_and(|name| FILES.contains(&name))
}

pub struct Cluster {
    servers: String,
    settings: Config,
    readable: AllowedPaths,
}

impl Cluster {
    pub fn read(options: &Options) -> Self {
        let (servers, mut settings) = (options.text(SERVERS).to_owned(), options.with_prefix(""));
        settings.retain(|option, value| {
            let why = match setting_of(option) {
                None => return false,
                Some(SERVERS) => "give it without a prefix",
                Some("group.id") => "the source joins no group, since its offsets are the connector's; remove it",
                Some("auto.offset.reset") if !value.trim().eq_ignore_ascii_case("earliest") => {
                    "can only be `earliest`; to start elsewhere, set the offsets of the stopped connector"
                }
                // The clients that share a token would read its file again long after it was found to be allowed.
                Some(ENDPOINT_SETTING) if is_file(value.trim()) => "cannot be a file in a connector's config",
                Some(_) => return true,
            };
            options.reject(option, why);
            false
        });
        // Files are looked at when they are opened.
        let without_files = settings.clone().into_iter().filter(|(option, _)| !names_a_file(option)).collect();
        for (option, why) in Settings::problems(&servers, &without_files) {
            options.reject(&option, why);
        }
        Self { servers, settings, readable: options.files().readable }
    }

    /// Gives the brokers and their cluster's id. It blocks.
    pub fn connect(&self) -> client::Result<(Arc<Brokers>, String)> {
        let (mut settings, mut files) = (self.settings.clone(), Vec::new());
        for (option, path) in settings.iter_mut().filter(|(option, _)| names_a_file(option)) {
            let file = self.readable.open(path.trim().as_ref(), File::options().read(true));
            let file = file.map_err(|error| client::Error::Fatal(format!("`{option}` cannot be read: {error}")))?;
            // The client opens its files by name. This one leads to the same file, whatever happens to the links.
            *path = format!("/proc/self/fd/{}", file.as_raw_fd());
            files.push(file);
        }
        let settings = Settings::read(&self.servers, &settings)?.keeping_open(files).refilling_at_once();
        let brokers = Brokers::new(settings, "lockgate");
        let id = brokers.reach("check the connector's `bootstrap.servers` and security settings")?;
        Ok((Arc::new(brokers), id))
    }
}
