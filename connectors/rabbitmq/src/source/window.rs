//! The deliveries of one channel that are not yet settled, and how many of them fit in memory.
//!
//! RabbitMQ limits a consumer only by a count of messages, which is fixed when it subscribes. So a lane starts with a
//! small one, and subscribes anew as it learns their sizes.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const SMALLEST_PREFETCH: usize = 2;
const GROWTH: usize = 16;
/// How many messages the typical size is taken over.
const SMOOTHING: usize = 16;
/// Above the round trip to any broker.
const PROBE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Window {
    budget: usize,
    largest_prefetch: usize,
    /// Tags and sizes, in order.
    held: VecDeque<(u64, usize)>,
    held_bytes: usize,
    typical_bytes: usize,
    last_tag: u64,
    prefetch: usize,
    /// The last tag before the present consumer's.
    subscribed_after: u64,
    /// The last tag before the latest probe.
    probed_after: u64,
    probe_ends: Option<Instant>,
}

impl Window {
    pub fn new(budget: usize, largest_prefetch: usize) -> Self {
        Self { budget, largest_prefetch, prefetch: SMALLEST_PREFETCH, ..Self::default() }
    }

    /// False if a tag was passed over, which a later acknowledgement of several would then cover unseen.
    pub fn hold(&mut self, tag: u64, bytes: usize) -> bool {
        self.held.push_back((tag, bytes));
        self.held_bytes += bytes;
        self.typical_bytes = match self.typical_bytes {
            0 => bytes,
            typical => (typical * (SMOOTHING - 1) + bytes) / SMOOTHING,
        };
        std::mem::replace(&mut self.last_tag, tag) + 1 == tag
    }

    /// Forgets these tags, which are in order. Gives how many of the first have no older one held before them, so
    /// that one frame settles those.
    pub fn release(&mut self, tags: &[u64]) -> usize {
        let leading = self.held.iter().zip(tags).take_while(|((held, _), tag)| held == *tag).count();
        self.held_bytes -= self.held.drain(..leading).map(|(_, bytes)| bytes).sum::<usize>();
        for tag in &tags[leading..] {
            let index = self.held.binary_search_by_key(tag, |(held, _)| *held);
            self.held_bytes -= index.ok().and_then(|index| self.held.remove(index)).map_or(0, |(_, bytes)| bytes);
        }
        leading
    }

    fn fitting(&self) -> usize {
        let fitting = self.budget.checked_div(self.typical_bytes).unwrap_or(0);
        fitting.max(SMALLEST_PREFETCH).min(self.largest_prefetch)
    }

    fn could_grow(&self) -> bool {
        self.prefetch < self.largest_prefetch && self.fitting() >= self.largest_prefetch.min(2 * self.prefetch)
    }

    /// Whether the consumer has all that it may, and could be allowed many more. Nothing is then on its way, so
    /// another can take its place and the order is kept.
    pub fn is_cramped(&self) -> bool {
        let is_own = |index| self.held[index].0 > self.subscribed_after;
        self.held.len().checked_sub(self.prefetch).is_some_and(is_own) && self.could_grow()
    }

    /// Until when acknowledgements are held back. A distant broker's credit is spent on the way, so that a window
    /// which is too small would otherwise never be seen full.
    pub fn probe(&mut self) -> Option<Instant> {
        if self.last_tag - self.probed_after >= self.prefetch as u64 && self.could_grow() {
            (self.probed_after, self.probe_ends) = (self.last_tag, Some(Instant::now() + PROBE));
        }
        self.probe_ends.take_if(|end| *end <= Instant::now());
        self.probe_ends
    }

    /// Whether the messages have turned out so large that the consumer must go.
    pub fn overflows(&self) -> bool {
        self.held_bytes > 2 * self.budget && self.prefetch > SMALLEST_PREFETCH
    }

    pub fn has_room(&self) -> bool {
        self.held_bytes <= self.budget
    }

    /// The prefetch for a new consumer, to whom all later tags belong.
    pub fn resize(&mut self) -> u16 {
        self.prefetch = self.fitting().min(self.prefetch * GROWTH);
        (self.subscribed_after, self.probed_after, self.probe_ends) = (self.last_tag, self.last_tag, None);
        self.prefetch as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_frame_never_covers_a_tag_that_is_still_held() {
        let mut window = Window::new(100, 4096);
        assert!((1..=6).all(|tag| window.hold(tag, 30)));
        assert_eq!(window.release(&[1, 2, 4]), 2);
        assert_eq!(window.release(&[5]), 0);
        assert_eq!(window.release(&[3, 6]), 2);
        assert_eq!(window.held_bytes, 0);
        assert!(!window.hold(8, 30));
    }

    #[test]
    fn the_prefetch_follows_the_sizes() {
        let (mut window, mut tags) = (Window::new(100_000, 4096), 1..);
        let mut prefetches = vec![window.resize()];
        for _ in 0..3 {
            assert!(!window.is_cramped());
            tags.by_ref().take(window.prefetch).for_each(|tag| assert!(window.hold(tag, 100)));
            prefetches.extend(window.is_cramped().then(|| window.resize()));
        }
        assert_eq!(prefetches, [2, 32, 512]);
        assert!(!window.overflows());
        tags.take(2).for_each(|tag| assert!(window.hold(tag, 1_000_000)));
        assert!(window.overflows() && !window.has_room());
        assert_eq!(window.resize(), 2);
    }

    #[test]
    fn a_window_that_is_never_seen_full_is_probed_and_grows_to_its_limit() {
        let mut window = Window::new(100_000, 3);
        assert_eq!(window.resize(), 2);
        for tag in 1..=2 {
            assert_eq!(window.probe(), None);
            assert!(window.hold(tag, 100) && !window.is_cramped());
            window.release(&[tag]);
        }
        assert!(window.probe().is_some());
        assert!(window.hold(3, 100) && window.hold(4, 100) && window.is_cramped());
        assert_eq!(window.resize(), 3);
        assert!((5..=7).all(|tag| window.hold(tag, 100)) && !window.is_cramped());
        assert_eq!(window.probe(), None);
        assert_eq!(Window::new(100_000, 1).resize(), 1);
    }
}
