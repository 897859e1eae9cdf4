//! The keys that the stream changes between the read of a chunk and its release.

use std::collections::HashSet;

use lockgate_schemas::ByteString;

use crate::source::shape::Shape;

/// Past this, it is cheaper to read the chunk again.
const MAX_TOUCHED_BYTES: usize = 16 << 20;
const KEY_OVERHEAD_BYTES: usize = 40;

enum Keys {
    /// The chunk has not come yet.
    Touched {
        keys: HashSet<String>,
        bytes: usize,
    },
    /// Its keys that nothing has touched. These only shrink, however long the stream takes.
    Untouched(HashSet<String>),
    Spoilt,
}

pub(in crate::source) struct Window {
    pub oid: u32,
    /// The chunk is for the raw topic, where a skipped change cannot stand in for its row.
    pub raw: bool,
    /// How the keys so far are spelt.
    key_name: Option<String>,
    keys: Keys,
}

/// Text never holds a NUL.
pub(super) fn joined(key: &[impl std::borrow::Borrow<str>]) -> String {
    key.join("\0")
}

impl Window {
    pub(super) fn new(oid: u32, raw: bool) -> Self {
        Self { oid, raw, key_name: None, keys: Keys::Touched { keys: HashSet::new(), bytes: 0 } }
    }

    /// The chunk cannot be trusted, and is read again.
    pub fn spoil(&mut self) {
        self.keys = Keys::Spoilt;
    }

    fn expect_keys_of(&mut self, shape: &Shape) {
        if *self.key_name.get_or_insert_with(|| shape.row_key_name.clone()) != shape.row_key_name {
            self.spoil();
        }
    }

    /// A streamed change has this key, or one that cannot be told.
    pub fn evict(&mut self, shape: &Shape, key: Option<Vec<ByteString>>) {
        self.expect_keys_of(shape);
        match (&mut self.keys, key.as_deref().map(joined)) {
            (Keys::Touched { keys, bytes }, Some(key)) if *bytes < MAX_TOUCHED_BYTES => {
                let size = key.len() + KEY_OVERHEAD_BYTES;
                *bytes += if keys.insert(key) { size } else { 0 };
            }
            (Keys::Untouched(keys), Some(key)) => drop(keys.remove(&key)),
            _ => self.spoil(),
        }
    }

    /// The chunk has come, with these keys.
    pub(super) fn narrow(&mut self, shape: &Shape, chunk: &[String]) {
        self.expect_keys_of(shape);
        if let Keys::Touched { keys, .. } = &self.keys {
            self.keys = Keys::Untouched(chunk.iter().filter(|key| !keys.contains(*key)).cloned().collect());
        }
    }

    /// `None` if the chunk is spoilt.
    pub(super) fn untouched(&self) -> Option<&HashSet<String>> {
        match &self.keys {
            Keys::Untouched(keys) => Some(keys),
            _ => None,
        }
    }
}
