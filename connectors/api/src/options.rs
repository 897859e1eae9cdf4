//! Each option is declared once. Validation, masking and `/connector-plugins` come from that.

use std::cell::RefCell;
use std::collections::BTreeMap;

use lockgate_schemas::nearest;

use crate::Files;

const NOT_SUPPORTED: &str = "Not supported.";

/// A connector's config as the user wrote it.
pub type Config = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OptionSpec {
    /// A name that ends in `*` stands for every option that starts that way.
    pub name: &'static str,
    /// Other names that are read as this one.
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub required: bool,
    pub help: &'static str,
    pub support: Support,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Masked in replies, and never quoted in an error.
    Secret,
    Bool,
    Int {
        min: i64,
        max: i64,
    },
    /// Comma-separated.
    List,
    /// One of these, in any letter case.
    Choice(&'static [&'static str]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Tunes the original and cannot change the data: accepted, with no effect.
    Tuning,
    /// Would change the data and is not honoured: refused, unless it is set to its default.
    Refused,
}

impl OptionSpec {
    pub const fn new(name: &'static str, kind: Kind, help: &'static str) -> Self {
        Self { name, aliases: &[], kind, default: None, required: false, help, support: Support::Honoured }
    }

    pub const fn tuning(name: &'static str) -> Self {
        Self { support: Support::Tuning, ..Self::new(name, Kind::Text, "Accepted, with no effect.") }
    }

    pub const fn refused(name: &'static str) -> Self {
        Self { support: Support::Refused, ..Self::new(name, Kind::Text, NOT_SUPPORTED) }
    }

    /// What to do in place of a refused option.
    pub const fn instead(mut self, advice: &'static str) -> Self {
        self.help = advice;
        self
    }

    pub const fn default(mut self, default: &'static str) -> Self {
        self.default = Some(default);
        self
    }

    pub const fn required(mut self) -> Self {
        self.required = true;
        self
    }

    pub const fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    pub fn covers(&self, key: &str) -> bool {
        match self.name.strip_suffix('*') {
            Some(prefix) => key.starts_with(prefix),
            None => self.name == key || self.aliases.contains(&key),
        }
    }

    /// What is wrong with `value`, if anything.
    fn fault(&self, value: &str) -> Option<String> {
        let is = |expected: &str| value.eq_ignore_ascii_case(expected);
        match (self.support, self.kind) {
            (Support::Refused, _) if self.default.is_some_and(is) => None,
            (Support::Refused, _) if self.help != NOT_SUPPORTED => Some(format!("not supported; {}", self.help)),
            (Support::Refused, _) => Some(match self.default {
                Some(default) => {
                    format!("only \"{default}\" is supported, and ignoring another value would change the data")
                }
                None => "not supported, and ignoring it would change the data; remove it".to_owned(),
            }),
            (_, Kind::Bool) if !is("true") && !is("false") => Some(format!("\"{value}\" is neither true nor false")),
            (_, Kind::Int { min, max }) if !value.parse().is_ok_and(|number: i64| (min..=max).contains(&number)) => {
                Some(format!("\"{value}\" is not a whole number from {min} to {max}"))
            }
            (_, Kind::Choice(choices)) if !choices.iter().any(|choice| is(choice)) => {
                let hint = nearest(value, choices.iter().copied()).map(|near| format!("; did you mean \"{near}\"?"));
                Some(format!("\"{value}\" is not one of {}{}", choices.join(", "), hint.unwrap_or_default()))
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub option: String,
    pub message: String,
}

/// A config read through its declarations. The getters never fail: a bad value is a recorded
/// [`Problem`] and reads as the default. They panic on a name that was not declared.
pub struct Options<'a> {
    specs: &'a [OptionSpec],
    config: &'a Config,
    files: Option<&'a Files>,
    problems: RefCell<Vec<Problem>>,
}

impl<'a> Options<'a> {
    /// Checks every key and value of `config` against `specs`. An unknown key is a problem only
    /// if it looks like a typo, since tools add keys of their own to configs.
    pub fn new(specs: &'a [OptionSpec], config: &'a Config) -> Self {
        let options = Self { specs, config, files: None, problems: RefCell::default() };
        for (key, value) in config {
            if let Some(spec) = options.spec_of(key) {
                let fault = Some(value.trim()).filter(|value| !value.is_empty()).and_then(|value| spec.fault(value));
                if let Some(fault) = fault {
                    options.reject(key, fault);
                } else if key != spec.name && config.get(spec.name).is_some_and(|other| other != value) {
                    options
                        .reject(key, format!("is another name for {}, which has another value; keep one", spec.name));
                }
            } else {
                let names = specs.iter().flat_map(|spec| spec.aliases.iter().copied().chain([spec.name]));
                if let Some(near) = nearest(key, names) {
                    options.reject(key, format!("unknown option; did you mean {near}?"));
                }
            }
        }
        for spec in specs.iter().filter(|spec| spec.required && !options.is_set(spec.name)) {
            options.reject(spec.name, "is required");
        }
        options
    }

    pub fn with_files(self, files: &'a Files) -> Self {
        Self { files: Some(files), ..self }
    }

    /// Where a connector may use a path that its config names. Nowhere for a transform, or without a worker.
    pub fn files(&self) -> Files {
        self.files.cloned().unwrap_or_default()
    }

    /// The declaration that covers `key`; an exact name wins over a prefix.
    pub fn spec_of(&self, key: &str) -> Option<&'a OptionSpec> {
        self.specs
            .iter()
            .filter(|spec| spec.covers(key))
            .min_by_key(|spec| (spec.name.ends_with('*'), usize::MAX - spec.name.len()))
    }

    pub fn reject(&self, option: &str, message: impl Into<String>) {
        self.problems.borrow_mut().push(Problem { option: option.to_owned(), message: message.into() });
    }

    pub fn into_problems(self) -> Vec<Problem> {
        self.problems.into_inner()
    }

    fn declared(&self, name: &str) -> &'a OptionSpec {
        self.spec_of(name).unwrap_or_else(|| panic!("option {name} is not declared"))
    }

