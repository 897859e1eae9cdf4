//! Worker and connector configs: their options, their checks and their secrets.

mod api;
mod chain;
mod cluster;
mod connector;
mod credentials;
mod errors;
mod files;
mod https;
mod inside;
mod job;
mod limits;
mod link;
mod options;
mod overrides;
mod payload;
mod plugins;
mod providers;
mod reference;
mod relay;
mod scrub;
mod secrets;
mod settings;
mod topic_creation;
mod worker_file;

pub use api::ApiSettings;
pub use chain::{ChainSpec, StepSpec};
pub use connector::{ALWAYS_AVRO, Configurer};
pub use credentials::{Credentials, Role, User};
pub use inside::{Inside, handler_plugin};
pub use job::{Configured, ContractRef, DeadLetterPolicy, Job, SinkJob, SourceJob};
pub use link::{Deduplication, Link};
pub use overrides::WithoutOffset;
pub use payload::PayloadFormat;
pub use plugins::{BareSource, Plugins};
pub use reference::reference;
pub use relay::{DestinationSpec, RelaySpec};
pub use scrub::scrub;
pub use secrets::{masked, unmask};
pub use settings::Settings;
pub use topic_creation::TopicCreation;
pub use worker_file::choose_group;

use std::path::Path;

use lockgate_connector::{Config, Problem, read_capped};
use serde_json::Value as Json;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// One line for each problem.
pub fn problem_lines(problems: &[Problem]) -> String {
    problems.iter().map(|problem| format!("\n  {}: {}", problem.option, problem.message)).collect()
}

/// Text as editors save it: UTF-8, or whatever its byte order mark says.
pub fn decode_text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, _, true) => Err("it is not UTF-8 text; save it as UTF-8".to_owned()),
    }
}

/// An error gives only the line, since the parser's own quotes it.
pub fn parse_properties(text: &str) -> Result<Config, String> {
    let mut config = Config::new();
    let mut properties = java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    properties.read_into(|setting, value| _ = config.insert(setting, value)).map_err(|error| {
        format!("line {} is malformed; write a backslash as \\\\", error.line_number().unwrap_or(1))
    })?;
    Ok(config)
}

/// Reads a config from a JSON object. Whole numbers and booleans become their text, a list of them is
/// joined with commas, and a null leaves its option unset.
pub fn config_from_json(json: &Json) -> Result<Config, String> {
    fn scalar(value: &Json) -> Option<String> {
        match value {
            Json::String(text) => Some(text.clone()),
            // Its digits as typed are lost: 1.10 would become 1.1.
            Json::Number(number) if number.is_f64() => None,
            Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
            _ => None,
        }
    }
    let object = json.as_object().ok_or("a connector's config must be an object of options")?;
    let read = |(option, value): (&String, &Json)| {
        let text = match value {
            Json::Array(items) => items.iter().map(scalar).collect::<Option<Vec<_>>>().map(|items| items.join(",")),
            _ => scalar(value),
        };
        let fault =
            || format!("{option}: must be text in quotes, a whole number or a boolean, and flat, as in \"a.b\": \"c\"");
        Ok((option.trim().to_owned(), text.ok_or_else(fault)?))
    };
    let config = object.iter().filter(|(_, value)| !value.is_null()).map(read).collect::<Result<_, String>>()?;
    limits::check_size(&config).map(|()| config)
}

/// For keys and secrets. A pipe or a device is refused, since reading one may never end.
fn read_small_file(path: &Path) -> Result<String, String> {
    let metadata = path.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(format!("it is not a file of at most {MAX_FILE_BYTES} bytes"));
    }
    let read = std::fs::File::open(path).and_then(|file| read_capped(file, MAX_FILE_BYTES));
    let bytes = read.map_err(|error| error.to_string())?;
    decode_text(&bytes).map(std::borrow::Cow::into_owned)
}
