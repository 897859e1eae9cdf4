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
pub use connector::{
    ALWAYS_AVRO, Configured, Configurer, ContractRef, DeadLetterPolicy, Job, SinkJob, SourceJob, config_from_json,
};
pub use credentials::{Credentials, Role, User};
pub use inside::{Inside, handler_plugin};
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
