//! Worker and connector configs: their options, their checks and their secrets.

mod connector;
mod options;
mod plugins;
mod secrets;
mod settings;
mod topic_creation;

pub use connector::{
    ALWAYS_AVRO, Configured, Configurer, ContractRef, DeadLetterPolicy, Job, SinkJob, SourceJob, config_from_json,
};
pub use plugins::{BareSource, Plugins};
pub use secrets::{masked, unmask};
pub use settings::Settings;

use lockgate_connector::Problem;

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
