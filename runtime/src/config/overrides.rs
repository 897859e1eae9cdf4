//! A connector's `producer.override.*`, `consumer.override.*` and `admin.override.*`, and the worker's policy on them.

use std::sync::Arc;

use lockgate_connector::{Config, Options};
use lockgate_log::{ClientOverrides, Log};

use super::Configured;
use crate::task::group_of;

pub(super) const POLICY: &str = "connector.client.config.override.policy";
pub(super) const ALLOWLIST: &str = "connector.client.config.override.allowlist";
const PRINCIPAL_SETTINGS: [&str; 3] = ["security.protocol", "sasl.mechanism", "sasl.jaas.config"];
const GROUP: &str = "consumer.override.group.id";

/// What the log's clients are told, beside the producer's settings.
pub struct Clients {
    consumer: Config,
    admin: Config,
    pub without_offset: WithoutOffset,
}

/// What a sink does in raw topics while it has no offsets: `auto.offset.reset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutOffset {
    ReadFromStart,
    ReadFromEnd,
    Fail,
}

/// The settings that a connector may override; `None` is all.
pub(super) fn allowed(worker: &Config) -> Result<Option<Vec<&str>>, &'static str> {
    let policy = setting(worker, POLICY).unwrap_or("All");
    let name = policy.strip_prefix("org.apache.kafka.connect.connector.policy.").unwrap_or(policy);
    match name.trim_end_matches("ConnectorClientConfigOverridePolicy").to_ascii_lowercase().as_str() {
        "all" => Ok(None),
        "none" => Ok(Some(Vec::new())),
        "principal" => Ok(Some(PRINCIPAL_SETTINGS.to_vec())),
        "allowlist" => Ok(Some(setting(worker, ALLOWLIST).unwrap_or_default().split(',').map(str::trim).collect())),
        _ => Err("must be All, None, Principal or Allowlist"),
    }
}

fn setting<'a>(config: &'a Config, name: &str) -> Option<&'a str> {
    config.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

/// Gives the producer's settings, a sink's consumer group, and the rest.
pub(super) fn read(options: &Options, connector: &str, worker: &Config) -> (Config, String, Clients) {
    let allowed = allowed(worker).unwrap_or(Some(Vec::new()));
    let [producer, mut consumer, admin] = ["producer", "consumer", "admin"].map(|client| {
        let prefix = format!("{client}.override.");
        let given = options.with_prefix(&prefix);
        for name in given.keys().filter(|name| allowed.as_ref().is_some_and(|all| !all.contains(&name.as_str()))) {
            options.reject(&format!("{prefix}{name}"), format!("the worker's {POLICY} does not allow it"));
        }
        given
    });
    let group = setting(&consumer, "group.id").map(str::to_owned);
    consumer.remove("group.id");
    if group.is_some() && setting(worker, "bootstrap.servers").is_none() {
        options.reject(GROUP, "the embedded log keeps a sink's offsets under its name; remove it");
    } else if group.is_some() && group.as_deref() == setting(worker, "group.id") {
        options.reject(GROUP, "is the workers' own group; choose another");
    }
    let overrides = ClientOverrides { producer: &producer, consumer: &consumer, admin: &admin };
    for (option, fault) in lockgate_log::check_overrides(worker, overrides) {
        options.reject(&option, fault);
    }
    let reset = setting(&consumer, "auto.offset.reset").or(setting(worker, "consumer.auto.offset.reset"));
    let without_offset = match reset.map(str::to_ascii_lowercase).as_deref() {
        Some("latest") => WithoutOffset::ReadFromEnd,
        Some("none") => WithoutOffset::Fail,
        _ => WithoutOffset::ReadFromStart,
    };
    (producer, group.unwrap_or_else(|| group_of(connector)), Clients { consumer, admin, without_offset })
}

impl Configured {
    /// The worker's log under this connector's client settings.
    pub fn view_of(&self, log: &Arc<dyn Log>) -> Arc<dyn Log> {
        let Clients { consumer, admin, .. } = &self.clients;
        log.with_clients(ClientOverrides { producer: &self.producer, consumer, admin }).unwrap_or_else(|| log.clone())
    }
}
