//! Whether a schema may follow the ones before it.

mod fault;
mod resolve;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::fault::Fault;
pub use self::fault::Reader;
use super::AvroSchema;

/// These bound the work and the report for a whole history.
const MAX_STEPS: usize = 20_000_000;
const MAX_REASONS: usize = 2_000;

/// Backward: the new schema reads old data. Forward: old schemas read new data. Full: both.
/// A transitive level checks against every earlier version, the others against the latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Compatibility {
    None,
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

/// One reason why a schema may not follow another.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Incompatibility {
    /// Field names joined by dots, with `[]` for an array's items and `{}` for a map's values.
    /// Empty for the schema as a whole.
    pub path: String,
    /// Who breaks, where that is known.
    pub reader: Option<Reader>,
    pub cause: String,
    /// The smallest change that would do.
    pub mend: Option<String>,
}

impl Compatibility {
    const ALL: [Self; 7] = [
        Self::None,
        Self::Backward,
        Self::BackwardTransitive,
        Self::Forward,
        Self::ForwardTransitive,
        Self::Full,
        Self::FullTransitive,
    ];

    /// Against how many of the latest versions a new one is checked.
    pub fn depth(self) -> usize {
        match self {
            Self::None => 0,
            Self::Backward | Self::Forward | Self::Full => 1,
            Self::BackwardTransitive | Self::ForwardTransitive | Self::FullTransitive => usize::MAX,
        }
    }

    /// Every reason why `new` may not follow the history, each given once.
    pub fn check(self, new: &AvroSchema, history_oldest_first: &[Arc<AvroSchema>]) -> Vec<Incompatibility> {
        let readers: &[Reader] = match self {
            Self::None => &[],
            Self::Backward | Self::BackwardTransitive => &[Reader::New],
            Self::Forward | Self::ForwardTransitive => &[Reader::Old],
            Self::Full | Self::FullTransitive => &[Reader::New, Reader::Old],
        };
        let mut reported = HashSet::new();
        let (mut found, mut steps) = (Vec::new(), 0);
        for old in history_oldest_first.iter().rev().take(self.depth()) {
            for &reader in readers {
                if steps > MAX_STEPS || found.len() > MAX_REASONS {
                    let rest = Fault::TooIntricate.explain(String::new(), reader);
                    found.extend(Some(rest).filter(|rest| !reported.contains(rest)));
                    return found;
                }
                let faults = match reader {
                    Reader::New => resolve::faults(new, old, &mut steps),
                    Reader::Old => resolve::faults(old, new, &mut steps),
                };
                let explained = faults.into_iter().map(|(path, fault)| fault.explain(path, reader));
                found.extend(explained.filter(|one| reported.insert(one.clone())));
            }
        }
        found
    }

    const fn name(self) -> &'static str {
        match self {
            Self::None => "NONE",
            Self::Backward => "BACKWARD",
            Self::BackwardTransitive => "BACKWARD_TRANSITIVE",
            Self::Forward => "FORWARD",
            Self::ForwardTransitive => "FORWARD_TRANSITIVE",
            Self::Full => "FULL",
            Self::FullTransitive => "FULL_TRANSITIVE",
        }
    }
}

impl fmt::Display for Compatibility {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for Compatibility {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            format!("\"{text}\" is not a compatibility level; use one of {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

impl TryFrom<String> for Compatibility {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Compatibility> for String {
    fn from(level: Compatibility) -> Self {
        level.to_string()
    }
}

impl fmt::Display for Incompatibility {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(out, "{}: ", self.path)?;
        }
        out.write_str(match self.reader {
            Some(Reader::New) => "new readers cannot read old data: ",
            Some(Reader::Old) => "old readers cannot read new data: ",
            None => "",
        })?;
        out.write_str(&self.cause)?;
        self.mend.iter().try_for_each(|mend| write!(out, "; {mend}"))
    }
}
