//! Takes the messages of one queue, and renews, deletes or releases each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lockgate_connector::{Demand, Error, Result};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::source::Outlet;
use super::{LeasedQueue, Leasing, Taken};

const TICK: Duration = Duration::from_millis(100);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// A task gives messages back just before it ends. Taking them again meanwhile would count against their redrive limit.
const REST_AFTER_RELEASE: Duration = Duration::from_secs(2);
const DEMAND_AGAIN: Duration = Duration::from_secs(1);
/// A take that is open for longer than this is waiting on an empty queue.
const ANSWER_TIME: Duration = Duration::from_millis(300);
/// For each kind of errand, so that deletions cannot hold up renewals.
const MAX_CALLS: usize = 16;

pub enum Fate {
    Delete(u64),
    Release(u64),
    /// The source is gone: release all that is not to be deleted.
    Part,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    Renew,
    Delete,
    Release,
}

struct Held<H> {
    /// `None` once the lease is lost. It still counts as held, so that a stall cannot fill the memory with copies.
    handle: Option<H>,
    errand: Errand,
    due: Instant,
    /// A renewal may change the handle, so a message is in one call at a time.
    in_call: bool,
}

struct Answer<H> {
    errand: Errand,
    numbers: Vec<u64>,
    began: Instant,
    handles: Result<Vec<Option<H>>>,
}

struct Haul<H> {
    asked: usize,
    might_wait: bool,
    taken: Result<Vec<Taken<H>>>,
}

pub struct Keeper<Q: LeasedQueue> {
    queue: Arc<Q>,
    leasing: Leasing,
    demand: Option<Arc<dyn Demand>>,
    outlet: Outlet,
    held: BTreeMap<u64, Held<Q::Handle>>,
    next_number: u64,
    takes: FuturesUnordered<BoxFuture<'static, Haul<Q::Handle>>>,
    /// By the open takes together.
    asked: usize,
    has_waiting_take: bool,
    /// How many takes to keep open. It grows while they come back full.
    width: usize,
    take_from: Instant,
    pause: Duration,
    calls: FuturesUnordered<BoxFuture<'static, Answer<Q::Handle>>>,
    open_calls: [usize; 3],
    last_call_ended: Instant,
    has_failed: bool,
    parted_at: Option<Instant>,
}

impl<Q: LeasedQueue> Keeper<Q> {
    pub fn new(queue: Q, leasing: Leasing, demand: Option<Arc<dyn Demand>>, outlet: Outlet) -> Self {
        Self {
            queue: Arc::new(queue),
            leasing,
            demand,
            outlet,
            held: BTreeMap::new(),
            next_number: 0,
            takes: FuturesUnordered::new(),
            asked: 0,
            has_waiting_take: false,
            width: 1,
            take_from: Instant::now(),
            pause: Duration::ZERO,
            calls: FuturesUnordered::new(),
            open_calls: [0; 3],
            last_call_ended: Instant::now(),
            has_failed: false,
            parted_at: None,
        }
    }

    /// It outlives its source. An open take is never given up, since the queue may still answer it: what that
    /// brings is released. `busy` is dropped once only such takes are left.
    pub async fn run(mut self, mut fates: UnboundedReceiver<Fate>, busy: std::sync::mpsc::Sender<()>) {
        let (mut busy, mut ticks, mut heard) = (Some(busy), interval(TICK), Vec::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if let Some(since) = self.parted_at.map(|at| at.elapsed()) {
                if self.takes.is_empty() && (self.held.is_empty() || since > self.leasing.lease) {
                    return;
                }
                busy.take_if(|_| self.held.is_empty() && since.min(self.last_call_ended.elapsed()) > ANSWER_TIME);
            }
            [Errand::Renew, Errand::Delete, Errand::Release].into_iter().for_each(|errand| self.start_calls(errand));
            self.start_takes();
            tokio::select! {
                Some(haul) = self.takes.next() => self.hold(haul),
                Some(answer) = self.calls.next() => self.note(answer),
                1.. = fates.recv_many(&mut heard, usize::MAX) => heard.drain(..).for_each(|fate| self.settle(fate)),
                _ = ticks.tick() => {}
            }
        }
    }

    fn start_takes(&mut self) {
        if self.has_failed || self.parted_at.is_some() || Instant::now() < self.take_from {
            return;
        }
        let count = Q::MOST_TAKEN.min(self.leasing.prefetch);
        while self.takes.len() < self.width
            && self.held.len() + self.asked + count <= self.leasing.prefetch
            && self.outlet.has_room()
        {
            let (queue, demand, lease) = (self.queue.clone(), self.demand.clone(), self.leasing.lease);
            let might_wait = !std::mem::replace(&mut self.has_waiting_take, true);
            let take = async move {
                if let Some(demand) = demand
                    && !demand.has_consumers(queue.topic()).await?
                {
                    sleep(DEMAND_AGAIN).await;
                    return Ok(Vec::new());
                }
                queue.take(count, lease, might_wait).await
            };
            self.takes.push(take.map(move |taken| Haul { asked: count, might_wait, taken }).boxed());
            self.asked += count;
        }
    }

