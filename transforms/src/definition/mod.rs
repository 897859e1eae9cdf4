//! Reads a contract as people write it, and reports every problem at once.

mod chains;
mod form;
mod transform;

use std::collections::BTreeMap;

use lockgate_schemas::avro::{AvroSchema, Compatibility, Shape};
use serde_json::{Map, Value as Json, json};

pub use chains::{Action, Chain, Step};
pub use form::Form;
pub use transform::TransformStep;

use crate::examples::{self, Example};
use crate::suggest::{did_you_mean, excerpt};

/// For editors. It takes the usual spelling of each value, where the reader takes others too.
pub const JSON_SCHEMA: &str = include_str!("../../contract.schema.json");

const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 200;
pub const MAX_KEY_FIELDS: usize = 32;
const MAX_PARTITIONS: u32 = 10_000;
const FROM: &str = "a topic such as shop.public.customers, or another version such as customers@3";
const KEYS: [&str; 15] = [
    "name",
    "version",
    "from",
    "key",
    "schema",
    "chains",
    "topic",
    "partitions",
    "topic_config",
    "compatibility",
    "backfill",
    "kind",
    "materialize",
    "on_misfit",
    "examples",
];

/// What could be read. A part with a problem holds a stand-in.
#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub version: u32,
    pub from: String,
    pub form: Form,
    pub key: Vec<String>,
    pub chains: Vec<Chain>,
    pub topic: String,
    pub partitions: Option<u32>,
    pub topic_config: BTreeMap<String, String>,
    pub compatibility: Compatibility,
    pub backfill: bool,
    pub examples: Vec<Example>,
}

#[derive(Default)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn add(&mut self, place: &str, problem: impl AsRef<str>) {
        self.0.push(format!("{place}: {}", problem.as_ref()));
    }

    pub fn check<T>(&mut self, place: &str, read: Result<T, String>) -> Option<T> {
        read.map_err(|problem| self.add(place, problem)).ok()
    }

    pub fn refuse_unknown(&mut self, place: &str, object: &Map<String, Json>, known: &[&str]) {
        for key in object.keys().filter(|key| !known.contains(&key.as_str())) {
            let advice = match did_you_mean(key, known.iter().copied()) {
                _ if key == "steps" && known.contains(&"chains") => "; steps go in a chain, under `chains`".to_owned(),
                advice if advice.is_empty() => format!("; the keys are {}", known.join(", ")),
                advice => advice,
            };
            self.add(place, format!("unknown key `{}`{advice}", excerpt(key)));
        }
    }
}

/// The keys of the top level. A null is the same as leaving the key out.
struct Reader<'a> {
    object: &'a Map<String, Json>,
    problems: &'a mut Problems,
}

impl Reader<'_> {
    fn optional<T>(&mut self, key: &str, read: impl FnOnce(&Json) -> Result<T, String>) -> Option<T> {
        self.problems.check(key, read(given(self.object, key)?))
    }

    fn required<T>(&mut self, key: &str, meaning: &str, read: impl FnOnce(&Json) -> Result<T, String>) -> Option<T> {
        if given(self.object, key).is_none() {
            self.problems.add(key, format!("is required: {meaning}"));
        }
        self.optional(key, read)
    }
}

impl Definition {
    pub fn read(json: &Json, problems: &mut Problems) -> Option<(Self, Option<AvroSchema>)> {
        let object = problems.check("the contract", top_level(json))?;
        problems.refuse_unknown("the contract", object, &KEYS);
        let mut reader = Reader { object, problems };
        let name = reader.required("name", "what readers call it", topic_name).unwrap_or_default();
        let version = reader.required("version", "a number from 1", |value| count(value, i32::MAX as u32));
        let version = version.unwrap_or_default();
        let from = reader.required("from", FROM, origin).unwrap_or_default();
        let form = Form::read(&mut reader);
        let key = match given(object, "key") {
            Some(Json::Array(none)) if form.is_events && none.is_empty() => None,
            None if form.is_events => None,
            _ => reader.required("key", "the fields that identify a row", key_fields),
        };
        let schema = reader.required("schema", "an Avro record", schema);
        let definition = Self {
            topic: reader.optional("topic", topic_name).unwrap_or_else(|| format!("{name}.v{version}")),
            name,
            version,
            from,
            form,
            key: key.unwrap_or_default(),
            partitions: reader.optional("partitions", |value| count(value, MAX_PARTITIONS)),
            topic_config: reader.optional("topic_config", topic_config).unwrap_or_default(),
            compatibility: reader.optional("compatibility", compatibility).unwrap_or(Compatibility::FullTransitive),
            backfill: reader.optional("backfill", boolean).unwrap_or(true),
            chains: chains::read(given(object, "chains"), reader.problems),
            examples: examples::read(given(object, "examples"), reader.problems),
        };
        definition.check_form(reader.problems);
        Some((definition, schema))
    }

