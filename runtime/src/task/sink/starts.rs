//! Where a sink starts in partitions for which it has no offset.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_log::{Offsets, ReadFrom};

use crate::config::WithoutOffset;
use crate::task::{Assignment, LogResult};

/// Applies `auto.offset.reset` to the partitions that a starting task finds. Those that appear later
/// hold only newer records, and are read from their start.
pub async fn place(assignment: &Assignment, from: &mut BTreeMap<(Arc<str>, i32), ReadFrom>) -> Result<()> {
    let (log, sink) = (&assignment.services.log, &assignment.configured);
    let unplaced: Vec<_> = from.iter_mut().filter(|(_, from)| **from == ReadFrom::Start).collect();
    if sink.clients.without_offset == WithoutOffset::ReadFromStart || unplaced.is_empty() {
        return Ok(());
    }
    let topics: Vec<String> = unplaced.iter().map(|((topic, _), _)| topic.to_string()).collect();
    let committed = log.group_offsets(&sink.group, &topics).await.for_task()?;
    let (mut ends, mut watermarks) = (Offsets::new(), BTreeMap::new());
    for (place, from) in unplaced {
        let (topic, partition) = place;
        if let Some(offset) = committed.get(place) {
            *from = ReadFrom::Offset(*offset);
            continue;
        }
        if sink.clients.without_offset == WithoutOffset::Fail {
            return Err(Error::Fatal(format!(
                "the sink has no offset for partition {partition} of {topic}, and auto.offset.reset is none: \
                 set its offsets, or choose earliest or latest"
            )));
        }
        let marks = match watermarks.entry(topic.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(log.watermarks(topic).await.for_task()?),
        };
        if let Some(marks) = marks.get(*partition as usize) {
            *from = ReadFrom::Offset(marks.end);
            ends.insert(place.clone(), marks.end);
        }
    }
    // Stored at once, or a restart would skip to a later end.
    log.commit_group_offsets(&sink.group, &ends).await.for_task()
}