    fn hold(&mut self, Haul { asked, might_wait, taken }: Haul<Q::Handle>) {
        self.asked -= asked;
        self.has_waiting_take &= !might_wait;
        let taken = match taken {
            Ok(taken) => taken,
            Err(error) => return self.fail(error),
        };
        let now = Instant::now();
        (self.width, self.pause) = match taken.len() {
            0 => (1, (self.pause * 2).max(SHORTEST_PAUSE).min(Q::LONGEST_PAUSE)),
            some if some < asked => ((self.width - 1).max(1), Duration::ZERO),
            _ => ((self.width + 1).min(self.leasing.polls), Duration::ZERO),
        };
        self.take_from = self.take_from.max(now + self.pause);
        for Taken { handle, message, unreadable } in taken {
            let (errand, due) = match self.parted_at {
                Some(_) => (Errand::Release, now),
                None => {
                    self.outlet.pass(self.next_number, message, unreadable);
                    (Errand::Renew, self.renewal_after(now))
                }
            };
            self.held.insert(self.next_number, Held { handle: Some(handle), errand, due, in_call: false });
            self.next_number += 1;
        }
    }

    /// Early enough to try again if it fails.
    fn renewal_after(&self, hidden_at: Instant) -> Instant {
        hidden_at + self.leasing.lease / 3
    }

    fn settle(&mut self, fate: Fate) {
        let now = Instant::now();
        let (numbers, errand) = match fate {
            Fate::Delete(number) => (number..=number, Errand::Delete),
            Fate::Release(number) => {
                self.take_from = now + REST_AFTER_RELEASE;
                (number..=number, Errand::Release)
            }
            Fate::Part => {
                self.parted_at = Some(now);
                (0..=u64::MAX, Errand::Release)
            }
        };
        for (_, held) in self.held.range_mut(numbers).filter(|(_, held)| held.errand == Errand::Renew) {
            (held.errand, held.due) = (errand, now);
        }
    }

    fn start_calls(&mut self, errand: Errand) {
        let began = Instant::now();
        let has_brief_takes = self.takes.len() > usize::from(self.has_waiting_take);
        // Each of them could take again what is given back.
        if errand == Errand::Release && has_brief_takes {
            return;
        }
        self.held.retain(|_, held| held.handle.is_some() || held.errand == Errand::Renew);
        let is_due = |held: &Held<_>| held.errand == errand && !held.in_call && held.due <= began;
        let mut due = self.held.iter_mut().filter(|(_, held)| is_due(held)).filter_map(|(number, held)| {
            let handle = held.handle.clone()?;
            held.in_call = true;
            Some((*number, handle))
        });
        while self.open_calls[errand as usize] < MAX_CALLS {
            let (numbers, handles): (Vec<_>, Vec<_>) = due.by_ref().take(Q::MOST_HANDLES).unzip();
            if numbers.is_empty() {
                return;
            }
            let (queue, lease) = (self.queue.clone(), self.leasing.lease);
            self.open_calls[errand as usize] += 1;
            self.calls.push(Box::pin(async move {
                let handles = match errand {
                    Errand::Renew => queue.hide(&handles, lease).await,
                    Errand::Release => queue.hide(&handles, Duration::ZERO).await,
                    Errand::Delete => queue.delete(&handles).await.map(|()| Vec::new()),
                };
                Answer { errand, numbers, began, handles }
            }));
        }
    }

    fn note(&mut self, Answer { errand, numbers, began, handles }: Answer<Q::Handle>) {
        self.open_calls[errand as usize] -= 1;
        self.last_call_ended = Instant::now();
        let (mut handles, due) = match handles {
            Ok(_) if errand != Errand::Renew => return numbers.iter().for_each(|it| drop(self.held.remove(it))),
            Ok(handles) => (handles.into_iter(), self.renewal_after(began)),
            Err(error) => {
                self.fail(error);
                (Vec::new().into_iter(), Instant::now() + RETRY_AFTER)
            }
        };
        for number in numbers {
            let held = self.held.get_mut(&number).expect("a message stays while it is in a call");
            held.in_call = false;
            if let Some(handle) = handles.next() {
                held.handle = handle;
            }
            if held.errand == errand {
                held.due = due;
            }
        }
    }

    /// Takes no more, but looks after what it holds until the runtime has heard of it and dropped the source.
    fn fail(&mut self, error: Error) {
        if !std::mem::replace(&mut self.has_failed, true) {
            self.outlet.fail(error);
        }
    }
}
