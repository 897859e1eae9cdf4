//! Words that every connector needs when it cannot start.

use std::collections::HashSet;

use crate::{Error, Needs, Result};

pub const RESET_ADVICE: &str = "stop the connector, call DELETE /connectors/{name}/offsets and resume it";
pub const MAX_LISTED_FAULTS: usize = 50;

pub fn foreign_offset(cause: impl std::fmt::Display) -> Error {
    Error::Fatal(format!("the stored offset is not one of this source's ({cause}); {RESET_ADVICE}"))
}

/// Fails unless a source's offset has `format` as its `version`.
pub fn check_offset_format(offset: &serde_json::Value, format: u64) -> Result<()> {
    match offset["version"].as_u64() {
        Some(version) if version == format => Ok(()),
        Some(version) if version > format => Err(Error::Fatal(format!(
            "the stored offset has format {version}, from a newer Lockgate; this one reads format {format}"
        ))),
        _ => Err(foreign_offset("it has no version")),
    }
}

/// Sentences to follow the news that a position is lost; none for a source without contracts.
pub fn backfill_advice(needs: &Needs) -> &'static str {
    match needs.tables.is_empty() {
        true => "",
        false => {
            " To go on from the present and fill every version again, run `lockgate contract backfill NAME@N` for one \
             of them."
        }
    }
}

/// Fails with all of these missing prerequisites, if there are any.
pub fn refuse<'a>(faults: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut listed = HashSet::new();
    let faults: Vec<&str> = faults.into_iter().map(String::as_str).filter(|fault| listed.insert(*fault)).collect();
    match faults[..] {
        [] => Ok(()),
        [fault] => Err(Error::Fatal(fault.to_owned())),
        _ => {
            let (count, shown) = (faults.len(), faults.len().min(MAX_LISTED_FAULTS));
            let rest = if count > shown { format!("\n- and {} more", count - shown) } else { String::new() };
            Err(Error::Fatal(format!("{count} prerequisites are missing:\n- {}{rest}", faults[..shown].join("\n- "))))
        }
    }
}
