//! Reads what a destination is owed, hands it over round by round, and judges the receipts.

use std::collections::HashSet;
use std::time::Duration;

use lockgate_connector::schemas::clip_to;
use lockgate_connector::{Event, Outcome, Result, SourceBatch};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::writing::Journal;
use super::{Lane, warn};
use crate::holds::Holds;
use crate::store::{Head, Refusal, Store};
use crate::window::{Round, Window};

const MAX_REASON_CHARACTERS: usize = 500;
const FIRST_LIMIT: usize = 64;
/// After a round of which the destination took nothing and refused nothing.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const NO_KEYS: &str = "none of the latest events has a value at key.field, so they go out in no order; check the path";

pub struct Sender<'a, S: Store> {
    lane: &'a Lane<S>,
    journal: Journal<S::Value>,
    holds: Holds<S::Value>,
    /// How many heads to ask for. It follows how many fit, since the database reads a large event to tell its size.
    limit: usize,
    /// The next read must see their counts.
    has_unwritten_refusals: bool,
    lacks_keys: bool,
}

impl<'a, S: Store> Sender<'a, S> {
    pub fn new(lane: &'a Lane<S>, journal: Journal<S::Value>) -> Self {
        let limit = FIRST_LIMIT.min(lane.shared.settings.batch_size);
        Self { lane, journal, holds: Holds::new(), limit, has_unwritten_refusals: false, lacks_keys: false }
    }

    /// Ends when the source or a receipt is dropped. That is an outage, and counts against no event.
    pub async fn run(mut self) -> Result<()> {
        let lane = self.lane;
        while !lane.batches.is_closed() {
            let (heads, has_more) = self.next_heads().await?;
            let mut window = self.load(heads).await?;
            while !window.is_empty() {
                let Some(undelivered) = self.send(&window).await? else { return Ok(()) };
                self.judge(window.finish_round(undelivered)).await;
            }
            if !has_more && !self.has_unwritten_refusals {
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

    /// As many as fit in memory, and whether more may be had at once.
    async fn next_heads(&mut self) -> Result<(Vec<Head<S::Value>>, bool)> {
        let (lane, batch_size) = (self.lane, self.lane.shared.settings.batch_size);
        if std::mem::take(&mut self.has_unwritten_refusals) {
            self.journal.flush().await;
        }
        self.holds.release_due(Instant::now());
        if self.holds.is_full() {
            return Ok((Vec::new(), false));
        }
        let mut skip = self.holds.skip();
        skip.ids.extend(self.journal.unwritten(batch_size).await);
        let mut heads = lane.store.heads(&lane.to, &skip, self.limit).await?;
        let is_full = heads.len() == self.limit;
        self.holds.filter(&mut heads);

        // Bodies are found by name, which the ids 7 and "7" share.
        let (mut bytes, mut names) = (0, HashSet::new());
        let fitting = heads.iter().take_while(|&head| {
            bytes += head.bytes;
            bytes <= lane.window_bytes && names.insert(&head.name)
        });
        let fitting = fitting.count().max(1);
        let is_cut = fitting < heads.len();
        if is_cut || is_full {
            self.limit = (if is_cut { fitting + 1 } else { self.limit * 2 }).min(batch_size);
        }
        heads.truncate(fitting);
        self.watch_keys(&heads);
        let has_more = (is_cut || is_full) && !heads.is_empty();
        Ok((heads, has_more))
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
