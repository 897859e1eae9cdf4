//! How long to leave the stream's socket alone.
//!
//! The server writes each message by itself. While we keep up, each write is also a packet, which
//! costs the server more than decoding the row did. While we rest, its kernel only gathers them. So
//! we empty the socket in one burst and then rest, the longer the busier the server is.

use std::time::Duration;

/// A sender that keeps up this many bytes a second has a backlog.
const BUSY_RATE: f64 = 4e6;
const SHORTEST: Duration = Duration::from_millis(2);

pub(super) struct Rests {
    longest: Duration,
    is_local: bool,
    last: Duration,
    /// The bytes read since the last rest.
    pub burst: usize,
}

impl Rests {
    pub fn new(longest: Duration, is_local: bool) -> Self {
        Self { longest, is_local, last: SHORTEST, burst: 0 }
    }

    pub fn sender_is_busy(&self) -> bool {
        self.burst as f64 >= BUSY_RATE * self.last.as_secs_f64()
    }

    /// Over a network a burst brings at most one receive buffer, so rests shorten as they come to fill it.
    pub fn end_burst(&mut self, socket_bytes: usize) -> Duration {
        let rest = match self.sender_is_busy() {
            true if !self.is_local && self.burst >= socket_bytes / 4 => self.last / 2,
            true => self.last * 2,
            false => SHORTEST,
        };
        (self.last, self.burst) = (rest.min(self.longest).max(SHORTEST), 0);
        self.last.min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rests_after(longest_ms: u64, is_local: bool, bursts: &[usize]) -> Vec<u128> {
        let mut rests = Rests::new(Duration::from_millis(longest_ms), is_local);
        let rest = |kilobytes: &usize| {
            rests.burst = kilobytes << 10;
            rests.end_burst(2 << 20).as_millis()
        };
        bursts.iter().map(rest).collect()
    }

    #[test]
    fn rests_grow_under_load_and_never_throttle_a_link() {
        assert_eq!(rests_after(20, true, &[1, 100, 200, 400, 800, 1000, 10]), [2, 4, 8, 16, 20, 20, 2]);
        assert_eq!(rests_after(20, false, &[100, 200, 400, 800, 600]), [4, 8, 16, 8, 4]);
        assert_eq!(rests_after(0, true, &[1, 100]), [0, 0]);
    }
}
