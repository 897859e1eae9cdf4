//! When a task that has met an outage tries again.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use lockgate_connector::Error;

use super::Assignment;

const SHORTEST_DELAY: Duration = Duration::from_millis(100);
/// After an attempt that lasted this long, the next fault is taken for a new outage.
const SOUND_ATTEMPT: Duration = Duration::from_secs(10);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

pub struct BackOff {
    delay: Duration,
    longest: Duration,
    logged: Option<(Instant, String)>,
}

impl BackOff {
    pub fn up_to(longest: Duration) -> Self {
        Self { delay: SHORTEST_DELAY, longest: longest.max(SHORTEST_DELAY), logged: None }
    }

    /// Also logs the cause, unless it has just done so.
    pub fn delay_after(&mut self, lasted: Duration, cause: &str) -> Duration {
        self.delay =
            if lasted > SOUND_ATTEMPT { SHORTEST_DELAY } else { self.longest.min(self.delay.saturating_mul(2)) };
        if self.logged.as_ref().is_none_or(|(at, logged)| logged != cause || at.elapsed() >= REMINDER_INTERVAL) {
            tracing::warn!("trying again in {:?}: {cause}", self.delay);
            self.logged = Some((Instant::now(), cause.to_owned()));
        }
        self.delay
    }
}

/// It lasts for as long as no record gets through.
#[derive(Clone, Copy)]
pub struct StageOutage {
    since: Instant,
    records: u64,
}

impl Assignment {
    /// For the fault of a converter or a transform, which is all that `errors.retry.timeout` covers in Connect.
    /// The record is not to blame for an outage, so it never becomes a dead letter.
    pub(super) fn stage_fault(&self, error: Error) -> Error {
        let (Error::Transient(cause), Some(timeout)) = (&error, self.configured.errors.retry_timeout) else {
            return error;
        };
        let (records, mut condition) = (self.monitor.records.load(Ordering::Relaxed), self.monitor.condition());
        condition.stage_outage.take_if(|earlier| earlier.records != records);
        if condition.stage_outage.get_or_insert(StageOutage { since: Instant::now(), records }).since.elapsed()
            < timeout
        {
            return error;
        }
        Error::Fatal(format!(
            "{}. That has lasted for errors.retry.timeout={}; restart the task, or remove that option to wait out \
             any outage",
            cause.trim_end_matches('.'),
            timeout.as_millis()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_and_starts_afresh_after_a_sound_attempt() {
        let mut back_off = BackOff::up_to(Duration::from_secs(1));
        let delays =
            [0, 0, 0, 0, 0, 11].map(|lasted| back_off.delay_after(Duration::from_secs(lasted), "").as_millis());
        assert_eq!(delays, [200, 400, 800, 1000, 1000, 100]);
    }
}
