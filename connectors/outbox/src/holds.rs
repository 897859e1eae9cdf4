//! The refused events that wait for their next attempt, and with them the later events of their keys.
//!
//! Order does not rest on this: once a hold is over, or forgotten in a restart, the refused event is again the first of
//! its key that the destination is owed.

use std::collections::HashSet;

use tokio::time::Instant;

use crate::store::{Head, Skip};

/// Every read names what is held, so this bounds a query. With more, the destination waits until some are due.
const MAX_BYTES: usize = 2 << 20;
const BYTES_OF_AN_ENTRY: usize = 32;

pub struct Holds<V>(Vec<(Instant, Head<V>)>);

impl<V: Clone> Holds<V> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn add(&mut self, head: Head<V>, until: Instant) {
        self.0.push((until, head));
    }

    pub fn release_due(&mut self, now: Instant) {
        self.0.retain(|(until, _)| *until > now);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.iter().map(|(until, _)| *until).min()
    }

    pub fn is_full(&self) -> bool {
        let size = |head: &Head<V>| head.key.as_ref().map_or(&head.name, |(_, text)| text).len() + BYTES_OF_AN_ENTRY;
        self.0.iter().map(|(_, head)| size(head)).sum::<usize>() > MAX_BYTES
    }

    pub fn skip(&self) -> Skip<V> {
        let mut skip = Skip { ids: Vec::new(), keys: Vec::new() };
        for (_, head) in &self.0 {
            match &head.key {
                Some((key, _)) => skip.keys.push(key.clone()),
                None => skip.ids.push(head.id.clone()),
            }
        }
        skip
    }

    /// Keys of the same text are one key, which a database that tells 7 from "7" does not know.
    pub fn filter(&self, heads: &mut Vec<Head<V>>) {
        let held: HashSet<_> = self.0.iter().filter_map(|(_, head)| head.key.as_ref().map(|(_, text)| text)).collect();
        heads.retain(|head| head.key.as_ref().is_none_or(|(_, text)| !held.contains(text)));
    }
}
