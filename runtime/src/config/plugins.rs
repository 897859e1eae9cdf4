//! The plugins that `connector.class`, `transforms` and `predicates` can name.

use std::collections::BTreeSet;
use std::sync::Arc;

use lockgate_connector::transform::{Predicate, Transform};
use lockgate_connector::{
    AnyPlugin, Config, Connector, Kind, OptionSpec, Options, Plugin, Problem, Role, SourceConnector, nearest,
};

use super::chain::Family;
use super::connector::contract_refs;
use super::inside::{KAFKA_SINK, own_log_plugin};
use super::job::ContractRef;
use super::options::all_options;
use super::relay;

pub struct Plugins {
    /// Each with all its options.
    connectors: Vec<(Plugin, Vec<OptionSpec>)>,
    pub transforms: Family<dyn Transform>,
    pub predicates: Family<dyn Predicate>,
}

/// A source that can be asked about its tables where there is no worker.
pub struct BareSource {
    pub connector: Arc<dyn SourceConnector>,
    pub contracts: Vec<ContractRef>,
}

impl Plugins {
    pub fn new(plugins: Vec<AnyPlugin>) -> Self {
        let (mut connectors, mut transforms, mut predicates) = (Vec::new(), Family::transforms(), Family::predicates());
        for plugin in plugins {
            match plugin {
                AnyPlugin::Connector(plugin) => connectors.push(plugin),
                AnyPlugin::Transform(class) => transforms.classes.push(class),
                AnyPlugin::Predicate(class) => predicates.classes.push(class),
            }
        }
        if connectors.iter().all(|plugin| plugin.class != KAFKA_SINK) {
            connectors.push(own_log_plugin());
        }
        let secrets: Vec<_> = transforms.secrets().chain(predicates.secrets()).collect();
        let with_options = |plugin| {
            let options = [all_options(&plugin), secrets.clone()].concat();
            (plugin, options)
        };
        let mut connectors: Vec<_> = connectors.into_iter().map(with_options).collect();
        let relayed = secrets_of_destinations(&connectors);
        connectors.iter_mut().filter(|(it, _)| it.role == Role::Source).for_each(|(_, own)| own.extend(&relayed));
        Self { connectors, transforms, predicates }
    }

    /// The options of the aliases and the destinations that `config` lists, under their whole names.
    pub fn nested_options(&self, config: &Config) -> Vec<(String, OptionSpec)> {
        let chained =
            |config: &Config| [self.transforms.options_in(config), self.predicates.options_in(config)].concat();
        let mut all = chained(config);
        for (name, config) in relay::nested(config) {
            let own = self.plugin_of(&config).map_or(&[][..], |(plugin, _)| &plugin.options);
            let class = OptionSpec::new("connector.class", Kind::Text, "Which sink it is.").required();
            let specs = [&[class], relay::OF_DESTINATION, own].concat().into_iter().map(|it| (it.name.to_owned(), it));
            all.extend(specs.chain(chained(&config)).map(|(option, spec)| (format!("relay.{name}.{option}"), spec)));
        }
        all
    }

    /// All that are not connectors: each class, with Connect's name for its kind, and its own options.
    pub fn classes(&self) -> Vec<(&'static str, &'static str, Vec<OptionSpec>)> {
        let transforms = self.transforms.classes.iter().map(|it| (it.class, "transformation", it.options.clone()));
        let predicates = self.predicates.classes.iter().map(|it| (it.class, "predicate", it.options.clone()));
        transforms.chain(predicates).chain(lockgate_registry::converter_classes()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Plugin> {
        self.connectors.iter().map(|(plugin, _)| plugin)
    }

    /// Finds a plugin, with all its options, by its class, its simple name, or that without `Connector`.
    pub fn plugin(&self, class: &str) -> Result<(&Plugin, &[OptionSpec]), String> {
        let names = |plugin: &Plugin| {
            let simple = plugin.class.rsplit('.').next().unwrap_or(plugin.class);
            [plugin.class, simple, simple.trim_end_matches("Connector")]
        };
        let class = class.trim();
        if let Some((plugin, options)) = self.connectors.iter().find(|(plugin, _)| names(plugin).contains(&class)) {
            return Ok((plugin, options));
        }
        let advice = match nearest(class, self.iter().flat_map(names)) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("available: {}", self.iter().map(|plugin| plugin.class).collect::<Vec<_>>().join(", ")),
        };
        // Clients recognise an unknown class by these first words.
        Err(format!("Failed to find any class that implements Connector and which name matches {class}; {advice}"))
    }

    pub fn plugin_of(&self, config: &Config) -> Result<(&Plugin, &[OptionSpec]), String> {
        match config.get("connector.class") {
            Some(class) => self.plugin(class),
            None => Err(match nearest("connector.class", config.keys().map(String::as_str)) {
                Some(typo) => format!("is required; is {typo} meant to be it?"),
                None => "is required".to_owned(),
            }),
        }
    }

    /// None if the config names no known plugin.
    pub fn options_of(&self, config: &Config) -> &[OptionSpec] {
        self.plugin_of(config).map_or(&[], |(_, specs)| specs)
    }

    pub(super) fn read<'a>(&'a self, config: &'a Config) -> Result<(&'a Plugin, Options<'a>), Vec<Problem>> {
        let (plugin, specs) = self.plugin_of(config).map_err(class_problem)?;
        Ok((plugin, Options::new(specs, config)))
    }

    pub fn source(&self, config: &Config) -> Result<BareSource, Vec<Problem>> {
        let config = super::providers::resolve_for_command(self.options_of(config), config)?;
        let (plugin, options) = self.read(&config)?;
        let (connector, contracts) = ((plugin.configure)(&options), contract_refs(&options));
        match (connector, options.into_problems()) {
            (Connector::Sink(_), _) => Err(class_problem("is a sink, not a source".to_owned())),
            (Connector::Source(connector), problems) if problems.is_empty() => Ok(BareSource { connector, contracts }),
            (_, problems) => Err(problems),
        }
    }
}

/// Declares the secret options of all sinks under any destination's name, as `relay.*.uri`. Once for a worker.
fn secrets_of_destinations(connectors: &[(Plugin, Vec<OptionSpec>)]) -> Vec<OptionSpec> {
    let specs = connectors.iter().filter(|(plugin, _)| plugin.role == Role::Sink).flat_map(|(_, specs)| specs);
    let names = specs.filter(|spec| spec.kind == Kind::Secret).flat_map(|spec| spec.aliases.iter().chain([&spec.name]));
    let secret = |name| OptionSpec::new(format!("{}{name}", relay::ANY_DESTINATION).leak(), Kind::Secret, "");
    BTreeSet::from_iter(names).into_iter().map(secret).collect()
}

fn class_problem(message: String) -> Vec<Problem> {
    vec![Problem { option: "connector.class".into(), message }]
}
