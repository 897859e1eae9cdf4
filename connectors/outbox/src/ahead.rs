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
/// Of the heads of one read. A store holds them a few times over while it reads and sorts them.
const MOST_BYTES: usize = 2 << 20;

pub struct Ahead<V> {
    heads: VecDeque<Head<V>>,
    read_at: Instant,
    taken: usize,
    /// How many heads like these fit in [`MOST_BYTES`].
    room: usize,
    /// The read was cut off by its limit.
    is_partial: bool,
}

/// About what it takes in memory. An id and a key are each held as a value and as text.
fn weight<V>(head: &Head<V>) -> usize {
    size_of::<Head<V>>() + 2 * (head.name.len() + head.key.as_ref().map_or(0, |(_, text)| text.len()))
}

impl<V> Default for Ahead<V> {
    fn default() -> Self {
        Self::new(Vec::new(), false)
    }
}

impl<V> Ahead<V> {
    pub fn new(heads: Vec<Head<V>>, is_partial: bool) -> Self {
        let mean_weight = heads.iter().map(weight).sum::<usize>().checked_div(heads.len());
        let room = mean_weight.map_or(MOST, |mean| (MOST_BYTES / mean).clamp(FEWEST, MOST));
        let is_partial = is_partial && !heads.is_empty();
        Self { heads: heads.into(), read_at: Instant::now(), taken: 0, room, is_partial }
    }

    pub fn is_spent(&self) -> bool {
        self.heads.is_empty() || self.read_at.elapsed() > LIFE
    }

    pub fn has_more(&self) -> bool {
        self.is_partial || !self.heads.is_empty()
    }

    /// For the next read. It follows what was used, since the database reads a large event to tell its size.
    pub fn next_limit(&self) -> usize {
        (if self.heads.is_empty() { self.taken * 2 } else { self.taken }).clamp(FEWEST, self.room)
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

    #[test]
    fn a_read_of_heavy_heads_is_bounded_in_bytes() {
        let key = Some((0, "k".repeat(1000)));
        let head = |id: usize| Head { id, name: id.to_string(), key: key.clone(), attempts: 0, bytes: 1 };
        let mut ahead = Ahead::new((1000..3000).map(head).collect(), true);
        assert_eq!(ahead.take(usize::MAX, usize::MAX).len(), 2000);
        assert_eq!(ahead.next_limit(), MOST_BYTES / weight(&head(1000)));
    }
}
