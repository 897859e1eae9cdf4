//! Derives the way back of a two-way link: a relay of its own, from the destination's broker to the source's.

use std::sync::Arc;

use lockgate_connector::{Config, Kind, OptionSpec, Options, Plugin, Problem, Role};
use lockgate_messaging::{Route, Template};

use super::{DEDUPLICATE, FROM, TO, TWO_WAY};
use crate::config::connector::Place;
use crate::config::{Configured, Configurer, Job, relay};

pub const BACK: &str = "link.back.";
pub const BACK_SINK: &str = "link.back.sink.";
const DESTINATION: &str = "back";
const CLASS: &str = "connector.class";
const QUEUE: &str = "queue";
/// The option that lists what a source reads, with the one that says where a sink of its broker writes.
const ADDRESSES: [(&str, &str); 4] =
    [("exchange", "exchange"), ("amqp.topic", "amqp.topic"), ("topics", "topic"), (QUEUE, QUEUE)];
/// The starts of the options that hold for both ways.
const SHARED: [&str; 8] = [
    "tasks.max",
    "errors.tolerance",
    "errors.retry.",
    "errors.log.",
    "producer.override.",
    "admin.override.",
    "link.",
    DEDUPLICATE,
];

/// A source's or a sink's side of a link.
struct End<'a> {
    plugin: &'a Plugin,
    config: Config,
}

impl End<'_> {
    /// The other connector of the same broker, with the options that both have.
    fn opposite<'a>(&self, configurer: &'a Configurer) -> Result<End<'a>, String> {
        let class = self.plugin.class;
        let (own, other) = if self.plugin.role == Role::Source { ("Source", "Sink") } else { ("Sink", "Source") };
        let found = class.strip_suffix(own).and_then(|start| configurer.plugins.plugin(&[start, other].concat()).ok());
        let (plugin, _) = found.ok_or_else(|| format!("{class} has no counterpart for the way back"))?;
        let declares = |plugin: &Plugin, key: &str| plugin.options.iter().any(|spec| spec.covers(key));
        let is_address = |key: &str| ADDRESSES.iter().any(|(list, place)| [*list, *place].contains(&key));
        let mut config = self.config.clone();
        config.retain(|key, _| declares(self.plugin, key) && declares(plugin, key) && !is_address(key));
        config.retain(|key, _| !SHARED.iter().any(|start| key.starts_with(start)));
        config.insert(CLASS.to_owned(), plugin.class.to_owned());
        Ok(End { plugin, config })
    }

    /// The pair of [`ADDRESSES`] that it has set, or else the one that it has by default.
    fn address(&self) -> (&'static str, &'static str) {
        let own = |(list, place): &(&'static str, &'static str)| match self.plugin.role {
            Role::Source => *list,
            Role::Sink => *place,
        };
        let declared =
            || ADDRESSES.into_iter().filter(|pair| self.plugin.options.iter().any(|it| it.name == own(pair)));
        let set = declared().find(|pair| self.config.get(own(pair)).is_some_and(|value| !value.trim().is_empty()));
        set.or(declared().next_back()).unwrap_or((QUEUE, QUEUE))
    }

    /// For each name that this source reads, that name and where `sink` puts its messages.
    fn pairs(&self, sink: &End) -> Vec<(String, String)> {
        let (list, place) = (self.address().0, sink.address().1);
        let text = |name| OptionSpec::new(name, Kind::Text, "");
        let specs = ([text(list), Route::TOPIC], [text(place).default(Template::SAME_AS_TOPIC)]);
        let routes = Route::read(&Options::new(&specs.0, &self.config), list, last_segment);
        let template = Template::read(&Options::new(&specs.1, &sink.config), place);
        routes.into_iter().map(|route| (route.from, template.fill(&route.topic).into_owned())).collect()
    }
}

/// A queue may be given by its URL.
fn last_segment(name: &str) -> &str {
    name.rsplit('/').next().filter(|_| name.contains("://")).unwrap_or(name)
}

/// A queue that `writer` fills and `reader` empties, where both are of one broker.
fn shared_queue(source: &End, writer: &End, reader: &End, sink: &End) -> Option<String> {
    let read = reader.pairs(sink);
    let mut written = source.pairs(writer).into_iter().map(|(_, written)| written);
    let are_queues = [writer, reader].iter().all(|end| end.address().0 == QUEUE);
    written.find(|written| are_queues && read.iter().any(|(read, _)| last_segment(read) == last_segment(written)))
}

