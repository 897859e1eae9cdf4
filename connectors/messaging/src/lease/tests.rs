use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use lockgate_connector::{Event, Outcome};
use tokio::time::sleep;

use super::*;

const LEASING: Leasing = Leasing { lease: Duration::from_secs(60), prefetch: 100, polls: 4, when_consumers: false };

const LONG_POLL: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Stored {
    hidden_until: Option<Instant>,
    /// Changes with each take and each renewal.
    receipt: u32,
    takes: u32,
}

impl Stored {
    fn is_visible(&self) -> bool {
        self.hidden_until.is_none_or(|until| until <= Instant::now())
    }

    fn hide(&mut self, lease: Duration) -> u32 {
        self.hidden_until = Some(Instant::now() + lease);
        self.receipt += 1;
        self.receipt
    }
}

#[derive(Clone)]
struct Queue(Arc<Mutex<BTreeMap<u8, Stored>>>);

impl Queue {
    fn of(count: u8) -> Self {
        Self(Arc::new(Mutex::new((0..count).map(|id| (id, Stored::default())).collect())))
    }

    fn ids(&self, test: impl Fn(&Stored) -> bool) -> Vec<u8> {
        self.0.lock().unwrap().iter().filter(|(_, stored)| test(stored)).map(|(id, _)| *id).collect()
    }

    async fn until(&self, test: impl Fn(&Stored) -> bool, count: usize) {
        let wait = async {
            while self.ids(&test).len() != count {
                sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), wait).await.expect("the queue gets there");
    }
}

#[async_trait]
impl LeasedQueue for Queue {
    type Handle = (u8, u32);

    const MOST_TAKEN: usize = 4;
    const MOST_HANDLES: usize = 3;
    const LONGEST_PAUSE: Duration = Duration::from_millis(20);

    fn topic(&self) -> &str {
        "t"
    }

    async fn take(&self, count: usize, lease: Duration, may_wait: bool) -> Result<Vec<Taken<(u8, u32)>>> {
        let began = Instant::now();
        while may_wait && self.ids(Stored::is_visible).is_empty() && began.elapsed() < LONG_POLL {
            sleep(Duration::from_millis(5)).await;
        }
        let mut all = self.0.lock().unwrap();
        let taken = all.iter_mut().filter(|(_, stored)| stored.is_visible()).take(count).map(|(id, stored)| {
            stored.takes += 1;
            let message = Message { topic: "t".into(), key: None, value: Some(vec![*id; 10].into()), headers: vec![] };
            Taken { handle: (*id, stored.hide(lease)), message, unreadable: (*id == 30).then(|| "bad".to_owned()) }
        });
        Ok(taken.collect())
    }

    /// Answers late, so that receipts come while a renewal is under way.
    async fn hide(&self, handles: &[(u8, u32)], lease: Duration) -> Result<Vec<Option<(u8, u32)>>> {
        let renew = |(id, receipt): &(u8, u32)| {
            Some((*id, self.0.lock().unwrap().get_mut(id).filter(|stored| stored.receipt == *receipt)?.hide(lease)))
        };
        let renewed = handles.iter().map(renew).collect();
        sleep(Duration::from_millis(100)).await;
        Ok(renewed)
    }

    async fn delete(&self, handles: &[(u8, u32)]) -> Result<()> {
        self.0.lock().unwrap().retain(|id, stored| !handles.contains(&(*id, stored.receipt)));
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn renews_without_being_polled_and_deletes_by_the_latest_handle() {
    let queue = Queue::of(8);
    let mut source = Leasing { lease: Duration::from_secs(2), ..LEASING }.start(vec![queue.clone()], 1000, None);
    queue.until(|stored| stored.receipt >= 5, 8).await;
    assert_eq!(queue.ids(|stored| stored.takes == 1).len(), 8);
    source.poll().await.unwrap().unwrap().receipt.unwrap()(&[]);
    drop(source);
    queue.until(|_| true, 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn deletes_what_is_delivered_or_dead_and_gives_back_the_rest() {
    let queue = Queue::of(8);
    let mut source =
        Leasing { prefetch: 4, lease: Duration::from_secs(3), ..LEASING }.start(vec![queue.clone()], 1000, None);
    queue.until(|stored| stored.receipt == 2, 4).await;
    let receipt = source.poll().await.unwrap().unwrap().receipt.unwrap();
    assert_eq!(queue.ids(Stored::is_visible), [4, 5, 6, 7]);
    receipt(&[(1, Outcome::Refused(String::new())), (2, Outcome::Retry)]);
    drop(source);
    queue.until(|stored| !stored.is_visible(), 0).await;
    assert_eq!(queue.ids(|_| true), [2, 4, 5, 6, 7]);
}

#[tokio::test(flavor = "multi_thread")]
async fn parting_costs_a_message_at_most_one_more_take() {
    let queue = Queue::of(20);
    let mut source = LEASING.start(vec![queue.clone()], 1000, None);
    queue.until(|stored| stored.takes == 1, 20).await;
    let batch = source.poll().await.unwrap().unwrap();
    let unsent: Vec<_> = (0..batch.events.len()).map(|index| (index, Outcome::Retry)).collect();
    batch.receipt.unwrap()(&unsent);
    sleep(Duration::from_millis(200)).await;
    drop(source);
    queue.until(Stored::is_visible, 20).await;
    assert!(queue.ids(|stored| stored.takes > 2).is_empty());
    assert!(queue.ids(|stored| stored.takes == 2).len() <= Queue::MOST_TAKEN);
}

#[tokio::test(flavor = "multi_thread")]
async fn stops_taking_at_the_buffer_and_puts_the_unreadable_first() {
    let queue = Queue::of(40);
    let mut source = Leasing { polls: 1, ..LEASING }.start(vec![queue.clone()], 70, None);
    queue.until(|stored| stored.takes > 0, 8).await;
    sleep(Duration::from_millis(250)).await;
    assert_eq!(queue.ids(|stored| stored.takes > 0).len(), 8);
    let mut places = Vec::new();
    while places.len() < 40 {
        let events = source.poll().await.unwrap().unwrap().events;
        places.extend(events.iter().enumerate().map(|(at, it)| matches!(it, Event::Unreadable(..)).then_some(at)));
    }
    assert_eq!(places[30], Some(0));
}
