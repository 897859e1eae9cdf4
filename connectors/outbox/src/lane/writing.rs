//! Writes results back while the next events are read and sent. What gathers during one write goes into the next.

use std::collections::VecDeque;

use lockgate_connector::Result;
use tokio::sync::{mpsc, watch};

use super::Lane;
use crate::store::{Refusal, Store, Verdicts};

/// A store may need a statement for each.
const MAX_ROUNDS_IN_A_WRITE: usize = 256;

type Entry<V> = (Vec<V>, Vec<Refusal<V>>);

pub struct Journal<V> {
    entries: mpsc::UnboundedSender<Entry<V>>,
    /// How many entries are in the database.
    written: watch::Receiver<usize>,
    /// The deliveries of each entry after the first `forgotten`.
    unwritten: VecDeque<Vec<V>>,
    forgotten: usize,
}

pub struct Writer<V> {
    entries: mpsc::UnboundedReceiver<Entry<V>>,
    written: watch::Sender<usize>,
}

pub fn journal<V>() -> (Journal<V>, Writer<V>) {
    let ((sender, entries), (written, progress)) = (mpsc::unbounded_channel(), watch::channel(0));
    let journal = Journal { entries: sender, written: progress, unwritten: VecDeque::new(), forgotten: 0 };
    (journal, Writer { entries, written })
}

impl<V: Clone> Journal<V> {
    pub fn add(&mut self, delivered: Vec<V>, refused: Vec<Refusal<V>>) {
        self.unwritten.push_back(delivered.clone());
        // The writer's fault ends the whole lane.
        let _ = self.entries.send((delivered, refused));
    }

    /// Waits until all is written.
    pub async fn flush(&mut self) {
        let all = self.forgotten + self.unwritten.len();
        let _ = self.written.wait_for(|written| *written == all).await;
    }

    /// Waits until at most `most` are [`Self::unwritten`].
    pub async fn wait_for_room(&mut self, most: usize) {
        loop {
            let written = *self.written.borrow_and_update();
            self.unwritten.drain(..written - self.forgotten);
            self.forgotten = written;
            if self.unwritten.iter().map(Vec::len).sum::<usize>() <= most || self.written.changed().await.is_err() {
                return;
            }
        }
    }

    /// The events that were delivered, and that a read might still find owed.
    pub fn unwritten(&self) -> impl Iterator<Item = &V> {
        self.unwritten.iter().flatten()
    }
}

impl<V> Writer<V> {
    /// Ends once the journal is dropped and written.
    pub async fn run(mut self, lane: &Lane<impl Store<Value = V>>) -> Result<()> {
        let mut entries = Vec::new();
        while let count @ 1.. = self.entries.recv_many(&mut entries, MAX_ROUNDS_IN_A_WRITE).await {
            let mut verdicts = Verdicts { delivered: Vec::new(), refused: Vec::new() };
            for (delivered, refused) in entries.drain(..) {
                verdicts.delivered.extend((!delivered.is_empty()).then_some(delivered));
                verdicts.refused.extend(refused);
            }
            lane.store.record(&lane.to, &lane.tenancy.fence(&lane.store).await?, verdicts).await?;
            self.written.send_modify(|written| *written += count);
        }
        Ok(())
    }
}
