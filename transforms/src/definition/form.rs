//! What sort of version a definition describes, and which other keys that rules out.

use serde_json::Value as Json;

use super::{Definition, Problems, Reader, boolean, scalar};

#[derive(Debug, Clone, Copy)]
pub struct Form {
    pub is_events: bool,
    pub materialize: bool,
    /// A row that does not fit becomes a dead letter.
    pub dead_letters: bool,
}

/// Whether `value` is the second of two words.
fn is_other(value: &Json, usual: &str, other: &str) -> Result<bool, String> {
    match scalar(value)?.trim().to_lowercase().replace('_', "-") {
        word if word == usual || word == other => Ok(word == other),
        _ => Err(format!("must be `{usual}` or `{other}`")),
    }
}

impl Form {
    pub(super) fn read(reader: &mut Reader<'_>) -> Self {
        Self {
            is_events: reader.optional("kind", |value| is_other(value, "table", "events")).unwrap_or(false),
            materialize: reader.optional("materialize", boolean).unwrap_or(true),
            dead_letters: reader.optional("on_misfit", |value| is_other(value, "stop", "dead-letter")).unwrap_or(false),
        }
    }

    /// Leaves out the defaults.
    pub(super) fn write(self, definition: &mut Json) {
        if self.is_events {
            definition["kind"] = "events".into();
        }
        if !self.materialize {
            definition["materialize"] = false.into();
        }
        if self.dead_letters {
            definition["on_misfit"] = "dead-letter".into();
        }
    }
}

impl Definition {
    pub fn base(&self) -> Option<(&str, u32)> {
        let (name, version) = self.from.split_once('@')?;
        Some((name, version.parse().ok()?))
    }

    /// Whether its rows are another version's or a topic's records, and not a database's changes.
    pub fn reads_records(&self) -> bool {
        !self.form.materialize || self.base().is_some()
    }

    pub(super) fn check_form(&self, problems: &mut Problems) {
        let is_compacted = self.topic_config.get("cleanup.policy").map(|policy| policy.contains("compact"));
        if is_compacted == Some(self.form.is_events) {
            let problem = match self.form.is_events {
                true => "`cleanup.policy` must not include `compact`, or an event would replace those before it",
                false => "`cleanup.policy` must include `compact`, or rows that never change would age out",
            };
            problems.add("topic_config", problem);
        }
        let of_a_topic = [
            ("topic", self.topic != format!("{}.v{}", self.name, self.version)),
            ("partitions", self.partitions.is_some()),
            ("topic_config", !self.topic_config.is_empty()),
        ];
        for (key, _) in of_a_topic.iter().filter(|(_, is_given)| *is_given && !self.form.materialize) {
            problems.add(key, "a version with `materialize: false` has no topic; leave it out");
        }
    }
}
