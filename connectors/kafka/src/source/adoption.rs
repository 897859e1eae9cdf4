//! An operator's changes to the positions. Every call blocks.

use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::{Brokers, Error, Result};
use serde_json::Value as Json;

use super::offset::{Offset, Position, partition_named};
use super::topics::Topics;

/// Applies one field of a given offset. `name` is a partition, or a topic for all of its own.
pub fn change(brokers: &Brokers, topics: &Topics, offset: &mut Offset, name: &str, wanted: &Json) -> Result<()> {
    let refuse = |why: String| Err(Error::Fatal(format!("`{name}` {why}")));
    let (topic, only) = partition_named(name).map_or((name.into(), None), |(topic, number)| (topic, Some(number)));
    let is_named = |number: i32| only.is_none_or(|only| only == number);
    let before = offset.positions.extract_if(.., |(other, number), _| *other == topic && is_named(*number)).count();
    let Some(found) = topics.get(&topic).filter(|it| only.is_none_or(|only| (only as usize) < it.partitions)) else {
        // What was shown of a topic that is gone may be given back, and is forgotten.
        return match before > 0 || wanted.is_null() {
            true => Ok(()),
            false => refuse("is no topic that this source reads, nor a partition of one, as in `orders:0`".into()),
        };
    };
    // An open transaction's records are yet to come, so the end is before them.
    let end = if wanted == "end" { End::Settled } else { End::Written };
    for (number, marks) in (0..).zip(brokers.expected_watermarks(&topic, end)?).filter(|(it, _)| is_named(*it)) {
        let next = match (wanted.as_str(), wanted.as_i64()) {
            _ if wanted.is_null() => continue,
            (Some("start"), _) => marks.start,
            (Some("end"), _) => marks.end,
            (_, Some(next)) if (marks.start..=marks.end).contains(&next) => next,
            _ => return refuse(format!("takes \"start\", \"end\" or a number from {} to {}", marks.start, marks.end)),
        };
        offset.positions.insert((topic.clone(), number), Position { next, topic_id: found.id.clone() });
    }
    Ok(())
}
