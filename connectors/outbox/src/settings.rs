//! The options that every outbox has.

use std::time::Duration;

use lockgate_connector::{Kind, OptionSpec, Options};

const MAX_BACKOFF: Duration = Duration::from_secs(300);

const fn int(name: &'static str, min: i64, max: i64, default: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Int { min, max }, help).default(default)
}

/// A database's own options, with those of every outbox.
pub fn specs(own: &[OptionSpec]) -> Vec<OptionSpec> {
    const SHARED: &[OptionSpec] = &[
        int("max.attempts", 1, 1_000_000, "5", "How many refusals by one destination make an event FAILED."),
        int("retry.backoff.ms", 0, 300_000, "1000", "The wait after a first refusal. It doubles, up to 5 minutes."),
        int("batch.size", 1, 10_000, "1000", "The most events that are sent at once to one destination."),
        int("poll.interval.ms", 1, 3_600_000, "1000", "How often to look for events that were not announced."),
        int("lease.ms", 1000, 3_600_000, "10000", "How long a relay may be silent before another takes the outbox."),
    ];
    [own, SHARED].concat()
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub max_attempts: u32,
    pub backoff: Duration,
    pub batch_size: usize,
    pub poll_interval: Duration,
    pub lease: Duration,
    pub has_key_field: bool,
}

impl Settings {
    pub fn read(options: &Options) -> Self {
        let time = |name| Duration::from_millis(options.int(name) as u64);
        Self {
            max_attempts: options.int("max.attempts") as u32,
            backoff: time("retry.backoff.ms"),
            batch_size: options.int("batch.size") as usize,
            poll_interval: time("poll.interval.ms"),
            lease: time("lease.ms"),
            has_key_field: options.is_set("key.field"),
        }
    }

    pub fn backoff_after(&self, attempts: u32) -> Duration {
        self.backoff.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1))).min(MAX_BACKOFF)
    }
}
