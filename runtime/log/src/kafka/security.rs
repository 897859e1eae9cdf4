//! The Java clients' TLS and SASL settings, translated for librdkafka.

use std::sync::LazyLock;

use regex::Regex;

use super::settings::{JavaSettings, Translation};

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

pub(super) fn owns(name: &str) -> bool {
    ["security.", "ssl.", "sasl."].iter().any(|start| name.starts_with(start))
}

pub(super) fn translate(name: &str, value: &str, given: &JavaSettings) -> Translation {
    let to = |name| Ok(vec![(name, value.to_owned())]);
    let is =
        |setting: &str, kind: &str| given.get(setting).is_some_and(|given| given.trim().eq_ignore_ascii_case(kind));
    match name {
        "security.protocol" => to("security.protocol"),
        "ssl.endpoint.identification.algorithm" => {
            Ok(vec![("ssl.endpoint.identification.algorithm", if value.is_empty() { "none" } else { value }.into())])
        }
        // The newest version that both ends speak is used.
        "ssl.protocol" if matches!(value, "TLS" | "TLSv1.2" | "TLSv1.3") => Ok(Vec::new()),

        "ssl.truststore.type" if is(name, "PEM") => Ok(Vec::new()),
        "ssl.truststore.location" if is("ssl.truststore.type", "PEM") => to("ssl.ca.location"),
        "ssl.truststore.certificates" => Ok(vec![("ssl.ca.pem", pem_lines(value)?)]),
        "ssl.truststore.type" | "ssl.truststore.location" | "ssl.truststore.password" => {
            Err("is for a Java trust store: export its certificates as PEM, and set `ssl.truststore.type=PEM`".into())
        }

        "ssl.keystore.type" if is(name, "PEM") || is(name, "PKCS12") => Ok(Vec::new()),
        "ssl.keystore.location" if is("ssl.keystore.type", "PEM") => {
            Ok(vec![("ssl.key.location", value.into()), ("ssl.certificate.location", value.into())])
        }
        "ssl.keystore.location" if is("ssl.keystore.type", "PKCS12") => to("ssl.keystore.location"),
        "ssl.keystore.password" if is("ssl.keystore.type", "PKCS12") => to("ssl.keystore.password"),
        "ssl.keystore.key" => Ok(vec![("ssl.key.pem", pem_lines(value)?)]),
        "ssl.keystore.certificate.chain" => Ok(vec![("ssl.certificate.pem", pem_lines(value)?)]),
        "ssl.key.password" => to("ssl.key.password"),
        "ssl.keystore.type" | "ssl.keystore.location" | "ssl.keystore.password" => {
            Err("is for a Java key store: export it, and set `ssl.keystore.type` to PEM or PKCS12".into())
        }

        "sasl.mechanism" if MECHANISMS.contains(&value) => to("sasl.mechanism"),
        "sasl.mechanism" => Err(format!("must be one of {}", MECHANISMS.join(", "))),
        "sasl.jaas.config" => credentials(value),
        _ => Err("is not a security setting that Lockgate's Kafka client supports: remove it".into()),
    }
}

/// The settings that `security.protocol` calls for and that are missing.
pub(super) fn check_complete(given: &JavaSettings) -> impl Iterator<Item = (String, String)> {
    let uses_sasl = given.get("security.protocol").is_some_and(|protocol| protocol.to_uppercase().contains("SASL"));
    ["sasl.mechanism", "sasl.jaas.config"]
        .into_iter()
        .filter(move |name| uses_sasl && !given.contains_key(*name))
        .map(|name| (name.to_owned(), "is needed with a SASL `security.protocol`".to_owned()))
}

/// Reads `org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";`.
fn credentials(jaas: &str) -> Translation {
    static MODULE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)^\S*\.(?:Plain|Scram)LoginModule\s+[a-z]+\s(.*);$"));
    static OPTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)^\s*(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s"';]+))"#));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\\(.)"));
    let wrong = || "must be a PlainLoginModule or ScramLoginModule entry with only a `username` and a `password`";
    let mut rest = MODULE.captures(jaas).and_then(|module| module.get(1)).ok_or_else(wrong)?.as_str();
    let mut found = Vec::new();
    while !rest.trim().is_empty() {
        let (whole, [name, value]) = OPTION.captures(rest).ok_or_else(wrong)?.extract();
        let name = match name {
            "username" => "sasl.username",
            "password" => "sasl.password",
            _ => return Err(wrong().into()),
        };
        found.push((name, ESCAPE.replace_all(value, "$1").into_owned()));
        rest = &rest[whole.len()..];
    }
    if found.len() == 2 && found[0].0 != found[1].0 { Ok(found) } else { Err(wrong().into()) }
}

/// A properties file joins continued lines. Java reads the result, and OpenSSL needs them apart.
fn pem_lines(pem: &str) -> Result<String, String> {
    static BLOCK: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(-----BEGIN [A-Z0-9 ]+-----)([A-Za-z0-9+/=\s]+)(-----END [A-Z0-9 ]+-----)"));
    let mut lines = Vec::new();
    for (_, [begin, body, end]) in BLOCK.captures_iter(pem).map(|block| block.extract()) {
        let body: Vec<_> = body.chars().filter(|c| !c.is_whitespace()).collect();
        lines.push(begin.to_owned());
        lines.extend(body.chunks(64).map(String::from_iter));
        lines.push(end.to_owned());
    }
    if lines.is_empty() { Err("is not in PEM form".into()) } else { Ok(lines.join("\n") + "\n") }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jaas_entry_gives_its_credentials() {
        let entry = r#"org.apache.kafka.common.security.scram.ScramLoginModule required
            username='$Connection' password="a \"b\"; \\ username=c";"#;
        let expected =
            vec![("sasl.username", "$Connection".into()), ("sasl.password", r#"a "b"; \ username=c"#.into())];
        assert_eq!(credentials(entry), Ok(expected));
        for bad in
            ["", "a.PlainLoginModule required username=u;", "a.ScramLoginModule required username=u tokenauth=true;"]
        {
            assert!(credentials(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn pem_on_one_line_is_folded() {
        let joined = format!("-----BEGIN CERTIFICATE----- {} QQ== -----END CERTIFICATE-----", "A".repeat(64));
        let folded = format!("-----BEGIN CERTIFICATE-----\n{}\nQQ==\n-----END CERTIFICATE-----\n", "A".repeat(64));
        assert_eq!(pem_lines(&joined.repeat(2)), Ok(folded.repeat(2)));
    }
}
