//! Config providers: `${name:key}` and `${name:path:key}` stand for values that are kept elsewhere.
//!
//! What must hold: a connector reads only what the worker's own file allows, and no error tells what lies beyond that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use lockgate_connector::{AllowedPaths, Config, Kind, OptionSpec, Problem};
use regex::{Captures, Regex};

use super::limits::{MAX_CONFIG_BYTES, check_size};
use super::scrub::Secrets;
use super::secrets::{refuse_masks, secrets_of};
use super::{parse_properties, read_small_file};

const PROVIDERS: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// What a command may read for a connector's file where there is no worker.
const COMMAND_ALLOWS: &str = "LOCKGATE_ALLOW";
const MAX_PLACEHOLDERS: usize = 256;

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(PROVIDERS, Kind::List, "The names of the providers that `${name:path:key}` can use."),
    OptionSpec::new(
        "config.providers.*",
        Kind::Text,
        "`NAME.class`, and what connectors may read: `NAME.param.allowed.paths` or `NAME.param.allowlist.pattern`.",
    ),
];

pub(super) static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<provider>[A-Za-z][A-Za-z0-9_.-]*):(?:(?<path>[^}:]*):)?(?<key>[^}]*)\}").expect("a regex")
});

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Env,
    /// A key of a properties file.
    File,
    /// A whole file in a folder, as Kubernetes and Docker mount secrets.
    Directory,
}

#[derive(Default)]
struct AllowList {
    variables: Option<Regex>,
    paths: Vec<PathBuf>,
    /// Where to add to it.
    setting: String,
}

#[derive(Default)]
pub(super) struct Providers(BTreeMap<String, (Class, AllowList)>);

/// A config with values in the place of its placeholders. It is never stored or shown.
pub(super) struct Resolved {
    pub config: Config,
    pub secrets: Secrets,
}

impl Providers {
    pub fn read(worker: &Config) -> Result<Self, Vec<Problem>> {
        let names = worker.get(PROVIDERS).into_iter().flat_map(|list| items(list));
        let read = |name: &str| Ok((name.to_owned(), read_provider(name, worker).map_err(|problem| vec![problem])?));
        names.map(read).collect::<Result<_, Vec<Problem>>>().map(Self)
    }

    fn named(&self, placeholder: &Captures) -> Result<&(Class, AllowList), String> {
        let name = &placeholder["provider"];
        self.0.get(name).ok_or_else(|| {
            format!("the worker has no provider {name}; set {PROVIDERS} and {PROVIDERS}.{name}.class in its file")
        })
    }

    /// Reads every value afresh.
    pub fn resolve(&self, specs: &[OptionSpec], connector: &Config) -> Result<Resolved, Vec<Problem>> {
        check_size(connector).map_err(|message| vec![Problem { option: "connector.class".to_owned(), message }])?;
        refuse_masks(specs, connector)?;
        resolve(specs, connector, |placeholder| {
            let (class, allowed) = self.named(placeholder)?;
            fetch(*class, placeholder, Some(allowed))
        })
    }
}

/// The worker's own file needs no allow-list, so its secrets can stay out of its connectors' reach.
pub(super) fn resolve_for_worker(specs: &[OptionSpec], worker: &Config) -> Result<Config, Vec<Problem>> {
    let providers = Providers::read(worker)?;
    resolve(specs, worker, |placeholder| fetch(providers.named(placeholder)?.0, placeholder, None)).map(Resolved::keep)
}

/// With no worker to name the providers, a placeholder's shape tells its class.
pub(super) fn resolve_for_command(specs: &[OptionSpec], connector: &Config) -> Result<Config, Vec<Problem>> {
    let list = std::env::var(COMMAND_ALLOWS).unwrap_or_default();
    let variables = whole(&items(&list).map(regex::escape).collect::<Vec<_>>().join("|")).ok();
    let paths = items(&list).filter(|item| item.contains('/')).map(PathBuf::from).collect();
    let allowed = AllowList { variables, paths, setting: format!("the variable {COMMAND_ALLOWS}") };
    let lookup = |placeholder: &Captures| {
        let class = match path_of(placeholder) {
            "" => Class::Env,
            path if Path::new(path).is_dir() => Class::Directory,
            _ => Class::File,
        };
        fetch(class, placeholder, Some(&allowed))
    };
    resolve(specs, connector, lookup).map(Resolved::keep)
}

impl Resolved {
    fn keep(self) -> Config {
        self.secrets.keep_for_good();
        self.config
    }
}

