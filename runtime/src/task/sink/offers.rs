//! What a sink is offered of a batch, until it has delivered or refused each record.
//!
//! After a refusal the rest is offered in slices that start at one record and double, so that a run of bad records
//! does not cost a whole batch each. What is pending stays in the order that the sink asked for, which keeps each
//! partition's order.

use std::collections::VecDeque;
use std::sync::Arc;

use lockgate_connector::{Error, Outcome, Result, SinkRecord};

pub struct Offers {
    records: Arc<[SinkRecord]>,
    pending: VecDeque<usize>,
    slice_length: usize,
}

/// What became of one slice.
pub struct Taken {
    pub delivered: usize,
    /// By index into the whole batch.
    pub refused: Vec<(usize, String)>,
}

impl Offers {
    pub fn new(records: Arc<[SinkRecord]>) -> Self {
        Self { pending: (0..records.len()).collect(), slice_length: records.len(), records }
    }

    pub fn pending(&self) -> &VecDeque<usize> {
        &self.pending
    }

    pub fn is_last_slice(&self) -> bool {
        self.slice_length >= self.pending.len()
    }

    /// The same until [`Self::take`] succeeds.
    pub fn slice(&self) -> Arc<[SinkRecord]> {
        let slice = self.pending.iter().copied().take(self.slice_length);
        match slice.clone().eq(0..self.records.len()) {
            true => self.records.clone(),
            false => slice.map(|index| self.records[index].clone()).collect(),
        }
    }

    /// Takes in what the sink says of the slice. It is an outage if it wants all of it again.
    pub fn take(&mut self, undelivered: Vec<(usize, Outcome)>) -> Result<Taken> {
        let length = self.slice_length.min(self.pending.len());
        let mut taken = Taken { delivered: length - undelivered.len(), refused: Vec::new() };
        let mut again = Vec::new();
        for (index, outcome) in undelivered {
            match outcome {
                Outcome::Refused(cause) => taken.refused.push((self.pending[index], cause)),
                Outcome::Retry => again.push(self.pending[index]),
            }
        }
        if !again.is_empty() && again.len() == length {
            return Err(Error::Transient("the target takes no records for now".to_owned()));
        }
        self.pending.drain(..length);
        again.into_iter().rev().for_each(|index| self.pending.push_front(index));
        self.slice_length = if taken.delivered == length { self.slice_length * 2 } else { 1 };
        Ok(taken)
    }
}
