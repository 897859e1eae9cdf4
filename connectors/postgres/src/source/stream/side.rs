//! What the stream yields beside rows: logical messages, the bounds of transactions, and remarks on changes.
//!
//! What must hold: each such record has a position of its own, and leaves those of the rows as they would be without it.

use lockgate_connector::Result;
use lockgate_debezium::envelope::now_us;
use lockgate_schemas::{Bytes, Change, Position};

use super::Stream;
use super::pgoutput::{Begin, Logical, malformed};
use crate::envelope::{Remarks, boundary, count_records};
use crate::source::config::Config;

/// What messages are counted under: no table has this oid.
const MESSAGES: (u32, &str) = (0, "LOGICAL_DECODING_MESSAGE");

impl Stream {
    /// Whether there is anything to say about the changes of this transaction.
    pub(super) fn has_remarks(&self) -> bool {
        self.tally.is_some() || self.origin.is_some()
    }

    fn remarks(&self, orders: [u64; 2]) -> Bytes {
        let (origin, origin_lsn) = self.origin.as_ref().map_or(("", 0), |(name, lsn)| (name.as_str(), *lsn));
        Remarks { orders, origin, origin_lsn }.to_bytes()
    }

    pub(super) fn remark_on(&mut self, config: &Config, oid: u32, change: &mut Change) {
        let mut orders = [0; 2];
        if let Some(tally) = self.tally.as_mut().filter(|_| !config.common.skipped.contains(&change.op))
            && let records @ 1.. = count_records(&config.view, change)
        {
            orders = tally.add(oid, || format!("{}.{}", change.table.namespace, change.table.name), records);
        }
        change.event = self.remarks(orders);
    }

    pub(super) fn open_transaction(&mut self, begin: &Begin, lsn: u64) {
        self.origin = None;
        let Some(tally) = &mut self.tally else { return };
        tally.clear();
        let opening = Position { index: 1, ..self.counted };
        if opening > self.position {
            self.position = opening;
            self.events.push(boundary(within(begin, tally.topic.carrier(opening, self.previous_commit)), lsn, None));
        }
    }

    /// The position has passed it by now.
    pub(super) fn close_transaction(&mut self, begin: &Begin, end: u64) {
        if let Some(tally) = &self.tally {
            let carrier = within(begin, tally.topic.carrier(self.position, self.previous_commit));
            self.events.push(boundary(carrier, end, Some(&tally.counts)));
        }
    }

    pub(super) fn push_message(&mut self, config: &Config, message: Logical, payload: &Bytes) -> Result<()> {
        let Logical { transactional, end, prefix, content } = message;
        let (mut orders, is_wanted) = ([0; 2], config.messages.admits(&prefix));
        let (begin, is_new) = if transactional {
            // A row may start where the message ends.
            let (begin, is_new) = self.count(end.saturating_sub(1))?;
            if let Some(tally) = self.tally.as_mut().filter(|_| is_wanted) {
                orders = tally.add(MESSAGES.0, || MESSAGES.1.to_owned(), 1);
            }
            (begin, is_new)
        } else {
            let is_new = end > self.position.commit;
            (self.origin, self.previous_commit) = (None, self.previous_commit.max(end));
            self.pass(end);
            (Begin { commit: end, timestamp_us: now_us(), transaction: 0 }, is_new)
        };
        if is_new && is_wanted {
            let event = self.remarks(orders);
            let messages = self.messages.as_mut().ok_or_else(malformed)?;
            let carrier =
                Change { event, ..within(&begin, messages.topic.carrier(self.position, self.previous_commit)) };
            self.events.push(messages.record(carrier, end, &prefix, payload.slice(content))?);
        }
        Ok(())
    }
}

fn within(begin: &Begin, carrier: Change) -> Change {
    Change { transaction: begin.transaction.into(), timestamp_us: begin.timestamp_us, ..carrier }
}
