use std::fmt::Display;
use std::time::{Duration, Instant};

/// Generous, since it only passes when a test fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// What a polled check returns: `bool`, `Option`, or a `Result` whose error says what it saw instead.
pub trait Outcome {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "it never happened".to_owned())
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

/// Polls `check` until it succeeds, and panics with its last answer after two minutes.
pub async fn eventually<O: Outcome>(what: &str, check: impl AsyncFnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, what, check).await
}

pub async fn eventually_within<O: Outcome>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> O) -> O::Value {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(10);
    loop {
        match check().await.into_result() {
            Ok(value) => return value,
            Err(seen) => assert!(Instant::now() < deadline, "waited {limit:?} for {what}: {seen}"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(300));
    }
}
