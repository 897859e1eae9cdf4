//! Keeps secrets out of replies, and lets a masked config be put back.

use std::sync::LazyLock;

use lockgate_connector::{Config, Kind, OptionSpec};
use regex::Regex;

const MASK: &str = "********";

/// Catches options that no plugin declares, such as those of a Kafka client.
static SECRET_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)password|passwd|secret|token|jaas|user\.info|\.key(\.pem)?$").expect("a regex"));

static SECRET_IN_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?<user>://[^/:?]*:)[^?]*(?<at>@)|(?<parameter>[?&;][a-z]*password=)[^&]*").expect("a regex")
});

fn mask(specs: &[OptionSpec], option: &str, value: &str) -> String {
    let declared = specs.iter().any(|spec| spec.kind == Kind::Secret && spec.covers(option));
    if !value.is_empty() && (declared || SECRET_NAME.is_match(option)) {
        return MASK.to_owned();
    }
    SECRET_IN_URL.replace_all(value, format!("${{user}}${{parameter}}{MASK}${{at}}")).into_owned()
}

pub fn masked(specs: &[OptionSpec], config: &Config) -> Config {
    config.iter().map(|(option, value)| (option.clone(), mask(specs, option, value))).collect()
}

/// Where `config` repeats what a reply showed of `stored`, puts the stored secret back.
pub fn unmask(specs: &[OptionSpec], config: &mut Config, stored: &Config) {
    for (option, value) in config {
        if let Some(secret) = stored.get(option).filter(|secret| mask(specs, option, secret) == *value) {
            value.clone_from(secret);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_whole_secrets_and_those_inside_urls() {
        let specs = [OptionSpec::new("pin", Kind::Secret, "")];
        for (option, value, shown) in [
            ("pin", "1234", "********"),
            ("producer.override.sasl.jaas.config", "module required;", "********"),
            ("url", "https://app:p@ss/word@registry:8081/x", "https://app:********@registry:8081/x"),
            (
                "url",
                "jdbc:postgresql://db:5432/a?password=x@y&ssl=true",
                "jdbc:postgresql://db:5432/a?password=********&ssl=true",
            ),
            ("url", "jdbc:postgresql://db:5432/a?user=a@b", "jdbc:postgresql://db:5432/a?user=a@b"),
            ("url", "jdbc:postgresql://app@corp:secret@db/a", "jdbc:postgresql://app@corp:********@db/a"),
            ("primary.key.mode", "record_key", "record_key"),
        ] {
            let stored = Config::from([(option.to_owned(), value.to_owned())]);
            let mut reply = masked(&specs, &stored);
            assert_eq!(reply[option], shown);
            unmask(&specs, &mut reply, &stored);
            assert_eq!(reply, stored);
        }
    }
}
