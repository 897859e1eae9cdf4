//! A connector's dead letters: listed, sent again, or dismissed.

mod letter;
mod marks;
mod sending;

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use lockgate_log::Search;
use serde::Serialize;

pub use letter::LetterId;
use letter::{Context, DeadLetter, Way};
use marks::{Fate, Marks};
pub use sending::{Choice, Receipts};

use super::records::Contents;
use super::{Refusal, Worker};
use crate::config::Configured;

const PAGE_BYTES: usize = 1 << 20;
/// Of the letters that one request holds, though it always takes one.
const MAX_HELD_BYTES: usize = 16 << 20;
const MAX_COUNTED: usize = 1000;
const COUNTS_AT_ONCE: usize = 8;

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = DeadLetters)]
pub struct Listing {
    topic: String,
    /// Oldest first.
    letters: Vec<ShownLetter>,
    /// The `from` of the next page.
    next: Option<LetterId>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = DeadLetter)]
struct ShownLetter {
    id: LetterId,
    state: Fate,
    timestamp_ms: i64,
    #[serde(flatten)]
    context: Context,
    #[serde(flatten)]
    contents: Contents,
    /// How it would be sent again.
    #[serde(skip_serializing_if = "Option::is_none")]
    way: Option<&'static str>,
    /// Why it cannot be.
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = DeadLetterCount)]
pub struct Count {
    connector: String,
    topic: String,
    /// Letters that were neither sent again nor dismissed.
    open: usize,
    /// There are more than were counted.
    more: bool,
}

/// One connector's letters as they were at one moment. Their topic may hold other connectors' too.
struct Mailbox<'a> {
    connector: Arc<Configured>,
    search: Search<'a>,
    marks: Marks,
}

impl Mailbox<'_> {
    /// Hands over the letters from `from` on, for as long as `wants_more`. Gives the place to go on from, if it stopped.
    async fn each(
        &self,
        from: LetterId,
        open_only: bool,
        mut wants_more: impl FnMut(DeadLetter) -> bool + Send,
    ) -> Result<Option<LetterId>, Refusal> {
        let mut is_done = false;
        for (partition, end) in self.search.ends().into_iter().enumerate().skip(from.partition) {
            let mut next = if partition == from.partition { from.offset } else { 0 };
            let mut since = next;
            loop {
                if open_only && !self.marks.fate(partition, next).is_open() {
                    next = self.marks.next_open(partition, next);
                    since = next;
                }
                if next >= end {
                    break;
                }
                let page;
                (page, next) = self.search.page(partition, next..end, PAGE_BYTES).await?;
                for mut record in page {
                    let (context, offset) = (Context::take_from(&mut record), record.offset);
                    if context.connector.as_ref().is_some_and(|name| *name != self.connector.name) {
                        continue;
                    }
                    let (stretch, fate) = (since..offset + 1, self.marks.fate(partition, offset));
                    since = stretch.end;
                    if open_only && !fate.is_open() {
                        continue;
                    }
                    if is_done {
                        return Ok(Some(LetterId { partition, offset: stretch.start }));
                    }
                    let id = LetterId { partition, offset };
                    is_done = !wants_more(DeadLetter { id, stretch, fate, record, context });
                }
            }
        }
        Ok(None)
    }

    async fn take(
        &self,
        from: LetterId,
        open_only: bool,
        limit: usize,
        is_wanted: impl Fn(&DeadLetter) -> bool + Sync,
    ) -> Result<(Vec<DeadLetter>, Option<LetterId>), Refusal> {
        let (mut letters, mut bytes) = (Vec::new(), 0);
        let keep = |letter: DeadLetter| {
            if is_wanted(&letter) {
                bytes += letter.record.footprint();
                letters.push(letter);
            }
            letters.len() < limit && bytes < MAX_HELD_BYTES
        };
        let next = self.each(from, open_only, keep).await?;
        Ok((letters, next))
    }
}

impl Worker {
    /// `None` until the first letter has made the topic.
    async fn mailbox(&self, connector: &Arc<Configured>) -> Result<Option<Mailbox<'_>>, Refusal> {
        let search = match self.search(&connector.dead_letters.topic).await {
            Err(Refusal::NotFound(_)) => return Ok(None),
            other => other?,
        };
        let marks = Marks::load(&*self.services.log, connector).await?;
        Ok(Some(Mailbox { connector: connector.clone(), search, marks }))
    }

    pub async fn dead_letters(
        &self,
        name: &str,
        from: LetterId,
        open_only: bool,
        limit: usize,
    ) -> Result<Listing, Refusal> {
        let (connector, catalog) = (self.configured(name)?, self.catalog());
        let (found, next) = match self.mailbox(&connector).await? {
            Some(mailbox) => mailbox.take(from, open_only, limit, |_| true).await?,
            None => (Vec::new(), None),
        };
        let (mut letters, mut printers) = (Vec::new(), std::collections::BTreeMap::new());
        for letter in found {
            let origin = letter.context.topic.clone().unwrap_or_default();
            if !printers.contains_key(&origin) {
                printers.insert(origin.clone(), self.printers(&origin).await);
            }
            let contents = Contents::of(&letter.record, printers.get_mut(&origin).expect("just made")).await?;
            let (way, obstacle) = match letter.way(&connector, &catalog) {
                Ok(Way::Deliver(_)) => (Some("deliver"), None),
                Ok(Way::Backfill(_)) => (Some("backfill"), None),
                Err(obstacle) => (None, Some(obstacle)),
            };
            let DeadLetter { id, fate: state, record, context, .. } = letter;
            letters.push(ShownLetter {
                id,
                state,
                timestamp_ms: record.timestamp_ms,
                context,
                contents,
                way,
                obstacle,
            });
        }
        Ok(Listing { topic: connector.dead_letters.topic.to_string(), letters, next })
    }

    /// For each connector whose dead-letter topic exists.
    pub async fn dead_letter_counts(&self) -> Result<Vec<Count>, Refusal> {
        let (topics, catalog) = (self.services.log.topics().await?, self.catalog());
        let owners = catalog.configured().filter(|connector| topics.contains_key(&*connector.dead_letters.topic));
        let counts: Vec<_> = owners.map(|connector| self.count_letters(connector.clone())).collect();
        stream::iter(counts).buffered(COUNTS_AT_ONCE).try_collect().await
    }

    async fn count_letters(&self, connector: Arc<Configured>) -> Result<Count, Refusal> {
        let mut open = 0;
        let count = |_| {
            open += 1;
            open < MAX_COUNTED
        };
        let more = match self.mailbox(&connector).await? {
            Some(mailbox) => mailbox.each(LetterId::default(), true, count).await?.is_some(),
            None => false,
        };
        Ok(Count { connector: connector.name.clone(), topic: connector.dead_letters.topic.to_string(), open, more })
    }
}
