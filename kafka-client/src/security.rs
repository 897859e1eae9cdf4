//! The Java clients' TLS and SASL settings, translated for librdkafka.

use std::sync::LazyLock;

use regex::Regex;

use crate::settings::{JavaSettings, Properties, Translation, is_among};
use crate::{oauth, stores};

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];
const TUNING: [&str; 7] = [
    "sasl.login.connect.timeout.ms",
    "sasl.login.read.timeout.ms",
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "ssl.keymanager.algorithm",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
];

/// It holds for the Java names and for librdkafka's.
pub(crate) fn owns(name: &str) -> bool {
    is_among(name, &["security.", "ssl.", "sasl."])
}

pub(crate) fn translate(name: &str, value: &str, given: &JavaSettings) -> Translation {
    let to = |name| Ok(vec![(name, value.to_owned())]);
    let is_pem = |setting: &str| given.get(setting).is_some_and(|kind| kind.trim().eq_ignore_ascii_case("PEM"));
    match name {
        "security.protocol" => Ok(vec![("security.protocol", value.to_uppercase())]),
        "ssl.endpoint.identification.algorithm" => {
            Ok(vec![("ssl.endpoint.identification.algorithm", if value.is_empty() { "none" } else { value }.into())])
        }
        // The newest version that both ends speak is used.
        "ssl.protocol" if matches!(value, "TLS" | "TLSv1.2" | "TLSv1.3") => Ok(Vec::new()),
        "ssl.enabled.protocols" if value.contains("TLSv1.2") => Ok(Vec::new()),
        _ if is_among(name, &TUNING) => Ok(Vec::new()),

        "ssl.truststore.type" | "ssl.keystore.type" => match value.to_uppercase().as_str() {
            "PEM" | "PKCS12" | "JKS" => Ok(Vec::new()),
            _ => Err("must be PEM, PKCS12 or JKS".into()),
        },
        "ssl.truststore.location" if is_pem("ssl.truststore.type") => to("ssl.ca.location"),
        "ssl.truststore.location" => {
            let password = given.get("ssl.truststore.password").map_or("", |password| password.trim());
            Ok(vec![("ssl.ca.pem", pem_lines(&stores::trusted_certificates(value, password)?)?)])
        }
        "ssl.truststore.password" => Ok(Vec::new()),
        "ssl.truststore.certificates" => Ok(vec![("ssl.ca.pem", pem_lines(value)?)]),

        "ssl.keystore.location" if is_pem("ssl.keystore.type") => {
            Ok(vec![("ssl.key.location", value.into()), ("ssl.certificate.location", value.into())])
        }
        "ssl.keystore.location" => stores::check_key_store(value).and_then(|()| to("ssl.keystore.location")),
        "ssl.keystore.password" => to("ssl.keystore.password"),
        "ssl.keystore.key" => Ok(vec![("ssl.key.pem", pem_lines(value)?)]),
        "ssl.keystore.certificate.chain" => Ok(vec![("ssl.certificate.pem", pem_lines(value)?)]),
        "ssl.key.password" => to("ssl.key.password"),

        "sasl.mechanism" if MECHANISMS.contains(&value) => to("sasl.mechanism"),
        "sasl.mechanism" => Err(format!("must be one of {}", MECHANISMS.join(", "))),
        "sasl.jaas.config" => credentials(value),
        _ => oauth::translate(name, value).unwrap_or_else(|| {
            Err("is not a security setting that Lockgate's Kafka client supports: remove it".into())
        }),
    }
}

pub(crate) fn mechanism(properties: &Properties) -> Option<&str> {
    let uses_sasl = properties.get("security.protocol").is_some_and(|protocol| protocol.starts_with("SASL"));
    uses_sasl.then(|| properties.get("sasl.mechanism").map_or("", String::as_str))
}

/// A setting that the others call for and that is missing.
pub(crate) fn check_complete(properties: &Properties) -> Option<(String, String)> {
    let (name, why) = match mechanism(properties)? {
        "" => ("sasl.mechanism", "is needed with a SASL `security.protocol`"),
        "OAUTHBEARER" => oauth::check_complete(properties)?,
        _ if properties.contains_key("sasl.password") => return None,
        _ => ("sasl.jaas.config", "is needed, with a `username` and a `password`"),
    };
    Some((name.to_owned(), why.to_owned()))
}

fn credentials(jaas: &str) -> Translation {
    let wrong = || "must be one PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule entry, ending in `;`";
    let (module, mut options) = jaas_entry(jaas).ok_or_else(wrong)?;
    if module == "OAuthBearer" {
        return oauth::from_jaas(options);
    }
    match (options.remove("username"), options.remove("password")) {
        (Some(user), Some(password)) if options.is_empty() => {
            Ok(vec![("sasl.username", user), ("sasl.password", password)])
        }
        _ => Err("must have a `username` and a `password`, and no other option".into()),
    }
}

/// Reads `org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";`.
fn jaas_entry(jaas: &str) -> Option<(&str, JavaSettings)> {
    static MODULE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)^\S*\.(Plain|Scram|OAuthBearer)LoginModule\s+[a-z]+\b(.*);$"));
    static OPTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)^\s*([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s"';]+))"#));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\\(.)"));
    let (_, [module, mut rest]) = MODULE.captures(jaas)?.extract();
    let mut options = JavaSettings::new();
    while !rest.trim().is_empty() {
        let (whole, [name, value]) = OPTION.captures(rest)?.extract();
        options.insert(name.to_owned(), ESCAPE.replace_all(value, "$1").into_owned());
        rest = &rest[whole.len()..];
    }
    Some((module, options))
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
    fn a_store_over_16_mib_is_refused() {
        let file = std::env::temp_dir().join(format!("lockgate-store-{}", uuid::Uuid::new_v4()));
        std::fs::File::create(&file).unwrap().set_len((16 << 20) + 1).unwrap();
        let path = file.to_str().unwrap();
        let refusals = [stores::trusted_certificates(path, "").err(), stores::check_key_store(path).err()];
        std::fs::remove_file(&file).unwrap();
        for refusal in refusals {
            assert_eq!(refusal.as_deref(), Some("is too large for a store, with over 16777216 bytes"));
        }
    }

    #[test]
    fn pem_on_one_line_is_folded() {
        let joined = format!("-----BEGIN CERTIFICATE----- {} QQ== -----END CERTIFICATE-----", "A".repeat(64));
        let folded = format!("-----BEGIN CERTIFICATE-----\n{}\nQQ==\n-----END CERTIFICATE-----\n", "A".repeat(64));
        assert_eq!(pem_lines(&joined.repeat(2)), Ok(folded.repeat(2)));
    }
}
