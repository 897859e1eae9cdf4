//! Reads what a destination is owed, hands it over round by round, and judges the receipts.

use std::time::Duration;

use lockgate_connector::schemas::clip_to;
use lockgate_connector::{Event, Outcome, Result, SourceBatch};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::writing::Journal;
use super::{Lane, warn};
use crate::ahead::Ahead;
use crate::holds::Holds;
use crate::store::{Head, Refusal, Store};
use crate::window::{Round, Window};

const MAX_REASON_CHARACTERS: usize = 500;
/// After a round of which the destination took nothing and refused nothing.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const NO_KEYS: &str = "none of the latest events has a value at key.field, so they go out in no order; check the path";

pub struct Sender<'a, S: Store> {
    lane: &'a Lane<S>,
    journal: Journal<S::Value>,
    holds: Holds<S::Value>,
    ahead: Ahead<S::Value>,
    /// What is ahead may hold later events of their keys, so it must be read anew, and that read must see their counts.
    has_unwritten_refusals: bool,
    lacks_keys: bool,
}

impl<'a, S: Store> Sender<'a, S> {
    pub fn new(lane: &'a Lane<S>, journal: Journal<S::Value>) -> Self {
        let ahead = Ahead::default();
        Self { lane, journal, holds: Holds::new(), ahead, has_unwritten_refusals: false, lacks_keys: false }
    }

    /// Ends when the source or a receipt is dropped. That is an outage, and counts against no event.
    pub async fn run(mut self) -> Result<()> {
        let lane = self.lane;
        while !lane.batches.is_closed() {
            let heads = self.next_heads().await?;
            let mut window = self.load(heads).await?;
            while !window.is_empty() {
                let Some(undelivered) = self.send(&window).await? else { return Ok(()) };
                self.judge(window.finish_round(undelivered)).await;
            }
            if !self.ahead.has_more() && !self.has_unwritten_refusals {
                let poll = Instant::now() + lane.poll_interval;
                tokio::select! {
                    () = lane.news.notified() => {}
                    () = lane.batches.closed() => {}
                    () = sleep_until(self.holds.next_due().map_or(poll, |due| due.min(poll))) => {}
                }
            }
        }
        Ok(())
    }

    async fn next_heads(&mut self) -> Result<Vec<Head<S::Value>>> {
        let batch_size = self.lane.shared.settings.batch_size;
        let has_refusals = std::mem::take(&mut self.has_unwritten_refusals);
        if has_refusals {
            self.journal.flush().await;
        }
        self.journal.wait_for_room(batch_size).await;
        if has_refusals || self.ahead.is_spent() {
            self.ahead = self.read().await?;
        }
        let heads = self.ahead.take(batch_size, self.lane.window_bytes);
        self.watch_keys(&heads);
        Ok(heads)
    }

    async fn read(&mut self) -> Result<Ahead<S::Value>> {
        self.holds.release_due(Instant::now());
        if self.holds.is_full() {
            return Ok(Ahead::default());
        }
        // The last read's memory is given back before the next takes its own.
        let limit = std::mem::take(&mut self.ahead).next_limit();
        let mut skip = self.holds.skip();
        skip.ids.extend(self.journal.unwritten().cloned());
        let mut heads = self.lane.store.heads(&self.lane.to, &skip, limit).await?;
        let is_partial = heads.len() == limit;
        self.holds.filter(&mut heads);
        Ok(Ahead::new(heads, is_partial))
    }

    fn watch_keys(&mut self, heads: &[Head<S::Value>]) {
        let lacks_keys = self.lane.shared.settings.has_key_field && heads.iter().all(|head| head.key.is_none());
        if !heads.is_empty() && lacks_keys != std::mem::replace(&mut self.lacks_keys, lacks_keys) {
            let warnings = self.lane.warnings.iter().cloned().chain(lacks_keys.then(|| NO_KEYS.to_owned()));
            warn(&self.lane.batches, warnings.collect());
        }
    }

    /// A malformed event fails at once, since no attempt can mend it.
    async fn load(&mut self, heads: Vec<Head<S::Value>>) -> Result<Window<S::Value>> {
        if heads.is_empty() {
            return Ok(Window::new([]));
        }
        let mut contents = self.lane.store.load(heads.iter().map(|head| head.id.clone()).collect()).await?;
        let (mut events, mut malformed) = (Vec::with_capacity(heads.len()), Vec::new());
        for head in heads {
            match contents.remove(&head.name) {
                Some(Ok(content)) if !content.topic.is_empty() => events.push((head, content)),
                Some(Ok(_)) => malformed.push(self.refuse(head, "malformed: it has no topic", true)),
                Some(Err(cause)) => malformed.push(self.refuse(head, &format!("malformed: {cause}"), true)),
                // It has been deleted meanwhile.
                None => {}
            }
        }
        if !malformed.is_empty() {
            self.journal.add(Vec::new(), malformed);
        }
        Ok(Window::new(events))
    }

    async fn send(&self, window: &Window<S::Value>) -> Result<Option<Vec<(usize, Outcome)>>> {
        self.lane.tenancy.fence(&self.lane.store).await?;
        let (reply, receipt) = oneshot::channel();
        let _ = self.lane.batches.send(SourceBatch {
            events: window.next_round().map(Event::Message).collect(),
            receipt: Some(Box::new(move |undelivered: &[(usize, Outcome)]| drop(reply.send(undelivered.to_vec())))),
            ..SourceBatch::default()
        });
        Ok(receipt.await.ok())
    }

    async fn judge(&mut self, Round { delivered, refused }: Round<S::Value>) {
        if delivered.is_empty() && refused.is_empty() {
            return sleep(RETRY_PAUSE).await;
        }
        let refused = refused.into_iter().map(|(head, cause)| self.refuse(head, &cause, false)).collect();
        self.journal.add(delivered, refused);
    }

    fn refuse(&mut self, head: Head<S::Value>, cause: &str, is_hopeless: bool) -> Refusal<S::Value> {
        let Lane { shared, to, .. } = self.lane;
        let attempts = head.attempts.saturating_add(1);
        let is_last = is_hopeless || attempts >= shared.settings.max_attempts;
        let reason = format!("{}: {}", to.name, clip_to(cause, MAX_REASON_CHARACTERS).replace(char::is_control, " "));
        let id = head.id.clone();
        if is_last {
            tracing::warn!("event {:?} of {} has FAILED at {reason}", clip_to(&head.name, 200), shared.name);
        } else {
            self.holds.add(head, Instant::now() + shared.settings.backoff_after(attempts));
        }
        self.has_unwritten_refusals = true;
        Refusal { id, attempts, is_last, reason }
    }
}
