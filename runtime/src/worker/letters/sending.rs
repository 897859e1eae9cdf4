//! Sends dead letters again, or dismisses them.
//!
//! What must hold: a sink's letter goes to that sink alone, and never over a newer record or a second time unless
//! that is forced. It is marked as unsure before it is written, so a crash cannot make it look unsent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{DeadLetter, Fate, LetterId, Mailbox, Way};
use crate::config::scrub;
use crate::task::{Action, Candidate, Order, ResendPlan, Resender, Subject, version_id};
use crate::worker::{Control, Refusal, TargetState};

const MAX_LETTERS: usize = 1000;
/// For all the writes of one request. The sink's tasks are stopped meanwhile.
const WRITING_TIME: Duration = Duration::from_secs(20);

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = DeadLetterChoice)]
pub struct Choice {
    #[serde(default)]
    letters: BTreeSet<LetterId>,
    /// In place of `letters`: the open ones, as many as one request takes.
    #[serde(default)]
    all: bool,
    #[serde(default)]
    from: LetterId,
    /// Also those that would be held.
    #[serde(default)]
    force: bool,
}

#[derive(Default, Serialize, utoipa::ToSchema)]
pub struct Receipts {
    letters: BTreeMap<LetterId, Receipt>,
    notes: Vec<String>,
    /// The `from` with which the same request goes on, if it has not reached all.
    next: Option<LetterId>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(tag = "outcome", content = "reason", rename_all = "lowercase")]
enum Receipt {
    Sent,
    Dismissed,
    /// It could do harm, so it takes `force`.
    Held(String),
    /// It was not written, and stays as it was.
    Failed(String),
    Unsure(String),
}

impl Mailbox<'_> {
    async fn choose(&self, choice: &Choice) -> Result<(Vec<DeadLetter>, Option<LetterId>), Refusal> {
        let Choice { letters: ids, all, from, .. } = choice;
        if *all != ids.is_empty() || ids.len() > MAX_LETTERS {
            return Err(Refusal::Invalid(format!("Give either \"all\": true, or up to {MAX_LETTERS} \"letters\"")));
        }
        self.marks.check_room()?;
        let ids: BTreeSet<LetterId> = ids.range(from..).copied().collect();
        let Some(first) = ids.first().filter(|_| !all) else {
            return if *all { self.take(*from, true, MAX_LETTERS, |_| true).await } else { Ok((Vec::new(), None)) };
        };
        let start = LetterId { offset: first.offset.min(self.marks.next_open(first.partition, 0)), ..*first };
        let (letters, next) = self.take(start, false, ids.len(), |letter| ids.contains(&letter.id)).await?;
        let is_missing = |id: &&LetterId| letters.iter().all(|letter| letter.id != **id);
        match (ids.iter().find(is_missing), next) {
            (None, _) => Ok((letters, None)),
            (Some(id), Some(next)) if *id >= next => Ok((letters, Some(next))),
            (Some(id), _) => Err(Refusal::NotFound(format!("{} has no dead letter {id}", self.connector.name))),
        }
    }

    /// A source's open letters of one version or raw topic are all sent in the same way, or cannot be.
    async fn one_of_each_kind(&self, from: LetterId) -> Result<Vec<DeadLetter>, Refusal> {
        let mut kinds = BTreeMap::new();
        let keep = |letter: DeadLetter| {
            kinds.entry((letter.context.contract.clone(), letter.context.topic.clone())).or_insert(letter);
            true
        };
        self.each(from, true, keep).await?;
        Ok(kinds.into_values().collect())
    }

    fn mark(&mut self, letter: &DeadLetter, fate: Fate) {
        self.marks.set(letter.id.partition, letter.stretch.clone(), fate);
    }

    /// Why some of the letters may have been delivered before. A crash can leave two letters for one record.
    async fn repeats(&self, letters: &[(DeadLetter, Candidate)]) -> Result<BTreeMap<LetterId, String>, Refusal> {
        let origin_of = |letter: &DeadLetter| {
            letter.context.origin().map(|(topic, partition, offset)| (topic.to_owned(), partition, offset))
        };
        let (mut repeats, mut by_origin) = (BTreeMap::new(), BTreeMap::<_, Vec<LetterId>>::new());
        for (letter, _) in letters {
            by_origin.entry(origin_of(letter)).or_default().push(letter.id);
        }
        let look = |letter: DeadLetter| {
            let reason = match letter.fate {
                Fate::Sent => format!("its record was sent again before, as letter {}", letter.id),
                Fate::Unsure => "an earlier attempt broke off, so its record may be in the target already".to_owned(),
                Fate::Waiting | Fate::Dismissed => return true,
            };
            let ids = by_origin.get(&origin_of(&letter)).into_iter().flatten();
            repeats.extend(ids.map(|id| (*id, reason.clone())));
            true
        };
        self.each(LetterId::default(), false, look).await?;
        Ok(repeats)
    }
}

