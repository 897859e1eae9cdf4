//! Where a sink starts in partitions for which it has no offset.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result, SinkTopic};
use lockgate_log::ReadFrom;

use crate::config::WithoutOffset;
use crate::task::{Assignment, LogResult};

/// Applies `auto.offset.reset` to the raw topics of a sink that has no offsets at all. Once it has some, a partition
/// without one is newer than the sink, and is read from its start. So is a contract, whose old records are its rows.
pub async fn place(
    assignment: &Assignment,
    topics: &BTreeMap<Arc<str>, Arc<SinkTopic>>,
    has_offsets: bool,
    from: &mut BTreeMap<(Arc<str>, i32), ReadFrom>,
) -> Result<()> {
    let (log, sink) = (&assignment.services.log, &assignment.configured);
    let raw = topics.values().filter(|topic| topic.contract.is_none());
    let raw: Vec<String> = raw.map(|topic| topic.name.to_string()).collect();
    if sink.clients.without_offset == WithoutOffset::ReadFromStart || raw.is_empty() {
        return Ok(());
    }
    let mut starts = log.group_offsets(&sink.group, &raw).await.for_task()?;
    if starts.is_empty() && !has_offsets {
        if sink.clients.without_offset == WithoutOffset::Fail {
            return Err(Error::Fatal(format!(
                "the sink has no offsets for {}, and auto.offset.reset is none: set its offsets, or choose earliest or \
                 latest",
                raw[0]
            )));
        }
        for topic in &raw {
            let marks = log.watermarks(topic).await.for_task()?;
            starts.extend((0..).zip(marks).map(|(partition, marks)| ((topic.as_str().into(), partition), marks.end)));
        }
        // At once, or a restart would skip to a later end; and for every task, since the others now find offsets.
        log.commit_group_offsets(&sink.group, &starts).await.for_task()?;
    }
    for (partition, from) in from.iter_mut().filter(|(_, from)| **from == ReadFrom::Start) {
        *from = starts.get(partition).map_or(ReadFrom::Start, |offset| ReadFrom::Offset(*offset));
    }
    Ok(())
}