    /// The one way to write it, with the defaults filled in.
    pub fn to_json(&self, schema: &AvroSchema) -> Json {
        let mut json = json!({
            "name": self.name,
            "version": self.version,
            "from": self.from,
            "key": self.key,
            "schema": schema.json,
            "chains": self.chains.iter().map(Chain::to_json).collect::<Json>(),
            "topic": self.topic,
            "topic_config": self.topic_config,
            "compatibility": self.compatibility.to_string(),
            "backfill": self.backfill,
        });
        if let Some(partitions) = self.partitions {
            json["partitions"] = partitions.into();
        }
        self.form.write(&mut json);
        if !self.examples.is_empty() {
            json["examples"] = self.examples.iter().map(|example| example.written.clone()).collect();
        }
        json
    }
}

fn given<'a>(object: &'a Map<String, Json>, key: &str) -> Option<&'a Json> {
    object.get(key).filter(|value| !value.is_null())
}

fn top_level(json: &Json) -> Result<&Map<String, Json>, String> {
    let object = json.as_object().ok_or("must be an object with name, version, from, key and schema")?;
    if json.to_string().len() > MAX_BYTES {
        return Err(format!("may have at most {MAX_BYTES} bytes"));
    }
    Ok(object)
}

fn scalar(value: &Json) -> Result<String, String> {
    match value {
        Json::String(text) => Ok(text.clone()),
        Json::Array(_) | Json::Object(_) => Err("must be a single value, not a list or a map".to_owned()),
        other => Ok(other.to_string()),
    }
}

fn topic_name(value: &Json) -> Result<String, String> {
    let name = scalar(value)?;
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.len() > MAX_NAME_BYTES || !name.starts_with(char::is_alphanumeric) || !name.bytes().all(is_allowed) {
        return Err(format!(
            "must be up to {MAX_NAME_BYTES} ASCII letters, digits, `.`, `_` and `-`, starting with a letter or digit"
        ));
    }
    Ok(name)
}

fn origin(value: &Json) -> Result<String, String> {
    let text = scalar(value)?;
    let origin = match text.trim().split_once('@') {
        None => Some(text.trim().to_owned()).filter(|topic| !topic.is_empty()),
        Some((name, version)) => {
            let version = count(&version.trim_start_matches('v').into(), i32::MAX as u32).ok();
            topic_name(&name.into()).ok().zip(version).map(|(name, version)| format!("{name}@{version}"))
        }
    };
    origin.ok_or_else(|| format!("must name {FROM}"))
}

fn count(value: &Json, most: u32) -> Result<u32, String> {
    let number = scalar(value)?.trim().parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("must be a whole number from 1 to {most}"))
}

fn boolean(value: &Json) -> Result<bool, String> {
    scalar(value)?.to_lowercase().parse().map_err(|_| "must be true or false".to_owned())
}

fn compatibility(value: &Json) -> Result<Compatibility, String> {
    scalar(value)?
        .parse()
        .map_err(|_| "must be NONE, BACKWARD, FORWARD or FULL, the last three with or without _TRANSITIVE".to_owned())
}

fn key_fields(value: &Json) -> Result<Vec<String>, String> {
    let fields: Vec<String> = match value {
        Json::Array(fields) => fields.iter().map(scalar).collect::<Result<_, _>>()?,
        other => scalar(other)?.split(',').map(|field| field.trim().to_owned()).collect(),
    };
    if !(1..=MAX_KEY_FIELDS).contains(&fields.len()) {
        return Err(format!("must name from 1 to {MAX_KEY_FIELDS} fields"));
    }
    match fields.iter().enumerate().find(|(at, field)| fields[..*at].contains(field)) {
        Some((_, field)) => Err(format!("names `{}` twice", excerpt(field))),
        None => Ok(fields),
    }
}

fn schema(value: &Json) -> Result<AvroSchema, String> {
    let parsed = match value {
        Json::String(text) if text.trim_start().starts_with('{') => AvroSchema::parse(text),
        Json::String(text) => {
            return Err(format!(
                "must be an Avro record, written inline; only `lockgate apply` reads a file such as `{}`",
                excerpt(text)
            ));
        }
        other => AvroSchema::from_json(other.clone()),
    };
    let schema = parsed.map_err(|error| error.to_string())?;
    match schema.node(schema.root).shape {
        Shape::Record { .. } => Ok(schema),
        _ => Err("must be an Avro record".to_owned()),
    }
}

fn topic_config(value: &Json) -> Result<BTreeMap<String, String>, String> {
    let settings = value.as_object().ok_or("must be a map of topic settings")?;
    let setting = |(name, value): (&String, &Json)| match scalar(value) {
        Ok(text) if !value.is_null() => Ok((name.clone(), text)),
        _ => Err(format!("`{}` must be a string, a number or a boolean", excerpt(name))),
    };
    settings.iter().map(setting).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_for_editors_has_the_keys_that_are_read() {
        let schema: Json = serde_json::from_str(JSON_SCHEMA).unwrap();
        let keys = |of: &Json| Vec::from_iter(of["properties"].as_object().unwrap().keys().cloned());
        assert_eq!(keys(&schema), KEYS);
        assert_eq!(keys(&schema["definitions"]["step"])[1..], chains::ACTIONS);
        assert_eq!(keys(&schema["definitions"]["example"]), examples::KEYS);
    }
}
