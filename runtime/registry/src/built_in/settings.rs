//! What can be set for a subject, or for all of them.

use std::fmt;

use lockgate_schemas::avro::Compatibility;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub config: SubjectConfig,
    pub mode: Option<Mode>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SubjectConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility: Option<Compatibility>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize: Option<bool>,
    /// The subject that this name stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
}

impl SubjectConfig {
    /// `self`, with what it leaves unset taken from `other`.
    pub fn or(self, other: &Self) -> Self {
        Self {
            compatibility: self.compatibility.or(other.compatibility),
            normalize: self.normalize.or(other.normalize),
            alias: self.alias.or_else(|| other.alias.clone()).filter(|alias| !alias.is_empty()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Mode {
    ReadWrite,
    ReadOnly,
    /// As the global mode, it also holds for subjects that have their own.
    #[serde(rename = "READONLY_OVERRIDE")]
    ReadOnlyOverride,
    Import,
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
