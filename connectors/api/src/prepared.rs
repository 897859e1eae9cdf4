//! What is worked out once for each schema or topic, and found again at the cost of comparing an address.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use lockgate_schemas::Schema;

/// Past this many, all are forgotten and prepared again as they come.
const MOST_KEPT: usize = 16_384;

/// Forgets a schema once nothing else holds it.
pub struct PerSchema<T> {
    /// In the order of their addresses, which the weak references keep from being used again.
    known: Vec<(Weak<Schema>, T)>,
    last: usize,
}

impl<T> Default for PerSchema<T> {
    fn default() -> Self {
        Self { known: Vec::new(), last: 0 }
    }
}

impl<T> PerSchema<T> {
    /// What `prepare` made of `schema`, now or before. A failure is not kept.
    #[inline]
    pub fn get<E>(&mut self, schema: &Arc<Schema>, prepare: impl FnOnce() -> Result<T, E>) -> Result<&mut T, E> {
        if self.find(schema).is_none() {
            return Ok(self.insert(schema, prepare()?));
        }
        Ok(&mut self.known[self.last].1)
    }

    #[inline]
    pub fn find(&mut self, schema: &Arc<Schema>) -> Option<&mut T> {
        if self.known.get(self.last).is_none_or(|(known, _)| known.as_ptr() != Arc::as_ptr(schema)) {
            self.last = self.search(schema).ok()?;
        }
        Some(&mut self.known[self.last].1)
    }

    /// For what takes an `await` to prepare.
    #[cold]
    pub fn insert(&mut self, schema: &Arc<Schema>, prepared: T) -> &mut T {
        let is_full = self.known.len() >= MOST_KEPT;
        self.known.retain(|(known, _)| !is_full && known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(schema));
        let (Ok(place) | Err(place)) = self.search(schema);
        self.known.insert(place, (Arc::downgrade(schema), prepared));
        self.last = place;
        &mut self.known[place].1
    }

    fn search(&self, schema: &Arc<Schema>) -> Result<usize, usize> {
        self.known.binary_search_by_key(&Arc::as_ptr(schema), |(known, _)| known.as_ptr())
    }
}

/// Finds the topic of the last call by its address, and any other by its name.
pub struct PerTopic<T> {
    known: Vec<(Arc<str>, T)>,
    places: HashMap<Arc<str>, usize>,
    last: usize,
}

impl<T> Default for PerTopic<T> {
    fn default() -> Self {
        Self { known: Vec::new(), places: HashMap::new(), last: 0 }
    }
}

impl<T> PerTopic<T> {
    /// What `prepare` made of `topic`, now or before. A failure is not kept.
    #[inline]
    pub fn get<E>(&mut self, topic: &Arc<str>, prepare: impl FnOnce() -> Result<T, E>) -> Result<&mut T, E> {
        if self.find(topic).is_none() {
            return Ok(self.insert(topic, prepare()?));
        }
        Ok(&mut self.known[self.last].1)
    }

    #[inline]
    pub fn find(&mut self, topic: &Arc<str>) -> Option<&mut T> {
        if self.known.get(self.last).is_none_or(|(known, _)| !Arc::ptr_eq(known, topic) && known != topic) {
            self.last = *self.places.get(topic)?;
        }
        Some(&mut self.known[self.last].1)
    }

    /// For what takes an `await` to prepare.
    #[cold]
    pub fn insert(&mut self, topic: &Arc<str>, prepared: T) -> &mut T {
        if self.known.len() >= MOST_KEPT {
            *self = Self::default();
        }
        self.last = self.known.len();
        self.places.insert(topic.clone(), self.last);
        self.known.push((topic.clone(), prepared));
        &mut self.known[self.last].1
    }
}