/// Topic by topic. Within a partition the offsets decide, and between partitions the timestamps.
fn oldest_first<T>(mut letters: Vec<(T, Candidate)>) -> impl Iterator<Item = (T, Candidate)> {
    letters.sort_by_key(|(_, Candidate { record, .. })| (record.topic.clone(), record.partition, record.offset));
    let (mut clocks, mut timed) = (BTreeMap::new(), Vec::new());
    for letter in letters {
        let record = &letter.1.record;
        let clock = clocks.entry((record.topic.clone(), record.partition)).or_insert(i64::MIN);
        *clock = record.timestamp_ms.max(*clock);
        timed.push(((record.topic.clone(), *clock), letter));
    }
    timed.sort_by(|(a, _), (b, _)| a.cmp(b));
    timed.into_iter().map(|(_, letter)| letter)
}

impl<'a> Control<'a> {
    async fn mailbox(&mut self, name: &str) -> Result<Mailbox<'a>, Refusal> {
        self.settle().await?;
        let mailbox = self.worker.mailbox(&self.worker.configured(name)?).await?;
        mailbox.ok_or_else(|| Refusal::NotFound(format!("{name} has no dead letters")))
    }

    pub async fn dismiss_letters(&mut self, name: &str, choice: &Choice) -> Result<Receipts, Refusal> {
        let mut mailbox = self.mailbox(name).await?;
        let (letters, next) = mailbox.choose(choice).await?;
        let mut receipts = Receipts { next, ..Receipts::default() };
        for letter in letters.iter().filter(|letter| letter.fate != Fate::Sent) {
            mailbox.mark(letter, Fate::Dismissed);
            receipts.letters.insert(letter.id, Receipt::Dismissed);
        }
        mailbox.marks.save(&*self.worker.services.log).await.map(|()| receipts)
    }

    pub async fn replay_letters(&mut self, name: &str, choice: &Choice) -> Result<Receipts, Refusal> {
        let (mut mailbox, catalog) = (self.mailbox(name).await?, self.worker.catalog());
        if catalog.connector(name)?.stored.state != TargetState::Running {
            return Err(Refusal::Conflict(format!("{name} is not running; resume it first")));
        }
        let (mut letters, mut next) = mailbox.choose(choice).await?;
        // A backfill makes new letters, which a further request would send again, without end.
        if let Some(rest) = next.take_if(|_| choice.all && mailbox.connector.source().is_some()) {
            letters.extend(mailbox.one_of_each_kind(rest).await?);
        }
        let mut receipts = Receipts { next, ..Receipts::default() };
        let (mut deliveries, mut backfills) = (Vec::new(), BTreeMap::<_, Vec<LetterId>>::new());
        for letter in letters {
            match letter.way(&mailbox.connector, &catalog) {
                Err(obstacle) => _ = receipts.letters.insert(letter.id, Receipt::Failed(obstacle)),
                Ok(Way::Backfill(version)) => backfills.entry(version).or_default().push(letter.id),
                Ok(Way::Deliver(candidate)) => deliveries.push((letter, candidate)),
            }
        }
        for (version, ids) in backfills {
            receipts.notes.push(self.backfill_for(&mut mailbox, version).await?);
            receipts.letters.extend(ids.into_iter().map(|id| (id, Receipt::Sent)));
        }
        if !choice.force && !deliveries.is_empty() {
            let repeats = mailbox.repeats(&deliveries).await?;
            deliveries.retain(|(letter, _)| !repeats.contains_key(&letter.id));
            receipts.letters.extend(repeats.into_iter().map(|(id, reason)| (id, Receipt::Held(reason))));
        }
        if !deliveries.is_empty() {
            self.stop_task(name).await?;
            let delivered = self.deliver(&mut mailbox, deliveries, choice.force, &mut receipts).await;
            self.restart(name).await?;
            delivered?;
        }
        Ok(receipts)
    }

    /// The letter names no row of the table, so all are read again. That settles every letter of the version so far.
    async fn backfill_for(&mut self, mailbox: &mut Mailbox<'_>, version: (String, u32)) -> Result<String, Refusal> {
        let (source, contract) = (mailbox.connector.clone(), self.worker.catalog().contracts[&version].clone());
        let (name, id) = (&source.name, version_id(&contract));
        // A backfill would also let a source that has lost its position go on, which is not for a letter to decide.
        if let Some(cause) = self.worker.failure_of(name).await {
            return Err(Refusal::Conflict(format!("{name} has stopped; mend that first: {cause}")));
        }
        let mut settled: Vec<(usize, std::ops::Range<i64>)> = Vec::new();
        let note = |letter: DeadLetter| {
            match settled.last_mut() {
                _ if letter.context.contract.as_ref() != Some(&id) => {}
                Some((partition, last)) if (*partition, last.end) == (letter.id.partition, letter.stretch.start) => {
                    last.end = letter.stretch.end;
                }
                _ => settled.push((letter.id.partition, letter.stretch)),
            }
            true
        };
        mailbox.each(LetterId::default(), true, note).await?;
        settled.into_iter().for_each(|(partition, stretch)| mailbox.marks.set(partition, stretch, Fate::Sent));
        mailbox.marks.check_room()?;
        self.order(&source, &Order { subject: Subject::Version(contract), action: Action::Restart, rate: None })
            .await?;
        mailbox.marks.save(&*self.worker.services.log).await?;
        Ok(format!("{id} is being backfilled, for all its letters; a row that still does not fit gets a new one"))
    }

    async fn deliver(
        &mut self,
        mailbox: &mut Mailbox<'_>,
        letters: Vec<(DeadLetter, Candidate)>,
        force: bool,
        receipts: &mut Receipts,
    ) -> Result<(), Refusal> {
        let (services, sink) = (&self.worker.services, mailbox.connector.clone());
        let (letters, candidates): (Vec<_>, Vec<_>) = oldest_first(letters).unzip();
        self.confirm().await?;
        let resender = Resender::open(services, &sink, self.worker.catalog().contracts_of(&sink)).await?;
        let mut ready = Vec::new();
        for (letter, plan) in letters.iter().zip(resender.plan(candidates, force).await?) {
            match plan {
                ResendPlan::Write(record) => ready.push((letter, record)),
                ResendPlan::Hold(reason) => _ = receipts.letters.insert(letter.id, Receipt::Held(scrub(&reason))),
                ResendPlan::Unfit(cause) => _ = receipts.letters.insert(letter.id, Receipt::Failed(scrub(&cause))),
            }
        }
        ready.iter().for_each(|(letter, _)| mailbox.mark(letter, Fate::Unsure));
        mailbox.marks.save(&*services.log).await?;
        let (deadline, mut broke_off, mut last_sent) = (Instant::now() + WRITING_TIME, false, None);
        for (letter, record) in ready {
            let (fate, receipt) = if last_sent == Some(letter.context.origin()) {
                (Fate::Sent, Receipt::Sent)
            } else if broke_off || Instant::now() > deadline || self.confirm().await.is_err() {
                broke_off = true;
                (letter.fate, Receipt::Failed("it was not reached this time; send it again".to_owned()))
            } else {
                match resender.write(record).await {
                    Ok(None) => (Fate::Sent, Receipt::Sent),
                    Ok(Some(refusal)) => (letter.fate, Receipt::Failed(scrub(&refusal))),
                    Err(fault) => (Fate::Unsure, Receipt::Unsure(scrub(&fault.to_string()))),
                }
            };
            broke_off |= matches!(receipt, Receipt::Unsure(_));
            last_sent = matches!(receipt, Receipt::Sent).then(|| letter.context.origin());
            mailbox.mark(letter, fate);
            receipts.letters.insert(letter.id, receipt);
        }
        mailbox.marks.save(&*services.log).await
    }
}

#[cfg(test)]
mod tests {
    use lockgate_log::Record;

    use super::*;

    #[test]
    fn letters_keep_their_partitions_order_and_follow_the_clock_between_partitions() {
        let letter = |(partition, offset, timestamp_ms)| {
            let (topic, headers) = ("items".into(), Vec::new());
            let record = Record { topic, partition, offset, timestamp_ms, key: None, value: None, headers };
            (timestamp_ms, Candidate { record, lacks_value: false })
        };
        let letters = [(0, 8, 5), (0, 7, 30), (1, 2, 40), (1, 1, 20)].map(letter);
        assert_eq!(Vec::from_iter(oldest_first(letters.into()).map(|(time, _)| time)), [20, 30, 5, 40]);
    }
}
