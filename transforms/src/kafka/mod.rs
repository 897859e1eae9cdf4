//! Apache Kafka's transforms and predicates, under their Java class names.

mod editing;
mod edits;
mod fields;
mod headers;
mod key;
mod options;
mod predicates;
mod routers;

use lockgate_connector::transform::{Flow, Predicate, PredicatePlugin, Record, Side, Transform, TransformPlugin};
use lockgate_connector::{AnyPlugin, OptionSpec, Options, Result};
use lockgate_schemas::Value;

pub(crate) use editing::EDITING;

macro_rules! class {
    ($($part:literal),+) => {
        concat!("org.apache.kafka.connect.transforms.", $($part),+)
    };
}
use class;

/// [`Transform::value_schema`] of a transform that leaves values alone.
macro_rules! same_value_schema {
    () => {
        fn value_schema(
            &mut self,
            input: &std::sync::Arc<lockgate_schemas::Schema>,
        ) -> Result<Option<std::sync::Arc<lockgate_schemas::Schema>>> {
            Ok(Some(input.clone()))
        }
    };
}
use same_value_schema;

pub(crate) const PACKAGE: &str = class!("");

pub fn plugins() -> Vec<AnyPlugin> {
    let transform = |class, options: &[OptionSpec], configure: fn(&Options) -> Box<dyn Transform>| {
        AnyPlugin::from(TransformPlugin { class, options: options.to_vec(), configure })
    };
    let predicate = |class, options: &[OptionSpec], configure: fn(&Options) -> Box<dyn Predicate>| {
        AnyPlugin::from(PredicatePlugin { class, options: options.to_vec(), configure })
    };
    let editing = EDITING
        .iter()
        .flat_map(|editing| editing.sides.map(|(class, configure)| transform(class, editing.options, configure)));
    let others = [
        transform(class!("ValueToKey"), key::OPTIONS, key::configure),
        transform(class!("RegexRouter"), routers::REGEX, routers::by_regex),
        transform(class!("TimestampRouter"), routers::TIMESTAMP, routers::by_timestamp),
        transform(class!("InsertHeader"), headers::INSERT, headers::insert),
        transform(class!("DropHeaders"), headers::DROP, headers::drop),
        transform(class!("HeaderFrom$Key"), headers::FROM, |options| headers::from(Side::Key, options)),
        transform(class!("HeaderFrom$Value"), headers::FROM, |options| headers::from(Side::Value, options)),
        transform(class!("Filter"), &[], |_| Box::new(Filter)),
        predicate(class!("predicates.TopicNameMatches"), predicates::TOPIC, predicates::topic_name_matches),
        predicate(class!("predicates.HasHeaderKey"), predicates::HEADER, predicates::has_header_key),
        predicate(class!("predicates.RecordIsTombstone"), &[], predicates::record_is_tombstone),
    ];
    editing.chain(others).collect()
}

/// Neither a key nor a value, as in a truncate that has lost its envelope.
#[inline]
fn is_empty(record: &Record) -> bool {
    record.is_tombstone() && matches!(record.key.value, Value::Null)
}

/// Drops every record, and so is used with a predicate.
struct Filter;

impl Transform for Filter {
    fn apply(&mut self, _: &mut Record) -> Result<Flow> {
        Ok(Flow::Drop)
    }

    same_value_schema!();
}
