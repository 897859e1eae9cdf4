//! A connector's own client settings.
//!
//! Whoever may call the API is not thereby trusted with the worker's files or credentials. So an
//! override names no file and no host, and one that changes how or as whom the client logs in gets
//! none of the worker's passwords or tokens.

use crate::ClientOverrides;
use crate::oauth::{self, ENDPOINT, ENDPOINT_SETTING};
use crate::security;
use crate::settings::{JavaSettings, Properties, Role, read_role};
use crate::translation::translate_all;

const CREDENTIALS: [&str; 5] =
    ["sasl.username", "sasl.password", oauth::CLIENT_ID, oauth::CLIENT_SECRET, oauth::EXTENSIONS];
/// The client's own certificate and key. The key never leaves the worker.
const IDENTITY: [&str; 3] = ["ssl.certificate.", "ssl.key.", "ssl.keystore."];

/// Each bad setting, by its whole name in the connector's config, with what is wrong.
pub fn check_overrides(worker: &JavaSettings, overrides: ClientOverrides<'_>) -> Vec<(String, String)> {
    let servers = worker.get("bootstrap.servers").map_or("", String::as_str);
    let mut problems = Vec::new();
    for (role, given) in
        [(Role::Producer, overrides.producer), (Role::Consumer, overrides.consumer), (Role::Admin, overrides.admin)]
    {
        let is_secured = given.keys().any(|name| security::owns(name));
        let mut base = if is_secured { read_role(role, servers, worker).0 } else { Properties::new() };
        base.insert("bootstrap.servers", servers.to_owned());
        let named = |(name, why)| (format!("{}.override.{name}", role.name()), why);
        problems.extend(apply(role, &base, given).1.into_iter().map(named));
    }
    problems
}

/// `base` under the sound ones of `given`, and what is wrong with the others.
pub fn apply(role: Role, base: &Properties, given: &JavaSettings) -> (Properties, Vec<(String, String)>) {
    let (mut allowed, mut problems) = (JavaSettings::new(), Vec::new());
    for (name, value) in given {
        let is_the_workers = |property| base.get(property).is_some_and(|own| own.trim() == value.trim());
        match name.as_str() {
            "bootstrap.servers" if is_the_workers("bootstrap.servers") => {}
            ENDPOINT_SETTING if is_the_workers(ENDPOINT) => {}
            ENDPOINT_SETTING => problems.push((name.clone(), "can be set only in the worker's own config".to_owned())),
            _ if name.ends_with(".location") => {
                problems.push((name.clone(), "names a file, which only the worker's own config may do".to_owned()))
            }
            _ => _ = allowed.insert(name.clone(), value.clone()),
        }
    }
    let (own, wrong) = translate_all(role, &allowed);
    problems.extend(wrong);

    let mut properties = base.clone();
    let is_identity = |name: &str| IDENTITY.iter().any(|start| name.starts_with(start));
    if own.keys().any(|name| is_identity(name)) {
        properties.retain(|name, _| !is_identity(name));
    }
    if own.contains_key("ssl.ca.pem") {
        properties.remove("ssl.ca.location");
    }
    let changes_login = own.iter().any(|(name, value)| {
        CREDENTIALS.contains(name) || (security::owns(name) && !is_identity(name) && base.get(name) != Some(value))
    });
    if changes_login {
        let is_token_file = |name: &str, value: &str| name == ENDPOINT && oauth::is_file(value);
        properties.retain(|name, value| !CREDENTIALS.contains(name) && !is_token_file(name, value));
    }
    properties.extend(own);
    if problems.is_empty() && changes_login {
        let advice = "; a connector that changes the security settings gets none of the worker's credentials";
        problems.extend(security::check_complete(&properties).map(|(name, why)| (name, why + advice)));
    }
    (properties, problems)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

    fn java(pairs: &[(&str, &str)]) -> JavaSettings {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    fn over(worker: &[(&str, &str)], given: &[(&str, &str)]) -> (Properties, Vec<String>) {
        let (base, wrong) = read_role(Role::Producer, "", &java(worker));
        assert_eq!(wrong, JavaSettings::new());
        let (properties, problems) = apply(Role::Producer, &base, &java(given));
        (properties, problems.into_iter().map(|(name, _)| name).collect())
    }

    #[test]
    fn a_connector_can_neither_break_exactly_once_nor_name_a_file_or_a_host() {
        for bad in [
            ("bootstrap.servers", "elsewhere.invalid:9092"),
            ("enable.idempotence", "false"),
            ("partitioner.class", "com.example.Partitioner"),
            (ENDPOINT_SETTING, "file:/token"),
            (ENDPOINT_SETTING, "https://elsewhere.invalid/token"),
            ("sasl.oauthbearer.assertion.file", "/assertion"),
            ("ssl.keystore.location", "/key.pem"),
            ("ssl.truststore.location", "/ca.pem"),
            ("transactional.id", "mine"),
        ] {
            assert_eq!(over(&[], &[bad, ("acks", "all"), ("compression.type", "zstd")]).1, [bad.0]);
        }
    }

    #[test]
    fn the_workers_credentials_go_only_where_the_worker_sends_them() {
        let [workers, own] = ["hunter2", "own"].map(|word| format!("{PLAIN} username=u password={word};"));
        let sasl = ("security.protocol", "SASL_SSL");
        let worker = [sasl, ("sasl.mechanism", "SCRAM-SHA-512"), ("sasl.jaas.config", &workers)];
        assert_eq!(over(&worker, &[("security.protocol", "sasl_ssl")]).0["sasl.password"], "hunter2");
        for change in [
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("ssl.endpoint.identification.algorithm", ""),
        ] {
            let (properties, problems) = over(&worker, &[change]);
            assert!(!properties.contains_key("sasl.password") && problems == ["sasl.jaas.config"], "{change:?}");
            let (properties, problems) = over(&worker, &[change, ("sasl.jaas.config", &own)]);
            assert!(properties["sasl.password"] == "own" && problems.is_empty(), "{change:?}");
        }
        let worker = [sasl, ("sasl.mechanism", "OAUTHBEARER"), (ENDPOINT_SETTING, "file:/token")];
        assert_eq!(over(&worker, &[("security.protocol", "SASL_PLAINTEXT")]).1, [ENDPOINT_SETTING]);
    }
}
