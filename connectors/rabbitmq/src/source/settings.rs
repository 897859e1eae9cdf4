use std::sync::Arc;

use lapin::types::{FieldTable, ShortString};
use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_messaging::Route;

use super::copies::Copies;
use crate::connection::Broker;
use crate::queues;

pub fn specs() -> Vec<OptionSpec> {
    vec![
        Broker::URI,
        OptionSpec::new("queue", Kind::List, "The queues to take messages from, each as `name` or `name -> topic`."),
        OptionSpec::new("exchange", Kind::List, "In place of `queue`: the exchanges to copy, in the same form."),
        OptionSpec::new("binding.keys", Kind::List, "Which routing keys of an exchange are copied. By default, `#`."),
        OptionSpec::new(
            "copy.queue",
            Kind::Text,
            "The queue in which copies wait, where `${topic}` stands for the exchange. By default, a name of its own.",
        ),
        Route::TOPIC,
        queues::DECLARE,
        queues::QUEUE_TYPE,
        OptionSpec::new(
            "prefetch",
            Kind::Int { min: 1, max: u16::MAX as i64 },
            "The most unacknowledged messages that a task holds of each queue. It takes fewer if they are large.",
        )
        .default("4096"),
        OptionSpec::new(
            "when.consumers",
            Kind::Bool,
            "Takes messages only while the destination has consumers, and the queue has none of its own.",
        )
        .default("false"),
        OptionSpec::new(
            "renew.after.deliveries",
            Kind::Int { min: 0, max: i32::MAX as i64 },
            "A message that a quorum queue has taken back this often goes to the queue's end as a new one, before \
             the delivery limit drops it. 0 is never.",
        )
        .default("15"),
    ]
}

/// A queue, and the topic of its messages.
#[derive(Clone)]
pub struct Feed {
    pub queue: ShortString,
    pub topic: Arc<str>,
}

pub struct Settings {
    pub broker: Arc<Broker>,
    /// As the config names them. With `copies`, they are exchanges.
    pub named: Vec<Feed>,
    pub copies: Option<Copies>,
    pub declares: bool,
    pub arguments: FieldTable,
    pub prefetch: usize,
    pub follows_consumers: bool,
    pub renews_after: Option<i64>,
}

impl Settings {
    pub fn read(options: &Options) -> Self {
        let is_copy = options.is_set("exchange");
        let option = if is_copy { "exchange" } else { "queue" };
        let feed = |route: Route| Feed { queue: queues::name_in(options, option, &route.from), topic: route.topic };
        let named: Vec<_> = Route::read(options, option, |name| name).into_iter().map(feed).collect();
        if is_copy && options.is_set("queue") {
            options.reject("queue", "stands in place of exchange; set one (copy.queue names the queue for copies)");
        } else if named.is_empty() {
            options.reject(option, "name a queue, or an exchange");
        }
        for option in ["binding.keys", "copy.queue"].into_iter().filter(|option| !is_copy && options.is_set(option)) {
            options.reject(option, "is for copying an exchange; set exchange, or remove it");
        }
        Self {
            broker: Broker::read(options),
            copies: is_copy.then(|| Copies::read(options, &named)),
            named,
            declares: options.flag("declare"),
            arguments: queues::arguments(options),
            prefetch: options.int("prefetch") as usize,
            follows_consumers: options.flag("when.consumers"),
            renews_after: Some(options.int("renew.after.deliveries")).filter(|count| *count > 0),
        }
    }
}
