//! What transforms tell a sink about a truncate.

use lockgate_connector::{Kind, OptionSpec, SinkRecord};
use lockgate_schemas::{Value, clip_to};

/// On a record with neither key nor value: it is a truncate, whose envelope was unwrapped.
pub const TRUNCATE_HEADER: &str = "lockgate.truncate";
/// On a truncate: the topic of another table, whose rows a source's transforms send to the same place.
pub const SHARED_HEADER: &str = "lockgate.shared.with";
/// On a truncate that a source's transforms sent to another topic than its own: its own.
pub const ROUTED_HEADER: &str = "lockgate.routed.from";

pub const ROUTED_OPTION: OptionSpec = OptionSpec::new(
    "truncate.routed.enabled",
    Kind::Bool,
    "Whether a truncate is applied although a source's transforms changed its topic. Set it if no other source writes there.",
)
.default("false");

#[inline]
pub fn is_bare_truncate(record: &SinkRecord) -> bool {
    record.value.as_ref().is_none_or(|it| matches!(it.value, Value::Null)) && record.header(TRUNCATE_HEADER).is_some()
}

/// Why this truncate must not empty its target, if it would take another table's rows too.
pub fn shared_with(record: &SinkRecord) -> Option<String> {
    let other = String::from_utf8_lossy(record.header(SHARED_HEADER)?);
    Some(format!("the source's transforms send the rows of {} to the same topic", clip_to(&other, 250)))
}

/// Why this truncate may take the rows of another source, which neither its own source nor a sink can know of.
pub fn routed_from(record: &SinkRecord) -> Option<String> {
    let own = String::from_utf8_lossy(record.header(ROUTED_HEADER)?);
    Some(format!(
        "the source's transforms routed it from {}, and other sources may write to the same topic (if none does, set \
         {}=true)",
        clip_to(&own, 250),
        ROUTED_OPTION.name
    ))
}
