//! Where messages are taken from, under which topic they travel, and where a sink puts them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use lockgate_connector::{Kind, OptionSpec, Options};

const TOPIC: &str = "${topic}";
const MAX_ROUTES: usize = 1000;

/// One queue, topic or exchange that a source reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub from: String,
    /// What its messages travel under, which a sink takes for the name of its own queue.
    pub topic: Arc<str>,
}

impl Route {
    /// Every source of messages declares it.
    pub const TOPIC: OptionSpec = OptionSpec::new(
        "topic",
        Kind::Text,
        "The topic of the messages, where no `->` gives one. `${topic}` stands for the name that they came from.",
    )
    .default(TOPIC);

    /// Reads a list such as `orders, invoices -> billing.invoices`. `short_name` makes a name of an address.
    pub fn read(options: &Options, option: &str, short_name: fn(&str) -> &str) -> Vec<Self> {
        let template = Template::read(options, Self::TOPIC.name);
        let route = |item: &str| match item.split_once("->") {
            Some((from, to)) => Self { from: from.trim().to_owned(), topic: to.trim().into() },
            None => Self { from: item.to_owned(), topic: template.fill(short_name(item)).into() },
        };
        let routes: Vec<_> = options.list(option).into_iter().map(route).collect();
        if routes.len() > MAX_ROUTES {
            options.reject(option, format!("names more than {MAX_ROUTES}; divide them among several connectors"));
        }
        let mut seen = HashSet::new();
        for Self { from, topic } in &routes {
            if from.is_empty() || topic.is_empty() || topic.contains("->") {
                options.reject(option, "each pair needs one name on each side, as in `orders -> shop.orders`");
            } else if !seen.insert(from) {
                options.reject(option, format!("names {from} twice; to deliver to two places, relay to both"));
            }
        }
        routes
    }
}

/// A name in which `${topic}` stands for a record's topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(String);

impl Template {
    pub const SAME_AS_TOPIC: &str = TOPIC;

    pub fn read(options: &Options, option: &str) -> Self {
        let text = options.text(option);
        if text.replace(TOPIC, "").contains("${") {
            options.reject(option, format!("only {TOPIC} can be filled in"));
        }
        Self(text.to_owned())
    }

    pub fn fill<'a>(&'a self, topic: &'a str) -> Cow<'a, str> {
        match self.fixed() {
            Some(name) => name.into(),
            None if self.0 == TOPIC => topic.into(),
            None => self.0.replace(TOPIC, topic).into(),
        }
    }

    /// The name, if it is the same for every topic.
    pub fn fixed(&self) -> Option<&str> {
        (!self.0.contains(TOPIC)).then_some(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(queue: &str, topic: &str) -> (Vec<String>, usize) {
        let specs = [Route::TOPIC, OptionSpec::new("queue", Kind::List, "")];
        let config = [("queue", queue), ("topic", topic)].map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let options = Options::new(&specs, &config);
        let routes = Route::read(&options, "queue", |name| name);
        (routes.iter().map(|it| format!("{}>{}", it.from, it.topic)).collect(), options.into_problems().len())
    }

    #[test]
    fn a_pair_wins_over_the_topic() {
        assert_eq!(read("a, b -> c,", ""), (vec!["a>a".into(), "b>c".into()], 0));
        assert_eq!(read("a,b->c", "edge.${topic}"), (vec!["a>edge.a".into(), "b>c".into()], 0));
    }

    #[test]
    fn refuses_what_is_ambiguous() {
        for (queue, topic) in [("a->", ""), ("a->b->c", ""), ("a,a->b", ""), ("a", "${queue}")] {
            assert_eq!(read(queue, topic).1, 1, "{queue}");
        }
    }
}
