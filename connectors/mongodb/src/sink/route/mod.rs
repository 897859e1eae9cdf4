//! Decides what each record does, and to which collection. No I/O.

mod events;
mod fine_times;
mod ids;
mod input;
mod key_change;
mod mapper;
mod origins;
mod placeholder;
mod processors;
mod projection;
mod shaping;
mod time_field;

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_debezium::truncates::{is_bare_truncate, routed_from, shared_with};
use lockgate_schemas::ValueError;

use super::options::{Reading, SinkOptions, TopicOptions};
use super::raw::Checked;
use super::write::{Action, Namespace, Selector, Write};
pub use events::Handler;
use input::Input;
use key_change::PlainDeletes;
pub use mapper::Mapper;
pub use origins::Origins;
pub use placeholder::Placeholder;
pub use shaping::Shaping;

/// A batch's writes to one collection, in order.
pub struct Group {
    pub namespace: Namespace,
    /// Those of the first topic that writes there.
    pub options: Arc<TopicOptions>,
    pub writes: Vec<Write>,
}

enum Intent {
    Write(Selector, Action),
    /// A drop, rename or truncate, as the event calls it.
    Empty(&'static str),
    Nothing,
}

struct Route {
    options: Arc<TopicOptions>,
    usual: Namespace,
}

pub struct Router {
    options: Arc<SinkOptions>,
    log_id: String,
    routes: HashMap<Arc<str>, Arc<Route>>,
    pub origins: Origins,
    pub plain_deletes: PlainDeletes,
}

fn refusal(error: ValueError) -> Error {
    Error::Record(error.to_string())
}

impl Router {
    pub fn new(options: Arc<SinkOptions>, log_id: String, origins: Origins) -> Self {
        Self { options, log_id, routes: HashMap::new(), origins, plain_deletes: PlainDeletes::default() }
    }

    /// The writes up to the first record that is refused or stops the task, and then why it is or does.
    pub fn route(&mut self, records: &[SinkRecord]) -> (Vec<Group>, Option<(usize, Error)>) {
        let mut groups = Groups::default();
        let mut index = 0;
        for run in records.chunk_by(|one, next| Arc::ptr_eq(&one.topic, &next.topic)) {
            let topic = &run[0].topic;
            let new = || {
                let options = self.options.of(&topic.name).clone();
                Arc::new(Route { usual: options.mapper.usual(topic), options })
            };
            let route = self.routes.entry(topic.name.clone()).or_insert_with(new).clone();
            if matches!(route.options.reading, Reading::Values(_)) && topic.contract.is_none() {
                self.origins.note(&route.usual, [&topic.original, "", "", ""]);
            }
            for _ in run {
                if let Err(error) = self.add(&route, records, index, &mut groups) {
                    return (groups.list, Some((index, error)));
                }
                index += 1;
            }
        }
        (groups.list, None)
    }

    fn add(&mut self, route: &Route, records: &[SinkRecord], index: usize, groups: &mut Groups) -> Result<()> {
        let (options, input) = (&*route.options, Input::new(&records[index], &self.log_id));
        let (selector, action) = match intent(options, &input)? {
            Intent::Write(selector, action) => (selector, action),
            Intent::Empty(what) if self.empties(route, &input, what)? => (Selector::All, Action::Delete),
            Intent::Empty(_) | Intent::Nothing => return Ok(()),
        };
        let namespace = options.mapper.of(&input, &route.usual).map_err(refusal)?;
        let is_delete = matches!(action, Action::Delete);
        if let Reading::Events(handler) = &options.reading
            && !is_delete
        {
            self.origins.note(&namespace, handler.origin(&input).map_err(refusal)?);
        }
        let writes = groups.of(&namespace, &route.options);
        if let Some(old_id) = selector.as_id().filter(|_| is_delete)
            && let Some(new) = key_change::heir(options, &input, &records[index + 1..], &mut self.plain_deletes)
        {
            writes.push(Write { record: index, selector: new, action: Action::Adopt(old_id.clone()) });
        }
        writes.push(Write { record: index, selector, action });
        Ok(())
    }