impl Configurer {
    pub(in crate::config) fn way_back(
        &self,
        plugin: &Plugin,
        config: &Config,
        options: &Options,
        job: &Job,
    ) -> Option<Arc<Configured>> {
        let source = match job {
            Job::Source(source) if options.flag(TWO_WAY) => source,
            _ => {
                let mut strays = config.keys().filter(|key| key.starts_with(BACK));
                let on_sink = config.keys().find(|key| *key == TWO_WAY && plugin.role == Role::Sink);
                let fault = format!("needs a source with `relay` and {TWO_WAY}=true");
                on_sink.or(strays.next()).inspect(|option| options.reject(option, fault));
                return None;
            }
        };
        let destinations = source.relay.iter().flat_map(|relay| &relay.destinations).map(|it| it.name.as_str());
        let derived = match destinations.collect::<Vec<_>>()[..] {
            _ if !options.is_set(FROM) || !options.is_set(TO) => Err(format!("needs {FROM} and {TO}")),
            [name] => self.derive(End { plugin, config: config.clone() }, name, options),
            _ => Err("needs `relay` to have one destination, which is valid".to_owned()),
        };
        let derived = derived.map_err(|fault| options.reject(TWO_WAY, fault)).ok()?;
        let report = |Problem { option, message }| {
            let option = match option.strip_prefix(&format!("relay.{DESTINATION}.")) {
                Some(of_sink) => format!("{BACK_SINK}{of_sink}"),
                None => format!("{BACK}{option}"),
            };
            options.reject(&option, message);
        };
        let configured = self.configure_resolved(&derived, &self.worker, Place::Back);
        configured.map_err(|problems| problems.into_iter().for_each(report)).ok().map(Arc::new)
    }

    fn derive(&self, source: End, destination: &str, options: &Options) -> Result<Config, String> {
        let nested = relay::nested(&source.config).find(|(name, _)| *name == destination);
        let config = nested.map(|(_, config)| config).unwrap_or_default();
        let sink = End { plugin: self.plugins.plugin_of(&config).map_err(|_| "needs `relay`")?.0, config };
        let (mut back_source, mut back_sink) = (sink.opposite(self)?, source.opposite(self)?);
        let shared = source.config.clone().into_iter().filter(|(key, _)| SHARED.iter().any(|it| key.starts_with(it)));
        back_source.config.extend(shared.filter(|(key, _)| key != TWO_WAY && !key.starts_with(BACK)));
        for (own, other) in [(FROM, TO), (TO, FROM)] {
            back_source.config.insert(own.to_owned(), options.text(other).to_owned());
        }

        let (given, given_of_sink) = (options.with_prefix(BACK), options.with_prefix(BACK_SINK));
        if !given.contains_key("topics.regex") && ADDRESSES.iter().all(|(list, _)| !given.contains_key(*list)) {
            let pairs = source.pairs(&sink).into_iter().map(|(near, far)| format!("{far} -> {near}"));
            back_source.config.insert(sink.address().0.to_owned(), pairs.collect::<Vec<_>>().join(","));
        }
        if ADDRESSES.iter().all(|(_, place)| !given_of_sink.contains_key(*place)) {
            back_sink.config.insert(source.address().1.to_owned(), Template::SAME_AS_TOPIC.to_owned());
        }
        back_sink.config.extend(given_of_sink);
        for (key, value) in given.into_iter().filter(|(key, _)| !key.starts_with("sink.")) {
            let key = match key.as_str() {
                "max.hops" | "include" | "exclude" => format!("link.{key}"),
                _ if ["name", CLASS, FROM, TO, TWO_WAY].contains(&&*key) || key.starts_with("relay") => {
                    return Err(format!("{BACK}{key} follows from the way there; remove it"));
                }
                _ => key,
            };
            back_source.config.insert(key, value);
        }

        let far = shared_queue(&source, &sink, &back_source, &back_sink);
        if let Some(queue) = far.or_else(|| shared_queue(&back_source, &back_sink, &source, &sink)) {
            return Err(format!(
                "one way would take from the queue {queue} what the other puts there; give the way back queues of \
                 its own, as in `{BACK}queue=replies -> replies.in`"
            ));
        }
        let mut derived = back_source.config;
        derived.extend(back_sink.config.into_iter().map(|(key, value)| (format!("relay.{DESTINATION}.{key}"), value)));
        derived.insert("relay".to_owned(), DESTINATION.to_owned());
        // No destination's name has a dot.
        derived.insert("name".to_owned(), format!("{}/link.back", options.text("name")));
        Ok(derived)
    }
}
