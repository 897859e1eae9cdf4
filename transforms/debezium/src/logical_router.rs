//! `ByLogicalTableRouter` and its successor: several tables share a topic, and their keys stay apart.

use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerSchema, PerTopic, Record, Transform, TransformPlugin};
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};
use lockgate_debezium::names::Adjustment;
use lockgate_schemas::{Field, Schema, Type, Value};
use lockgate_transforms::java::Rewrite;

use crate::envelope;
use crate::topics::rewrite;

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("topic.regex", Kind::Text, "Topics whose whole name matches are routed.").required(),
    OptionSpec::new("topic.replacement", Kind::Text, "The new topic, with groups as `$1`.").required(),
    OptionSpec::new("key.enforce.uniqueness", Kind::Bool, "Whether the key gains a field that tells the old topic.")
        .default("true"),
    OptionSpec::new("key.field.regex", Kind::Text, "Where it matches the old topic, that field holds the replacement."),
    OptionSpec::new("key.field.replacement", Kind::Text, "The value of that field, with groups as `$1`."),
    OptionSpec::new(
        "schema.name.adjustment.mode",
        Kind::Choice(Adjustment::MODES),
        "How the new schema names are made fit for Avro.",
    )
    .default("none"),
    OptionSpec::tuning("logical.table.cache.size"),
    OptionSpec::tuning("logical.destination.cache.size"),
];

pub fn plugins() -> [TransformPlugin; 2] {
    let plugin = |class, key_field| {
        let name = OptionSpec::new("key.field.name", Kind::Text, "The name of the key's new field.").default(key_field);
        TransformPlugin { class, options: [OPTIONS, &[name]].concat(), configure }
    };
    [
        plugin("io.debezium.transforms.ByLogicalTableRouter", "__dbz__physicalTableIdentifier"),
        plugin("io.debezium.transforms.ToLogicalTopicRouter", "__dbz__sourceIdentifier"),
    ]
}

fn configure(options: &Options) -> Box<dyn Transform> {
    if options.is_set("key.field.regex") && !options.is_set("key.field.replacement") {
        options.reject("key.field.replacement", "is required with key.field.regex");
    }
    let rules = Rules {
        topic: rewrite(options, "topic.regex", "topic.replacement"),
        key_field: options.flag("key.enforce.uniqueness").then(|| options.text("key.field.name").to_owned()),
        identifier: rewrite(options, "key.field.regex", "key.field.replacement"),
        names: Adjustment::read(options, "schema.name.adjustment.mode"),
    };
    Box::new(Router { rules, routes: PerTopic::default() })
}

struct Router {
    rules: Rules,
    /// `None` for a topic that stays as it is.
    routes: PerTopic<Option<Route>>,
}

struct Rules {
    topic: Option<Rewrite>,
    key_field: Option<String>,
    identifier: Option<Rewrite>,
    names: Adjustment,
}

struct Route {
    topic: Arc<str>,
    identifier: Option<Value>,
    keys: PerSchema<Arc<Schema>>,
    envelopes: PerSchema<Arc<Schema>>,
}

impl Rules {
    fn route(&self, old: &str) -> Result<Option<Route>> {
        let rewritten =
            |rewrite: &Option<Rewrite>| rewrite.as_ref().map_or(Ok(None), |it| it.apply(old).map_err(Error::Record));
        let Some(topic) = rewritten(&self.topic)?.filter(|topic| !topic.is_empty()) else { return Ok(None) };
        let identifier = rewritten(&self.identifier)?.unwrap_or_else(|| old.to_owned());
        let identifier = self.key_field.is_some().then(|| Value::text(identifier));
        Ok(Some(Route { topic: topic.into(), identifier, keys: PerSchema::default(), envelopes: PerSchema::default() }))
    }

    fn renamed(&self, schema: &Schema, topic: &str, suffix: &str) -> Schema {
        schema.clone().named(self.names.schema_name(&format!("{topic}.{suffix}")))
    }

    fn key(&self, old: &Schema, topic: &str) -> Result<Arc<Schema>> {
        let mut key = self.renamed(old, topic, "Key");
        if let (Type::Struct(fields), Some(name)) = (&mut key.ty, &self.key_field) {
            if old.field_index(name).is_some() {
                return Err(Error::Record(format!("the key has a field `{name}` already; set another key.field.name")));
            }
            fields.push(Field::new(name, Schema::new(Type::String)));
        }
        Ok(Arc::new(key))
    }

    fn envelope(&self, old: &Schema, topic: &str) -> Arc<Schema> {
        let mut envelope = self.renamed(old, topic, "Envelope");
        if let Type::Struct(fields) = &mut envelope.ty {
            let is_row = |field: &&mut Field| {
                matches!(&*field.name, "before" | "after") && matches!(field.schema.ty, Type::Struct(_))
            };
            fields.iter_mut().filter(is_row).for_each(|row| row.schema = self.renamed(&row.schema, topic, "Value"));
        }
        Arc::new(envelope)
    }
}

impl Transform for Router {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        let rules = &self.rules;
        let Some(route) = self.routes.get(&record.topic, || rules.route(&record.topic))? else { return Ok(Flow::Keep) };
        match (&mut record.key.schema, &mut record.key.value) {
            (_, Value::Null) => {}
            (Some(schema), Value::Record(parts)) => {
                *schema = route.keys.get(schema, || rules.key(schema, &route.topic))?.clone();
                parts.extend(route.identifier.clone());
            }
            _ => return Err(Error::Record("the key must be a struct with a schema; RegexRouter takes any key".into())),
        }
        if let Some(old) = envelope::schema_of(&record.value) {
            let new = route.envelopes.get(old, || Ok::<_, Error>(rules.envelope(old, &route.topic)))?;
            record.value.schema = Some(new.clone());
        }
        record.topic = route.topic.clone();
        Ok(Flow::Keep)
    }
}
