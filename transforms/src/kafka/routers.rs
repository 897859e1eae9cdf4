//! `RegexRouter` and `TimestampRouter`.

use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerTopic, Record, Transform};
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};

use super::options::checked;
use super::same_value_schema;
use crate::java::{DateFormat, Pattern, Rewrite};

pub const REGEX: &[OptionSpec] = &[
    OptionSpec::new("regex", Kind::Text, "A topic is renamed if all of its name matches this.").required(),
    OptionSpec::new("replacement", Kind::Text, "The new name, with $1 or ${name} for the regex's groups.").required(),
];

pub fn by_regex(options: &Options) -> Box<dyn Transform> {
    let pattern = checked(options, "regex", Pattern::new(options.text("regex")));
    let rewrite = pattern.and_then(|it| checked(options, "replacement", Rewrite::new(it, options.text("replacement"))));
    Box::new(RegexRouter { rewrite, routes: PerTopic::default() })
}

struct RegexRouter {
    rewrite: Option<Rewrite>,
    routes: PerTopic<Option<Arc<str>>>,
}

impl Transform for RegexRouter {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        let route = || self.rewrite.as_ref().map_or(Ok(None), |it| it.apply(&record.topic)).map(|it| it.map(Arc::from));
        if let Some(topic) = self.routes.get(&record.topic, route).map_err(Error::Record)? {
            record.topic = topic.clone();
        }
        Ok(Flow::Keep)
    }

    same_value_schema!();
}

pub const TIMESTAMP: &[OptionSpec] = &[
    OptionSpec::new("topic.format", Kind::Text, "The new name, with ${topic} and ${timestamp} filled in.")
        .default("${topic}-${timestamp}"),
    OptionSpec::new("timestamp.format", Kind::Text, "A SimpleDateFormat pattern for the record's timestamp, in UTC.")
        .default("yyyyMMdd"),
];

pub fn by_timestamp(options: &Options) -> Box<dyn Transform> {
    Box::new(TimestampRouter {
        template: options.text("topic.format").to_owned(),
        format: checked(options, "timestamp.format", DateFormat::new(options.text("timestamp.format"))),
        stamp: String::new(),
        latest: PerTopic::default(),
    })
}

struct TimestampRouter {
    template: String,
    format: Option<DateFormat>,
    /// The current record's timestamp, as text.
    stamp: String,
    /// Each topic's last stamp, and the name made with it.
    latest: PerTopic<(String, Arc<str>)>,
}

impl Transform for TimestampRouter {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        let millis = record.timestamp_ms.ok_or_else(|| {
            Error::Record("the record has no timestamp; most sources give none, so route in the sink".to_owned())
        })?;
        self.stamp.clear();
        self.format.iter().try_for_each(|format| format.format(millis, &mut self.stamp)).map_err(Error::Record)?;
        let route = || {
            let name = self.template.replace("${topic}", &record.topic).replace("${timestamp}", &self.stamp);
            (self.stamp.clone(), Arc::from(name))
        };
        let latest = self.latest.get(&record.topic, || Ok::<_, Error>(route()))?;
        if latest.0 != self.stamp {
            *latest = route();
        }
        record.topic = latest.1.clone();
        Ok(Flow::Keep)
    }

    same_value_schema!();
}
