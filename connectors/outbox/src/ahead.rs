//! The heads of the last read that are still to be sent.
//!
//! A database passes over the dead index entries of all that was sent, until it gets round to removing them. Reading
//! anew for each batch would make a backlog's cost quadratic, so one read is to last for a few seconds.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::store::Head;

/// Also bounds how late a retry, or a change by hand, is seen.
const LIFE: Duration = Duration::from_secs(2);
const FEWEST: usize = 64;
const MOST: usize = 16_384;

pub struct Ahead<V> {
    heads: VecDeque<Head<V>>,
    read_at: Instant,
    taken: usize,
    /// The read was cut off by its limit.
    is_partial: bool,
}

impl<V> Ahead<V> {
    pub fn new(heads: Vec<Head<V>>, is_partial: bool) -> Self {
        Self { is_partial: is_partial && !heads.is_empty(), heads: heads.into(), read_at: Instant::now(), taken: 0 }
    }

    pub fn is_spent(&self) -> bool {
        self.heads.is_empty() || self.read_at.elapsed() > LIFE
    }

    pub fn has_more(&self) -> bool {
        self.is_partial || !self.heads.is_empty()
    }

    /// For the next read. It follows what was used, since the database reads a large event to tell its size.
    pub fn next_limit(&self) -> usize {
        (if self.heads.is_empty() { self.taken * 2 } else { self.taken }).clamp(FEWEST, MOST)
    }

    /// As many as fit, and at least one if there is any.
    pub fn take(&mut self, most: usize, most_bytes: usize) -> Vec<Head<V>> {
        // Bodies are found by name, which the ids 7 and "7" share.
        let (mut bytes, mut names) = (0, HashSet::new());
        let fitting = self.heads.iter().take(most).take_while(|&head| {
            bytes += head.bytes;
            bytes <= most_bytes && names.insert(&head.name)
        });
        let count = fitting.count().max(1).min(self.heads.len());
        self.taken += count;
        self.heads.drain(..count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(count: usize, bytes: usize) -> Ahead<usize> {
        let head = |id: usize| Head { id, name: id.to_string(), key: None, attempts: 0, bytes };
        Ahead::new((0..count).map(head).collect(), true)
    }

    #[test]
    fn a_million_events_take_few_reads() {
        let (mut ahead, mut reads, mut sent) = (read(0, 1), 0, 0);
        while sent < 1_000_000 {
            if ahead.heads.is_empty() {
                (ahead, reads) = (read(ahead.next_limit(), 1), reads + 1);
            }
            sent += ahead.take(1000, usize::MAX).len();
        }
        assert!(reads < 80 && ahead.next_limit() <= MOST, "{reads}");
    }

    #[test]
    fn a_batch_is_bounded_in_bytes_and_what_is_left_unused_is_not_read_again() {
        let mut ahead = read(1000, 10);
        assert_eq!([ahead.take(500, 995).len(), ahead.take(500, 1).len()], [99, 1]);
        assert_eq!(ahead.next_limit(), 100);
    }
}