    /// Why emptying its collection may remove other documents than a drop or rename did.
    fn doubt(&self, route: &Route, input: &Input) -> Checked<Option<String>> {
        let Reading::Events(handler) = &route.options.reading else {
            let shared = shared_with(input.record);
            return Ok(shared.or_else(|| self.origins.rival(&route.usual, [&input.record.topic.original, "", "", ""])));
        };
        let mapper = &route.options.mapper;
        let (namespace, replaced) = (mapper.of(input, &route.usual)?, handler.replaced(input)?);
        if let Some(holder) = replaced.filter(|_| mapper.reads_value()).and_then(|new| self.origins.holder(new))
            && *holder != *namespace
        {
            return Ok(Some(format!("it replaces the documents of {holder}, which namespace.mapper does not name")));
        }
        let is_replaced = replaced.is_some_and(|new| self.origins.rival(&namespace, new).is_none());
        Ok(self.origins.rival(&namespace, handler.origin(input)?).filter(|_| !is_replaced))
    }

    fn empties(&self, route: &Route, input: &Input, what: &str) -> Result<bool> {
        let (topic, mapper) = (&input.record.topic, &route.options.mapper);
        let reason = match route.options.truncates {
            None => {
                return Err(Error::Fatal(format!(
                    "the record is a {what}; set truncate.enabled to true to empty the collection at such records, or \
                     false to keep its documents"
                )));
            }
            Some(false) => {
                tracing::warn!("{}: skipping a {what}, since truncate.enabled=false", super::place(input.record));
                return Ok(false);
            }
            _ if topic.partitions > 1 => {
                format!("the topic has {} partitions, and it has no order against the other ones", topic.partitions)
            }
            _ if !mapper.finds_fields(input) => {
                "it lacks a field that namespace.mapper names collections by".to_owned()
            }
            _ if !mapper.reads_collection() && self.options.shares_collection(topic) => {
                format!("other topics may write to {} too", route.usual)
            }
            _ if let Some(reason) = self.doubt(route, input).map_err(refusal)? => reason,
            _ if let Some(reason) = routed_from(input.record).filter(|_| !route.options.routed_truncates) => reason,
            _ => return Ok(true),
        };
        Err(Error::Fatal(format!(
            "cannot apply a {what}: {reason}. Read a contract or a one-partition topic with a collection of its own, or \
             set truncate.enabled=false and remove the old documents yourself"
        )))
    }
}

fn intent(options: &TopicOptions, input: &Input) -> Result<Intent> {
    match &options.reading {
        Reading::Values(_) if is_bare_truncate(input.record) => Ok(Intent::Empty("truncate")),
        _ if input.is_tombstone() => tombstone(options, input),
        Reading::Values(shaping) => shaping.value(input, options).map_err(refusal),
        Reading::Events(handler) => {
            let intent = handler.event(input, &options.placeholder).map_err(refusal)?;
            if matches!(intent, Intent::Write(..)) {
                handler.check_order(input)?;
            }
            Ok(intent)
        }
    }
}

fn tombstone(options: &TopicOptions, input: &Input) -> Result<Intent> {
    match (&options.reading, options.tombstones) {
        (_, Some(false)) => Ok(Intent::Nothing),
        // It names no collection, and the delete event before it did.
        (Reading::Events(_), _) if options.mapper.reads_value() => Ok(Intent::Nothing),
        (Reading::Events(handler), _) => handler.tombstone(input).map_err(refusal),
        (Reading::Values(_), None) if input.record.topic.contract.is_none() => Err(Error::Fatal(
            "the record is a tombstone; set delete.on.null.values to true to delete its document, or false to skip \
             such records"
                .to_owned(),
        )),
        (Reading::Values(_), _) if options.mapper.reads_value() => Err(Error::Fatal(
            "the record is a tombstone, which has no value to name its collection; have namespace.mapper read the key, \
             or set delete.on.null.values=false"
                .to_owned(),
        )),
        (Reading::Values(shaping), _) => shaping.tombstone(input),
    }
}

#[derive(Default)]
struct Groups {
    list: Vec<Group>,
    places: HashMap<Namespace, usize>,
    last: usize,
}

impl Groups {
    fn of(&mut self, namespace: &Namespace, options: &Arc<TopicOptions>) -> &mut Vec<Write> {
        if self.list.get(self.last).is_none_or(|group| group.namespace != *namespace) {
            self.last = *self.places.entry(namespace.clone()).or_insert_with(|| {
                self.list.push(Group { namespace: namespace.clone(), options: options.clone(), writes: Vec::new() });
                self.list.len() - 1
            });
        }
        &mut self.list[self.last].writes
    }
}
