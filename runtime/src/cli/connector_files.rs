//! The forms in which people keep connectors, each turned into what the REST API takes.

use anyhow::{Context, anyhow, bail};
use lockgate_connector::{Config, nearest};
use serde_json::{Map, Value, json};

use crate::config::parse_properties;
use crate::worker::suggestion;

/// Unlike `initial_state`, it also holds for a connector that exists.
pub const DECLARED_STATE: &str = "declared_state";

/// Those after `pause` only instruct Strimzi's operator.
const STRIMZI_FIELDS: [&str; 9] =
    ["class", "tasksMax", "version", "config", "state", "pause", "autoRestart", "listOffsets", "alterOffsets"];

/// Nothing for a file that is plainly about something else, such as a worker.
pub fn from_properties(text: &str) -> anyhow::Result<Vec<Value>> {
    let config = parse_properties(text).map_err(anyhow::Error::msg)?;
    let names_class = || nearest("connector.class", config.keys().map(String::as_str)).is_some();
    let is_connector = ["connector.class", "name"].iter().any(|key| config.contains_key(*key)) || names_class();
    Ok(Vec::from_iter(is_connector.then(|| json!({"config": config}))))
}

/// Opens lists, reads a `KafkaConnector`, and passes over the Kubernetes objects that are kept beside it.
pub fn unpack(document: Value, documents: &mut Vec<Value>) -> anyhow::Result<()> {
    let kind = document.get("apiVersion").and(document["kind"].as_str()).map(|kind| kind.trim().to_ascii_lowercase());
    match (kind.as_deref(), document) {
        (None, Value::Null) => {}
        (None, Value::Array(items)) => items.into_iter().try_for_each(|item| unpack(item, documents))?,
        (None, document) => documents.push(document),
        (Some("list" | "kafkaconnectorlist"), mut list) => unpack(list["items"].take(), documents)?,
        (Some("kafkaconnector"), resource) => {
            let name =
                resource["metadata"]["name"].as_str().context("a KafkaConnector needs metadata.name, as text")?;
            documents.push(from_strimzi(name, &resource["spec"]).with_context(|| format!("KafkaConnector {name}"))?);
        }
        (Some(_), other) if other["spec"].get("class").is_some() && other["spec"].get("config").is_some() => {
            bail!("its kind is {}; is KafkaConnector meant?", other["kind"])
        }
        (Some(_), _) => {}
    }
    Ok(())
}

fn from_strimzi(name: &str, spec: &Value) -> anyhow::Result<Value> {
    let fields = spec.as_object().context("it has no spec")?;
    if let Some(unknown) = fields.keys().find(|field| !STRIMZI_FIELDS.contains(&field.as_str())) {
        bail!("spec.{unknown} is unknown{}", suggestion(unknown, STRIMZI_FIELDS));
    }
    let mut config = match &spec["config"] {
        Value::Null => Map::new(),
        config => config.as_object().context("spec.config must be a map of options")?.clone(),
    };
    // As in Strimzi, the resource's own fields win.
    config.shift_remove("name");
    for (field, option) in
        [("class", "connector.class"), ("tasksMax", "tasks.max"), ("version", "connector.plugin.version")]
    {
        config
            .extend(fields.get(field).filter(|value| !value.is_null()).map(|value| (option.to_owned(), value.clone())));
    }
    let word = |field: &str| {
        let value = fields.get(field).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_ascii_lowercase()))
    };
    let state = match (word("state").as_deref(), word("pause").as_deref()) {
        (None, None) => return Ok(json!({"name": name, "config": config})),
        (Some("running"), _) | (None, Some("false" | "no")) => "RUNNING",
        (Some("paused"), _) | (None, Some("true" | "yes")) => "PAUSED",
        (Some("stopped"), _) => "STOPPED",
        (Some(other), _) => return Err(anyhow!("spec.state is \"{other}\", not running, paused or stopped")),
        (None, Some(other)) => return Err(anyhow!("spec.pause is \"{other}\", neither true nor false")),
    };
    Ok(json!({"name": name, "config": config, "initial_state": state, DECLARED_STATE: state}))
}

/// `None` for a config that is kept for `PUT /connectors/NAME/config`, and so need not hold its name.
pub fn name_in(document: &Value, config: &Config) -> anyhow::Result<Option<String>> {
    let name = match &document["name"] {
        Value::Null => config.get("name").cloned(),
        Value::String(name) => Some(name.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => bail!("the connector's name must be text in quotes"),
    };
    let keys = document.as_object().into_iter().flat_map(Map::keys).chain(config.keys());
    match nearest("name", keys.map(String::as_str).filter(|key| *key != "name")) {
        Some(near) if name.is_none() => bail!("the connector has no name; is {near} meant to be it?"),
        _ => Ok(name.map(|name| name.trim().to_owned())),
    }
}

/// The call that brings a connector into a state, as the last part of its path.
pub fn verb_for(state: &str) -> &'static str {
    match state {
        "PAUSED" => "pause",
        "STOPPED" => "stop",
        _ => "resume",
    }
}
