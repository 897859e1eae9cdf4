//! How many messages may be under way. A broker that rejects one may accept the next, which then overtakes it, so
//! the window starts at one and stays there while a queue is near its limit.

use std::time::{Duration, Instant};

/// For how long after a rejection the queue counts as nearly full.
const CAUTION: Duration = Duration::from_secs(10);

pub struct Window {
    size: usize,
    rejected_at: Option<Instant>,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: 1, rejected_at: None }
    }
}

impl Window {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn widen(&mut self, accepted: usize) {
        if self.rejected_at.is_none_or(|moment| moment.elapsed() >= CAUTION) {
            self.size = self.size.max(2 * accepted);
        }
    }

    pub fn narrow(&mut self) {
        self.size = 1;
    }

    pub fn hold(&mut self) {
        *self = Self { size: 1, rejected_at: Some(Instant::now()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_until_a_rejection_and_then_stays_at_one() {
        let mut window = Window::default();
        (0..3).for_each(|_| window.widen(window.size()));
        assert_eq!(window.size(), 8);
        window.hold();
        window.widen(1);
        assert_eq!(window.size(), 1);
    }
}