    /// Values are trimmed, as Connect does, except secrets. A blank one counts as unset.
    fn given(&self, name: &str) -> Option<&'a str> {
        let spec = self.declared(name);
        let values = [name].into_iter().chain(spec.aliases.iter().copied()).filter_map(|key| self.config.get(key));
        values.map(|value| if spec.kind == Kind::Secret { value } else { value.trim() }).find(|value| !value.is_empty())
    }

    /// Whether the user gave a value.
    pub fn is_set(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    /// The value, or else the default. A choice comes in its declared spelling.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        let spec = self.declared(name);
        let value = self.given(name).filter(|value| spec.fault(value).is_none()).or(spec.default)?;
        match spec.kind {
            Kind::Choice(choices) => choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(value)),
            _ => Some(value),
        }
    }

    /// For an option that is required or has a default.
    pub fn text(&self, name: &str) -> &'a str {
        self.get(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.text(name).eq_ignore_ascii_case("true")
    }

    pub fn int(&self, name: &str) -> i64 {
        self.text(name).parse().unwrap_or_default()
    }

    pub fn list(&self, name: &str) -> Vec<&'a str> {
        self.text(name).split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// The options that start with `prefix`, without it.
    pub fn with_prefix(&self, prefix: &str) -> Config {
        let stripped = |(key, value): (&String, &String)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone()));
        self.config.iter().filter_map(stripped).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPECS: &[OptionSpec] = &[
        OptionSpec::new("database.hostname", Kind::Text, "").required(),
        OptionSpec::new("database.port", Kind::Int { min: 1, max: 65535 }, "").default("5432"),
        OptionSpec::new("snapshot.mode", Kind::Choice(&["initial", "no_data"]), "").default("initial"),
        OptionSpec::new("collection.name", Kind::Text, "").aliases(&["table.name"]),
        OptionSpec::refused("column.mask.*"),
        OptionSpec::refused("provide.metadata").default("false"),
        OptionSpec::tuning("max.queue.size"),
    ];

    fn config(pairs: &[(&str, &str)]) -> Config {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn reads_values_as_people_type_them() {
        let config = config(&[
            ("database.hostname", " db "),
            ("database.port", ""),
            ("snapshot.mode", "NO_DATA"),
            ("table.name", "t"),
            ("provide.metadata", "False"),
            ("max.queue.size", "1"),
            ("owning.team", "billing"),
        ]);
        let options = Options::new(SPECS, &config);
        assert_eq!(options.text("database.hostname"), "db");
        assert_eq!(options.int("database.port"), 5432);
        assert_eq!(options.text("snapshot.mode"), "no_data");
        assert_eq!(options.get("collection.name"), Some("t"));
        assert_eq!(options.into_problems(), []);
    }

    #[test]
    fn reports_every_problem_at_once() {
        let config = config(&[
            ("database.hostnme", "db"),
            ("database.port", "0"),
            ("snapshot.mode", "intial"),
            ("column.mask.with.3.chars", "a"),
            ("provide.metadata", "true"),
        ]);
        let problems = Options::new(SPECS, &config).into_problems();
        let about = |option: &str| &problems.iter().find(|problem| problem.option == option).unwrap().message;
        assert_eq!(problems.len(), 6);
        assert_eq!(about("database.hostnme"), "unknown option; did you mean database.hostname?");
        assert_eq!(about("database.hostname"), "is required");
        assert!(about("snapshot.mode").ends_with("did you mean \"initial\"?"));
        assert!(about("database.port").contains("from 1 to 65535"));
        assert!(about("column.mask.with.3.chars").starts_with("not supported"));
        assert!(about("provide.metadata").starts_with("only \"false\""));
    }
}
