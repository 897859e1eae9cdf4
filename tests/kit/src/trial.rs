//! The steps that a connector is put through. After each, all that was ever fed is judged.

use std::cell::Cell;
use std::time::Duration;

use lockgate_tests::{Worker, amend, unique};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::ends::Ends;
use crate::verdict::{Claims, first_missing, judge, number_in, text_of};

const KILLS: usize = 3;
const ROUNDS_PER_KILL: usize = 8;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(40);
/// How long a paused connector is watched.
const WATCH: Duration = Duration::from_millis(700);

pub struct Trial<E> {
    worker: Worker,
    ends: E,
    claims: Claims,
    /// How many records are fed at a time.
    round: u64,
    name: String,
    /// The first number that is judged.
    first: u64,
    next: Cell<u64>,
    /// The connector has been past these for so long that it must not deliver them again.
    once_below: u64,
}

impl<E: Ends> Trial<E> {
    pub async fn run(worker: Worker, ends: E, claims: Claims, round: u64) {
        let name = unique("tried");
        let mut trial = Self { worker, ends, claims, round, name, first: 0, next: Cell::new(0), once_below: 0 };
        trial.start().await;
        trial.pause().await;
        trial.restart().await;
        for _ in 0..KILLS {
            trial.kill().await;
        }
        trial.restart_broker().await;
        trial.refuse().await;
    }

    fn route(&self, rest: &str) -> String {
        format!("/connectors/{}/{rest}", self.name)
    }

    async fn feed(&self, count: u64) {
        let start = self.next.replace(self.next.get() + count);
        self.ends.feed(&(start..start + count).map(text_of).collect::<Vec<_>>()).await;
    }

    async fn arrived(&self) -> Vec<u64> {
        self.ends.read(&self.worker).await.iter().filter_map(|item| number_in(item)).collect()
    }

    /// Feeds one more round and waits for it. Where order is kept, a loss then shows without waiting longer.
    async fn settle(&self, step: &str) {
        self.feed(self.round).await;
        let sent = self.first..self.next.get();
        let awaited = if self.claims.in_order { sent.end - 1..sent.end } else { sent.clone() };
        let all_there = async || {
            let arrived = self.arrived().await;
            match first_missing(awaited.clone(), &arrived) {
                Some(missing) => Err(format!("record {missing} was lost, or is late")),
                None => Ok(arrived),
            }
        };
        let arrived = self.worker.eventually(&format!("the records {step}"), all_there).await;
        if let Err(fault) = judge(sent, &arrived, self.claims, self.once_below) {
            panic!("{step}: {fault}");
        }
    }

    /// What a source finds at its first start is in no order, if it is read at all, so that is not judged.
    async fn start(&mut self) {
        self.worker.create(&self.name, self.ends.config()).await;
        for _ in 0..2 {
            let probes = self.next.get();
            let one_arrives = async || {
                self.feed(1).await;
                self.arrived().await.iter().any(|number| *number >= probes)
            };
            self.worker.eventually("a first record", one_arrives).await;
        }
        self.first = self.next.get();
        self.settle("in plain running").await;
        self.once_below = self.next.get();
        self.settle("in plain running").await;
    }

    async fn pause(&self) {
        self.worker.put(&self.route("pause"), Value::Null).await.success();
        self.worker.wait_for_task(&self.name, "PAUSED").await;
        let held = self.next.get();
        self.feed(self.round).await;
        sleep(WATCH).await;
        let early = self.arrived().await.into_iter().find(|number| *number >= held);
        assert_eq!(early, None, "a record was delivered during a pause");
        self.worker.resume_connector(&self.name).await;
        self.settle("after a pause").await;
    }

    async fn restart(&mut self) {
        assert!(self.worker.stop().await.success(), "the worker did not stop in good order");
        self.feed(self.round).await;
        self.worker.restart().await;
        self.settle("after a restart").await;
    }

    /// Kills the worker while records flow, at the first sign of progress. An offset that has moved is a promise
    /// that what it passes is safe.
    async fn kill(&mut self) {
        let offsets = async || self.worker.get(&self.route("offsets")).await.body;
        let (before, start) = (offsets().await, self.next.get());
        let flow = async {
            for _ in 0..ROUNDS_PER_KILL {
                self.feed(self.round).await;
                sleep(BETWEEN_ROUNDS).await;
            }
        };
        let strike = async {
            let has_moved = async || offsets().await != before || self.arrived().await.iter().any(|it| *it >= start);
            self.worker.eventually("progress", has_moved).await;
            self.worker.kill().await;
        };
        tokio::join!(flow, strike);
        self.worker.restart().await;
        self.settle("after kill -9").await;
    }

    /// The worker is frozen while a backlog builds up, so that it meets the backlog just as the broker goes down.
    async fn restart_broker(&self) {
        self.worker.process().signal(libc::SIGSTOP);
        self.feed(self.round * ROUNDS_PER_KILL as u64).await;
        let flow = async {
            self.worker.process().signal(libc::SIGCONT);
            loop {
                sleep(BETWEEN_ROUNDS).await;
                if E::FEEDS_IN_AN_OUTAGE {
                    self.feed(1).await;
                }
            }
        };
        tokio::select! {
            biased;
            () = flow => {}
            () = self.ends.restart_broker() => {}
        }
        self.settle("after a restart of the broker").await;
    }

    /// A bad record stops the task, until it may become a dead letter.
    async fn refuse(&self) {
        self.feed(self.round).await;
        if !self.ends.feed_bad().await {
            return;
        }
        let behind = self.next.get();
        self.feed(self.round).await;
        self.worker.wait_for_failure(&self.name).await;
        let passed = self.arrived().await.into_iter().find(|number| self.claims.in_order && *number >= behind);
        assert_eq!(passed, None, "a record overtook the bad one that stopped the task");

        let letters = unique("letters");
        let tolerance = json!({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": letters});
        self.worker.put_connector(&self.name, amend(self.ends.config(), tolerance)).await.success();
        self.worker.wait_for_task(&self.name, "RUNNING").await;
        self.settle("around a bad record").await;
        let letters = self.worker.wait_for_records(&letters, 1).await;
        assert_eq!(letters.len(), 1, "one bad record made these dead letters: {letters:?}");
    }
}
