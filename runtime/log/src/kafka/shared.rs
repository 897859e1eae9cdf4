//! One request on behalf of all who ask meanwhile.
//!
//! It runs on a thread of its own, so a caller that hangs or is cancelled holds up no other.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use crate::{Error, Result};

pub(super) struct Shared<T>(watch::Sender<State<T>>);

struct State<T> {
    is_running: bool,
    last: Option<Answer<T>>,
}

struct Answer<T> {
    began: Instant,
    ended: Instant,
    outcome: Result<Arc<T>>,
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(watch::Sender::new(State { is_running: false, last: None }))
    }
}

impl<T: Send + Sync + 'static> Shared<T> {
    /// The answer to a request that began at or after `since`. A failure goes to all who were waiting.
    pub async fn get(&self, since: Instant, request: impl Fn() -> Result<T> + Send + Sync + 'static) -> Result<Arc<T>> {
        let (asked, request, mut changes) = (Instant::now(), Arc::new(request), self.0.subscribe());
        loop {
            match &changes.borrow_and_update().last {
                Some(Answer { began, outcome: Ok(value), .. }) if *began >= since => return Ok(value.clone()),
                Some(Answer { ended, outcome: Err(error), .. }) if *ended >= asked => return Err(error.clone()),
                _ => {}
            }
            let mut was_running = false;
            self.0.send_if_modified(|state| {
                was_running = std::mem::replace(&mut state.is_running, true);
                false
            });
            if !was_running {
                self.start(request.clone());
            }
            changes.changed().await.expect("the sender is borrowed");
        }
    }

    fn start(&self, request: Arc<impl Fn() -> Result<T> + Send + Sync + 'static>) {
        let finish = |sender: &watch::Sender<State<T>>, began, outcome| {
            let last = Some(Answer { began, ended: Instant::now(), outcome });
            sender.send_replace(State { is_running: false, last });
        };
        let sender = self.0.clone();
        let run = move || {
            let began = Instant::now();
            finish(&sender, began, request().map(Arc::new));
        };
        if let Err(error) = std::thread::Builder::new().name("kafka-request".into()).spawn(run) {
            finish(&self.0, Instant::now(), Err(Error::Transient(format!("cannot start a thread: {error}"))));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn callers_share_a_request_but_none_that_began_before_they_asked() {
        let (shared, (answer, answers)) = (Arc::new(Shared::default()), mpsc::channel());
        let (answers, began) = (Arc::new(Mutex::new(answers)), Arc::new(tokio::sync::Notify::new()));
        let ask = |since| {
            let (shared, answers, began) = (shared.clone(), answers.clone(), began.clone());
            let request = move || {
                began.notify_one();
                answers.lock().recv().unwrap()
            };
            tokio::spawn(async move { shared.get(since, request).await.map(|value| *value) })
        };
        let start = Instant::now();
        let first = ask(start);
        began.notified().await;
        let later: Vec<_> = (0..50).map(|_| ask(Instant::now())).collect();
        [Ok(1), Ok(2)].into_iter().for_each(|value| answer.send(value).unwrap());
        assert!(first.await.unwrap().is_ok());
        for caller in later {
            assert_eq!(caller.await.unwrap(), Ok(2));
        }
        assert_eq!(ask(start).await.unwrap(), Ok(2));

        for outcome in [Err(Error::Transient("down".into())), Ok(3)] {
            answer.send(outcome.clone()).unwrap();
            assert_eq!(ask(Instant::now()).await.unwrap(), outcome);
        }
    }
}
