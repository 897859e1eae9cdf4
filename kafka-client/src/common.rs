//! The rules and refusals that Kafka and the embedded log share.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Error, ReadFrom, Result, Watermarks};

const MAX_TOPIC_NAME: usize = 249;

/// Says why Kafka would refuse a topic of this name.
pub fn check_topic_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_TOPIC_NAME {
        let start: String = name.chars().take(40).collect();
        return Err(format!("the topic name `{start}…` is longer than {MAX_TOPIC_NAME} bytes"));
    }
    if matches!(name, "" | "." | "..") {
        return Err("a topic name cannot be empty, `.` or `..`".into());
    }
    match name.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-')) {
        Some(bad) => Err(format!(
            "the topic name `{}` has {bad:?} in it; use only ASCII letters, digits, `.`, `_` and `-`",
            name.escape_debug()
        )),
        None => Ok(()),
    }
}

/// The offset at which a reader begins, given the watermarks of every partition of its topic.
pub fn first_offset(topic: &str, partition: i32, from: ReadFrom, watermarks: &[Watermarks]) -> Result<i64> {
    let marks = usize::try_from(partition).ok().and_then(|index| watermarks.get(index));
    let marks = *marks.ok_or_else(|| no_such_partition(topic, partition))?;
    match from {
        ReadFrom::Start => Ok(marks.start),
        ReadFrom::Offset(offset) if (marks.start..=marks.end).contains(&offset) => Ok(offset),
        ReadFrom::Offset(offset) => Err(out_of_range(topic, partition, offset, marks)),
    }
}

pub fn out_of_range(topic: &str, partition: i32, offset: i64, marks: Watermarks) -> Error {
    let cause = if offset < marks.start {
        "records were deleted before they were read"
    } else {
        "the topic was made anew or has lost records"
    };
    Error::Fatal(format!(
        "offset {offset} is out of range for partition {partition} of topic `{topic}`, which runs from {} to {}: \
         {cause}. Rebuild the reader's target and reset its offsets",
        marks.start, marks.end
    ))
}

/// Not fatal: the newer writer may be a predecessor's that woke late, and a task that has moved ends anyway.
pub fn fenced(writer: &str) -> Error {
    Error::Transient(format!("the writer `{writer}` was fenced by a newer one of the same name"))
}

pub fn no_such_topic(topic: &str) -> Error {
    Error::Fatal(format!("topic `{topic}` does not exist"))
}

pub fn no_such_partition(topic: &str, partition: i32) -> Error {
    Error::Fatal(format!("partition {partition} of topic `{topic}` does not exist"))
}

pub fn too_large(topic: &str, size: usize, limit: usize) -> Error {
    Error::Fatal(format!(
        "a record of {size} bytes is too large for topic `{topic}`, which takes {limit}: \
         raise the topic's `max.message.bytes`, or leave the large column out"
    ))
}

pub fn key_needed(topic: &str) -> Error {
    Error::Fatal(format!(
        "topic `{topic}` is compacted and takes no record without a key: \
         give the table a key, or use a topic with `cleanup.policy=delete`"
    ))
}

/// Whether a `cleanup.policy`, which is a list, has `policy` in it.
pub fn has_policy(list: &str, policy: &str) -> bool {
    list.split(',').any(|item| item.trim() == policy)
}

/// The clock of record timestamps, in milliseconds since 1970.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// Runs `work` off the async threads. It runs to its end even if the caller is cancelled.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::Transient("the worker is shutting down".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topic_names_follow_kafkas_rules() {
        for good in ["a", "shop.public.order_lines-2", "...", &"x".repeat(249)] {
            assert_eq!(check_topic_name(good), Ok(()));
        }
        for bad in ["", ".", "..", "a b", "a/b", "größe", "a\0", &"x".repeat(250)] {
            assert!(check_topic_name(bad).is_err(), "{bad:?}");
        }
    }
}