fn resolve(
    specs: &[OptionSpec],
    stored: &Config,
    lookup: impl Fn(&Captures) -> Result<String, String>,
) -> Result<Resolved, Vec<Problem>> {
    // These say what the config is, and how to read the rest.
    let is_literal = |option: &str| matches!(option, "name" | "connector.class") || option.starts_with(PROVIDERS);
    let (mut config, mut values, mut problems) = (stored.clone(), BTreeMap::new(), Vec::new());
    let (mut count, mut bytes) = (0, 0);
    for (option, text) in config.iter_mut().filter(|(option, text)| text.contains("${") && !is_literal(option)) {
        let problem = |message| Problem { option: option.clone(), message };
        for placeholder in PLACEHOLDER.captures_iter(text) {
            match lookup(&placeholder) {
                Ok(value) => {
                    bytes += value.len();
                    values.insert(placeholder[0].to_owned(), value);
                }
                Err(cause) => problems.push(problem(format!("cannot resolve {}: {cause}", &placeholder[0]))),
            }
            count += 1;
            if count > MAX_PLACEHOLDERS || bytes > MAX_CONFIG_BYTES {
                let limit = format!("a config may have {MAX_PLACEHOLDERS} placeholders, for {MAX_CONFIG_BYTES} bytes");
                return Err(vec![problem(limit)]);
            }
        }
        let value_of = |placeholder: &Captures| values.get(&placeholder[0]).cloned().unwrap_or_default();
        *text = PLACEHOLDER.replace_all(text, value_of).into_owned();
    }
    let secrets = secrets_of(specs, stored, &config, &values);
    if problems.is_empty() { Ok(Resolved { config, secrets }) } else { Err(problems) }
}

fn path_of<'a>(placeholder: &Captures<'a>) -> &'a str {
    placeholder.name("path").map_or("", |path| path.as_str())
}

fn fetch(class: Class, placeholder: &Captures, allowed: Option<&AllowList>) -> Result<String, String> {
    let (path, key) = (path_of(placeholder), &placeholder["key"]);
    let read = |file: &Path| {
        let real = |allowed: &AllowList| AllowedPaths::new(&allowed.setting, allowed.paths.clone()).resolve(file);
        read_small_file(&allowed.map_or_else(|| Ok(file.to_owned()), real).map_err(|error| error.to_string())?)
    };
    match class {
        Class::Env if !path.is_empty() => Err("this provider takes a variable's name, and no path".to_owned()),
        Class::Env => {
            allowed.map_or(Ok(()), |allowed| allowed.variable(key))?;
            std::env::var(key).map_err(|_| "the variable is not set, or is not UTF-8 text".to_owned())
        }
        _ if path.is_empty() => Err("this provider takes a path and a key, as in ${name:/path:key}".to_owned()),
        Class::File => {
            let mut properties = parse_properties(&read(Path::new(path))?)?;
            properties.remove(key).ok_or_else(|| "the file has no such key".to_owned())
        }
        Class::Directory if key.contains('/') => Err("the key must be the name of a file in that folder".to_owned()),
        // Editors and `echo` end a file with a line break.
        Class::Directory => Ok(read(&Path::new(path).join(key))?.trim_end_matches(['\r', '\n']).to_owned()),
    }
}

impl AllowList {
    fn variable(&self, name: &str) -> Result<(), String> {
        let is_allowed = self.variables.as_ref().is_some_and(|pattern| pattern.is_match(name));
        if is_allowed { Ok(()) } else { Err(format!("{name} is not allowed by {}; add it there", self.setting)) }
    }
}

fn read_provider(name: &str, worker: &Config) -> Result<(Class, AllowList), Problem> {
    let problem = |option: &str, message: &str| Problem { option: option.to_owned(), message: message.to_owned() };
    let (class_setting, parameters) = (format!("{PROVIDERS}.{name}.class"), format!("{PROVIDERS}.{name}.param."));
    let class = match worker.get(&class_setting).map(|class| class.trim().trim_start_matches(PACKAGE)) {
        Some("EnvVarConfigProvider") => Class::Env,
        Some("FileConfigProvider") => Class::File,
        Some("DirectoryConfigProvider") => Class::Directory,
        _ => {
            let fault = "must be EnvVarConfigProvider, FileConfigProvider or DirectoryConfigProvider; have a secret \
                         from elsewhere put into a file or a variable";
            return Err(problem(&class_setting, fault));
        }
    };
    let setting = format!("{parameters}{}", if class == Class::Env { "allowlist.pattern" } else { "allowed.paths" });
    if let Some(other) = worker.keys().find(|other| other.starts_with(&parameters) && **other != setting) {
        return Err(problem(other, &format!("unknown parameter; did you mean {setting}?")));
    }
    let given = worker.get(&setting).map_or("", |given| given.trim());
    let mut allowed = AllowList { setting: format!("the worker's {setting}"), ..AllowList::default() };
    match class {
        Class::Env => allowed.variables = Some(whole(given).map_err(|error| problem(&setting, &error.to_string()))?),
        Class::File | Class::Directory => allowed.paths = items(given).map(PathBuf::from).collect(),
    }
    if allowed.paths.iter().any(|path| path.is_relative()) {
        return Err(problem(&setting, "must list absolute paths"));
    }
    Ok((class, allowed))
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Compiled alone first, so that `a)|(b` cannot slip out of the anchors.
fn whole(pattern: &str) -> Result<Regex, regex::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}
