//! Keeps a shop's code writing all through a story.

use std::sync::Arc;
use std::time::Duration;

use lockgate_tests::eventually;
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinHandle;

pub const WRITES_A_STAGE: usize = 100;

const FIRST_NAMES: [&str; 5] = ["Barbara", "Donald", "Katherine", "Niklaus", "Sophie"];
const LAST_NAMES: [&str; 7] = ["Liskov", "Knuth", "Johnson", "Wirth", "Wilson", "de Bruijn", "Erdős"];

/// A first and a last name.
pub fn name(writes: usize) -> (&'static str, &'static str) {
    (FIRST_NAMES[writes / 5 % FIRST_NAMES.len()], LAST_NAMES[writes % LAST_NAMES.len()])
}

/// Code that signs customers up, changes them and deletes them, and keeps its own account of that.
pub trait Shop: Send + 'static {
    fn sign_up(&mut self) -> impl Future<Output = ()> + Send;

    /// `someone` is any number, to pick a customer by.
    fn change_or_delete(&mut self, change: Change, someone: usize) -> impl Future<Output = ()> + Send;

    fn writes(&self) -> usize;
}

#[derive(Clone, Copy)]
pub enum Change {
    /// Of what the story is about.
    Main,
    Other,
    Delete,
}

pub struct Application<S> {
    shop: Arc<Mutex<S>>,
    task: JoinHandle<()>,
}

impl<S: Shop> Application<S> {
    pub fn start(shop: S) -> Application<S> {
        let shop = Arc::new(Mutex::new(shop));
        Application { task: tokio::spawn(keep_writing(shop.clone())), shop }
    }

    /// No write is under way while this is held.
    pub async fn shop(&self) -> MutexGuard<'_, S> {
        self.shop.lock().await
    }

    /// Waits for this many more writes, so that every stage of the migration meets some.
    pub async fn work(&self, writes: usize) {
        let goal = self.shop().await.writes() + writes;
        eventually("the application to write", async || {
            assert!(!self.task.is_finished(), "the application has failed");
            self.shop().await.writes() >= goal
        })
        .await
    }

    /// Its last write signs up the newest customer.
    pub async fn stop(self) -> S {
        let mut shop = self.shop.lock().await;
        self.task.abort();
        assert!(self.task.await.is_err_and(|ending| ending.is_cancelled()), "the application has failed");
        shop.sign_up().await;
        drop(shop);
        Arc::into_inner(self.shop).expect("its task has ended").into_inner()
    }
}

async fn keep_writing(shop: Arc<Mutex<impl Shop>>) {
    let turns = [None, None, Some(Change::Main), Some(Change::Other), Some(Change::Delete)];
    for (turn, change) in turns.into_iter().cycle().enumerate() {
        match change {
            Some(change) => shop.lock().await.change_or_delete(change, turn * 7919).await,
            None => shop.lock().await.sign_up().await,
        }
        tokio::time::sleep(Duration::from_millis(4)).await;
    }
}
