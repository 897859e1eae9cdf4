use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::advice::foreign_offset;

/// What a source's offset says about each of its tables, by name. Connect allows only scalars in an
/// offset, so it goes there as JSON text, which is written once for each change and not for each batch.
#[derive(Debug, Clone, Default)]
pub struct Ledger<E> {
    entries: BTreeMap<String, E>,
    text: OnceLock<String>,
}

impl<E: Serialize + DeserializeOwned> Ledger<E> {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { entries: serde_json::from_str(text).map_err(foreign_offset)?, text: OnceLock::new() })
    }

    pub fn entries(&self) -> &BTreeMap<String, E> {
        &self.entries
    }

    pub fn edit(&mut self) -> &mut BTreeMap<String, E> {
        self.text.take();
        &mut self.entries
    }

    /// Changes an entry, if there is one.
    pub fn update(&mut self, name: &str, change: impl FnOnce(&mut E)) {
        self.edit().get_mut(name).map(change);
    }

    pub fn text(&self) -> &str {
        self.text.get_or_init(|| serde_json::to_string(&self.entries).expect("plain data with text keys"))
    }
}
