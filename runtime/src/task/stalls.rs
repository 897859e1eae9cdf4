//! Lets a task's status tell of a call that is overdue, which the task itself cannot do meanwhile.

use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use super::Monitor;

#[derive(Clone, Copy)]
pub enum Call {
    /// Any stretch of work between two waits.
    Step,
    /// A Kafka client retries for long before it fails.
    Log,
    Open,
    Write,
}

impl Call {
    /// The more telling ones first.
    const ALL: [Self; 4] = [Self::Step, Self::Log, Self::Open, Self::Write];

    fn complaint(self, taken: Duration) -> Option<String> {
        let (patience, what) = match self {
            Self::Step => (10, "the connector has blocked its thread"),
            Self::Log => (3, "the log has not answered"),
            Self::Open => (10, "the connector has been opening its system"),
            Self::Write => (10, "the target has not finished a write"),
        };
        (taken.as_secs() >= patience).then(|| format!("{what} for {} seconds", taken.as_secs()))
    }
}

/// When each kind of call began that has not returned.
#[derive(Default, Clone)]
pub struct Stalls([Option<Instant>; Call::ALL.len()]);

impl Stalls {
    pub fn overdue(&self) -> Option<String> {
        Call::ALL.into_iter().find_map(|call| call.complaint(self.0[call as usize]?.elapsed()))
    }
}

/// The call lasts until this is dropped.
pub struct UnderWay<'a>(&'a Monitor, Call);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.condition().stalls.0[self.1 as usize] = None;
    }
}

impl Monitor {
    pub(super) fn begin(&self, call: Call) -> UnderWay<'_> {
        self.condition().stalls.0[call as usize] = Some(Instant::now());
        UnderWay(self, call)
    }

    pub(super) async fn during<T>(&self, call: Call, work: impl Future<Output = T>) -> T {
        let _under_way = self.begin(call);
        work.await
    }

    pub(super) async fn stepwise<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            let _under_way = self.begin(Call::Step);
            work.as_mut().poll(context)
        })
        .await
    }
}
