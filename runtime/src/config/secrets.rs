//! Finds the secrets in a config, keeps them out of replies, and lets a masked config be put back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use lockgate_connector::{Config, Kind, OptionSpec, Problem};
use regex::{Captures, Regex};

use super::link::{BACK, BACK_SINK};
use super::providers::PLACEHOLDER;
use super::scrub::{Forms, MASK, Secrets};

/// Catches options that no plugin declares, such as those of a Kafka client. Only the name's end counts, since the
/// rest may be the user's own word, as in `transforms.dropPassword.type`.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) (password|passwd|passphrase|secret|token|credentials)[^.]*$ | jaas\.config$ | user\.info$
        | (keystore|private|secret|access|api|master|account|ssl)[._-]?key(\.pem)?$",
    )
});
static ADDRESS_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(host|hostname|port|url|uri|connection\.string|servers)$"));

// Each of these has the secret as its one group that matches.
/// What follows the colon is a port, not a password, if it is digits up to the path or query.
static IN_USER_PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/:?\[]*:(?:([^?]*)@|([0-9]*[^0-9/?,;].*)@)"));
static IN_PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:[?&;][a-z_]*(?:password|secret|token)=|_SESSION_TOKEN:)([^&]*)"));
static IN_JAAS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:password|secret|token)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#)
});
static IN_USER_INFO: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s):(.*)"));
static NEXT_URL: LazyLock<Regex> = LazyLock::new(|| pattern(r",\s*https?://"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a regex")
}

fn is_secret(specs: &[OptionSpec], option: &str) -> bool {
    // A transform's are declared for any alias, as in `transforms.*.salt`.
    let fits = |name: &str, option: &str| {
        name == option
            || name.split_once('*').is_some_and(|(start, end)| option.starts_with(start) && option.ends_with(end))
    };
    let in_destination = option.strip_prefix("relay.").and_then(|rest| rest.split_once('.'));
    // A broker's source has the secrets that its sink has.
    let in_way_back = [BACK_SINK, BACK].into_iter().find_map(|start| option.strip_prefix(start));
    let in_destination = in_destination.map(|(_, option)| option).or(in_way_back);
    let covers = |spec: &OptionSpec| match spec.name.strip_prefix(super::relay::ANY_DESTINATION) {
        Some(name) => in_destination.is_some_and(|option| fits(name, option)),
        None => spec.covers(option) || fits(spec.name, in_way_back.unwrap_or(option)),
    };
    specs.iter().any(|spec| spec.kind == Kind::Secret && covers(spec)) || SECRET_NAME.is_match(option)
}

/// The passwords inside a URI or a login, in order. They may overlap.
fn inner_secrets(option: &str, value: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut search = |regex: &Regex, within: Range<usize>| {
        let secret = |groups: Captures| groups.iter().skip(1).flatten().next().map(|group| group.range());
        let secrets = regex.captures_iter(&value[within.clone()]).filter_map(secret).filter(|it| !it.is_empty());
        found.extend(secrets.map(|secret| within.start + secret.start..within.start + secret.end));
    };
    if option.ends_with("jaas.config") {
        search(&IN_JAAS, 0..value.len());
    } else if option.ends_with("user.info") {
        search(&IN_USER_INFO, 0..value.len());
    } else if value.contains([':', '=']) {
        let mut start = 0;
        for end in NEXT_URL.find_iter(value).map(|next| next.start()).chain([value.len()]) {
            search(&IN_USER_PART, start..end);
            start = end;
        }
        search(&IN_PARAMETER, 0..value.len());
    }
    found.sort_by_key(|secret| secret.start);
    found
}

/// The parts of a value that are secret, with the placeholders in them.
fn secret_parts(specs: &[OptionSpec], option: &str, value: &str) -> Vec<Range<usize>> {
    // A placeholder's own colons and slashes are not the URI's.
    let blanked = PLACEHOLDER.replace_all(value, |placeholder: &Captures| "\0".repeat(placeholder[0].len()));
    let inner = inner_secrets(option, &blanked);
    let is_placeholder = |part: &Range<usize>| blanked[part.clone()].bytes().all(|byte| byte == 0);
    let only_refers = !inner.is_empty() && inner.iter().all(is_placeholder);
    if !only_refers && is_secret(specs, option) { std::iter::once(0..value.len()).collect() } else { inner }
}

fn mask(specs: &[OptionSpec], option: &str, value: &str) -> String {
    let hidden = |literal: &str| if literal.is_empty() { "" } else { MASK };
    let (mut shown, mut done) = (String::new(), 0);
    for part in secret_parts(specs, option, value) {
        if part.start >= done {
            shown += &value[done..part.start];
            let secret = &value[part.clone()];
            let mut placeholders = PLACEHOLDER.find_iter(secret);
            for literal in PLACEHOLDER.split(secret) {
                shown.extend([hidden(literal), placeholders.next().map_or("", |it| it.as_str())]);
            }
        }
        done = done.max(part.end);
    }
    shown + &value[done..]
}

pub fn masked(specs: &[OptionSpec], config: &Config) -> Config {
    config.iter().map(|(option, value)| (option.clone(), mask(specs, option, value))).collect()
}

/// Where `config` repeats what a reply showed of `stored`, puts the stored secret back.
pub fn unmask(specs: &[OptionSpec], config: &mut Config, stored: &Config) {
    let mut kept = Vec::new();
    for (option, secret) in stored {
        let shown = mask(specs, option, secret);
        if let Some(value) = config.get_mut(option).filter(|value| **value == shown || *value == secret) {
            value.clone_from(secret);
            kept.extend((shown != *secret).then_some(option.as_str()));
        }
    }
    let is_moved = |option: &&String| ADDRESS_NAME.is_match(option) && stored.get(*option) != config.get(*option);
    if let Some(address) = config.keys().find(is_moved).filter(|_| !kept.is_empty()) {
        let (name, kept) = (stored.get("name").map_or("", String::as_str), kept.join(", "));
        tracing::warn!("connector {name} is given another {address}, and keeps its stored {kept}");
    }
}

/// A mask that [`unmask`] could not replace would otherwise become the password.
pub(super) fn refuse_masks(specs: &[OptionSpec], config: &Config) -> Result<(), Vec<Problem>> {
    let holds_mask = |(option, value): &(&String, &String)| {
        value.contains(MASK) && secret_parts(specs, option, value).into_iter().any(|part| value[part].contains(MASK))
    };
    let message =
        format!("holds {MASK}, which keeps a stored secret only in a value that is unchanged; give the secret");
    let problem = |(option, _): (&String, _)| Problem { option: option.clone(), message: message.clone() };
    let problems: Vec<Problem> = config.iter().filter(holds_mask).map(problem).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// Tells [`super::scrub()`] a config's secrets, and the `values` of its placeholders.
pub(super) fn secrets_of(
    specs: &[OptionSpec],
    stored: &Config,
    resolved: &Config,
    values: &BTreeMap<String, String>,
) -> Secrets {
    let mut forms = Forms::default();
    for ((option, template), whole) in stored.iter().zip(resolved.values()) {
        let parts = secret_parts(specs, option, template);
        for found in PLACEHOLDER.find_iter(template).filter(|_| template != whole) {
            let placeholder = found.as_str();
            let Some(value) = values.get(placeholder).map(|value| value.trim()) else { continue };
            let is_in_secret = parts.iter().any(|part| part.contains(&found.start()));
            forms.spare(placeholder);
            match is_in_secret {
                true if placeholder != template.trim() => forms.add_with_pieces(value, placeholder),
                // Such words and numbers are all over other messages.
                false if value.parse::<bool>().is_ok() => {}
                false if value.parse::<u16>().is_ok() => forms.add_quoted(value, placeholder),
                _ => forms.add(value, placeholder),
            }
        }
        if is_secret(specs, option) {
            forms.add(whole, &mask(specs, option, template));
        }
        inner_secrets(option, whole).into_iter().for_each(|part| forms.add_with_pieces(&whole[part], MASK));
    }
    forms.remember()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_whole_secrets_and_those_inside_urls_and_keeps_placeholders() {
        let specs = [OptionSpec::new("pin", Kind::Secret, "")];
        let jaas = "producer.override.sasl.jaas.config";
        for (option, value, shown) in [
            ("pin", "1234", Some("********")),
            ("pin", "", None),
            ("pin", "${file:/a/b:c}", None),
            ("pin", "12${env:A}34", Some("********${env:A}********")),
            ("pin", "mongodb://${env:U}:${file:/a:p}@db/?w=1", None),
            ("pin", "mongodb://app:1234@${env:HOST}", Some("********${env:HOST}")),
            (jaas, r#"Module required username="u" password="p";"#, Some("********")),
            (jaas, r#"Module required username="u" password="${env:P}";"#, None),
            ("basic.auth.user.info", "app:${env:P}", None),
            ("url", "https://app:p@ss/word@registry:8081/x", Some("https://app:********@registry:8081/x")),
            ("url", "https://app:p?ss@registry", Some("https://app:********@registry")),
            ("url", "http://a:1,http://u:p@b:2", Some("http://a:1,http://u:********@b:2")),
            ("url", "jdbc:x://db:5432/a?password=x@y&ssl=true", Some("jdbc:x://db:5432/a?password=********&ssl=true")),
            ("url", "jdbc:x://db:5432/a?password=${env:P}", None),
            ("url", "jdbc:x://db:5432/a?user=a@b", None),
            ("url", "jdbc:x://[::1]/a?user=a@b", None),
            ("url", "jdbc:x://app@corp:secret@db/a", Some("jdbc:x://app@corp:********@db/a")),
            ("primary.key.mode", "record_key", None),
            ("transforms.dropPassword.fields", "password", None),
            ("transforms.outbox.table.field.event.key", "id", None),
            ("transforms.mask.replacement", "********", None),
        ] {
            let stored = Config::from([(option.to_owned(), value.to_owned())]);
            let mut reply = masked(&specs, &stored);
            assert_eq!(reply[option], shown.unwrap_or(value));
            assert_eq!(refuse_masks(&specs, &reply).is_err(), shown.is_some(), "{value}");
            unmask(&specs, &mut reply, &stored);
            assert_eq!(reply, stored);
        }
    }
}
