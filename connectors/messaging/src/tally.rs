//! For a sink whose records go out in many requests, each of which may fail alone.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lockgate_connector::{Error, Kind, OptionSpec, Outcome, Result};

/// For a refusal that every record would meet, as when their one queue is missing: that is no record's fault.
pub fn fatal(error: Error) -> Error {
    if let Error::Record(cause) = error { Error::Fatal(cause) } else { error }
}

/// What has become of each record of a batch. One that is never noted is offered again.
pub struct Tally {
    undelivered: Vec<Option<Outcome>>,
    has_settled_any: bool,
    has_refused: bool,
    expired: usize,
    fault: Option<Error>,
}

impl Tally {
    pub const MAX_REQUESTS: OptionSpec =
        OptionSpec::new("max.requests", Kind::Int { min: 1, max: 256 }, "The most requests that a task has under way.")
            .default("16");

    pub fn new(records: usize) -> Self {
        Self {
            undelivered: vec![Some(Outcome::Retry); records],
            has_settled_any: false,
            has_refused: false,
            expired: 0,
            fault: None,
        }
    }

    /// [`Error::Record`] refuses the record.
    pub fn note(&mut self, index: usize, result: Result<()>) {
        self.undelivered[index] = match result {
            Ok(()) => None,
            Err(Error::Record(cause)) => Some(Outcome::Refused(cause)),
            Err(fault) => return self.fault = Some(fault),
        };
        self.has_settled_any = true;
        self.has_refused |= self.undelivered[index].is_some();
    }

    /// An expired message is not revived: it counts as delivered, unsent.
    pub fn note_expired(&mut self, index: usize) {
        self.note(index, Ok(()));
        self.expired += 1;
    }

    /// Whether all that was tried has been delivered.
    pub fn is_clean(&self) -> bool {
        self.fault.is_none() && !self.has_refused
    }

    /// Starts the requests in order, `width` at a time, while all is clean. Each yields its records' results.
    pub async fn run<R>(&mut self, requests: impl IntoIterator<Item = R>, width: usize)
    where
        R: Future<Output: IntoIterator<Item = (usize, Result<()>)>>,
    {
        let (mut requests, mut open) = (requests.into_iter(), FuturesUnordered::new());
        loop {
            if self.is_clean() {
                let room = width - open.len();
                open.extend(requests.by_ref().take(room));
            }
            let Some(results) = open.next().await else { return };
            results.into_iter().for_each(|(index, result)| self.note(index, result));
        }
    }

    /// For a [`lockgate_connector::Completion`]. An error would have the whole batch sent again, so a fault is one
    /// only if nothing got through. If it lasts, the next offer meets it.
    ///
    /// `stop` is the record that no request could be made of. It counts once all before it have arrived.
    pub fn finish(mut self, stop: Option<(usize, Error)>) -> Result<Vec<(usize, Outcome)>> {
        if let Some((index, error)) = stop.filter(|_| self.is_clean()) {
            self.note(index, Err(error));
        }
        if self.expired > 0 {
            tracing::info!("left out {} messages that had expired", self.expired);
        }
        match self.fault {
            Some(fault) if !self.has_settled_any => Err(fault),
            _ => Ok(self.undelivered.into_iter().enumerate().filter_map(|(at, it)| Some((at, it?))).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn outcome(results: &[Result<()>]) -> Result<Vec<(usize, Outcome)>> {
        let mut tally = Tally::new(results.len());
        tally.run(results.iter().cloned().enumerate().map(|result| async { [result] }), 1).await;
        tally.finish(None)
    }

    #[tokio::test]
    async fn stops_at_the_first_fault_and_repeats_nothing() {
        let (outage, bad) = (Error::Transient("down".into()), Error::Record("bad".into()));
        assert_eq!(outcome(&[Err(outage.clone()), Ok(())]).await, Err(outage.clone()));
        assert_eq!(outcome(&[Ok(()), Err(outage), Ok(())]).await, Ok(vec![(1, Outcome::Retry), (2, Outcome::Retry)]));
        assert_eq!(
            outcome(&[Err(bad), Ok(())]).await,
            Ok(vec![(0, Outcome::Refused("bad".into())), (1, Outcome::Retry)])
        );
    }
}
