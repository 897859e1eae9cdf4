//! Commits a batch, or as much of its start as the target takes.
//!
//! What must hold: each transaction covers a start of what is left of each partition, and stores
//! the offsets just past it. A record is refused only after all before it are committed and it has
//! failed alone, against the table as it is now.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use lockgate_connector::{Error, Outcome, Result, SinkBatch, SinkOffsets, SinkRecord};
use tokio_postgres::Statement;

use super::cells::{Cells, TextArray};
use super::claims::Claims;
use super::flat_topics::FlatTopics;
use super::fold::{self, Order, Step};
use super::offsets::OffsetStore;
use super::options::{InsertMode, KeyMode, SinkOptions};
use super::refusal::{Cause, Refusal};
use super::route::{Action, Router};
use super::sql::Verb;
use super::table::{Catalog, ChangeWatch};
use super::{copy, key_change, order};
use crate::connection::{Session, classify};

const BEGIN: &str = "BEGIN; SET CONSTRAINTS ALL DEFERRED";
/// How many statements are sent ahead of their answers.
const PIPELINE_DEPTH: usize = 64;
/// How often tables may change under one batch before it counts as an outage.
const MAX_RELOADS: usize = 20;
/// How often a record is tried again, after a pause, while other tasks may yet write what it depends on.
const TRIES_FOR_OTHER_TASKS: usize = 10;
const PAUSE_FOR_OTHER_TASKS: Duration = Duration::from_millis(500);

type Request<'a> = BoxFuture<'a, Result<(), Failure>>;

enum Failure {
    /// Nothing to do with the records.
    Stop(Error),
    /// A table is no longer as it was loaded.
    Stale,
    /// A `COPY` has failed, and the next attempt does without it.
    NotCopied,
    /// With the action's position among those tried, if it is known.
    Refused(Option<usize>, Cause),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Stop(error)
    }
}

impl Failure {
    fn of_server(position: Option<usize>, error: tokio_postgres::Error) -> Self {
        match (error.as_db_error().cloned(), classify(error)) {
            (Some(said), Error::Fatal(_)) => Self::Refused(position, Cause::Server(Box::new(said))),
            (_, other) => Self::Stop(other),
        }
    }
}

pub struct Writer {
    session: Session,
    options: Arc<SinkOptions>,
    store: OffsetStore,
    router: Router,
    watch: ChangeWatch,
    /// Other tasks have had their time to write what the records before these offsets depend on.
    waited_for: SinkOffsets,
}

impl Writer {
    pub async fn new(
        session: Session,
        options: Arc<SinkOptions>,
        store: OffsetStore,
        flat_topics: FlatTopics,
    ) -> Result<Self> {
        let claims = Claims::new(&session, store.tenure.clone()).await?;
        let router = Router::new(options.clone(), Catalog::new(&session).await?, claims, flat_topics);
        let watch = ChangeWatch::new(&session).await?;
        Ok(Self { session, options, store, router, watch, waited_for: SinkOffsets::new() })
    }

    pub fn take_memo(&mut self) -> Option<serde_json::Value> {
        self.router.flat_topics.take_memo()
    }

    pub async fn write(&mut self, batch: &SinkBatch) -> Result<Vec<(usize, Outcome)>> {
        let records = &*batch.records;
        let mut pending: Vec<usize> = (0..records.len()).collect();
        // Most batches pass as they were read, so a topic's partitions are merged only once one has not.
        let is_split = records.len() > 1 && records.iter().any(|record| record.topic.partitions > 1);
        let mut by_position = false;
        let (mut reloads, mut tries) = (0, 0);
        while reloads < MAX_RELOADS {
            let (mut actions, unroutable) = self.router.route(&self.session, records, &pending, by_position).await;
            if let Some((_, outage @ Error::Transient(_))) = unroutable {
                return Err(outage);
            }
            if self.options.insert_mode == InsertMode::Upsert && self.options.key_mode == KeyMode::RecordKey {
                key_change::find_moves(&mut actions, records);
            }
            let actions = order::arrange(actions, records, by_position);
            let writable = actions.iter().take_while(|action| action.refusal.is_none()).count();
            let is_whole = writable == pending.len();
            if is_split && !by_position {
                if is_whole {
                    match self.commit(&actions, records, &batch.offsets, self.first_order()).await {
                        Ok(()) => return Ok(Vec::new()),
                        Err(Failure::Stop(error)) => return Err(error),
                        Err(_) => {}
                    }
                }
                by_position = true;
                continue;
            }
            let end = is_whole.then_some(&batch.offsets);
            let (committed, failure) = self.commit_start(&actions[..writable], records, end).await;
            if failure.is_none() && is_whole {
                return Ok(Vec::new());
            }
            // The rest comes back in slices, so it has to keep the order that it was arranged in.
            let left = &actions[committed..];
            pending.splice(..actions.len(), left.iter().map(|action| action.record));

            let (culprit, error) = match (failure, unroutable) {
                (Some(Failure::Stop(error)), _) => return Err(error),
                (Some(Failure::Refused(_, cause)), _) if self.waits(&records[left[0].record], &cause) => {
                    tries = if committed > 0 { 1 } else { tries + 1 };
                    if tries == TRIES_FOR_OTHER_TASKS {
                        self.waited_for.extend(offsets_after(left, records));
                    }
                    tokio::time::sleep(PAUSE_FOR_OTHER_TASKS).await;
                    self.forget_tables(left);
                    continue;
                }
                (Some(Failure::Refused(_, cause)), _) => (left[0].record, self.explain(&left[0], records, cause).await),
                (None, _) if let Some(Action { record, refusal: Some(reason), .. }) = left.first() => {
                    (*record, Error::Record(reason.to_string()))
                }
                (None, Some(unroutable)) => unroutable,
                _ => {
                    self.forget_tables(left);
                    reloads += 1;
                    continue;
                }
            };
            let Error::Record(reason) = error else {
                let SinkRecord { topic, partition, offset, .. } = &records[culprit];
                return Err(
                    error.context(format_args!("topic {}, partition {partition}, offset {offset}", topic.original))
                );
            };
            let outcome = |record| if record == culprit { Outcome::Refused(reason.clone()) } else { Outcome::Retry };
            return Ok(pending.into_iter().map(|record| (record, outcome(record))).collect());
        }
        Err(Error::Transient("the target's tables keep being altered".to_owned()))
    }

    fn forget_tables(&mut self, actions: &[Action]) {
        self.router.forget(&order::tables(actions).iter().map(|table| table.oid).collect());
    }

    fn waits(&self, record: &SinkRecord, cause: &Cause) -> bool {
        let waited_for = self.waited_for.get(&(record.topic.original.clone(), record.partition));
        self.store.tenure.share.count > 1
            && cause.another_task_may_mend(record, self.options.insert_mode)
            && waited_for.is_none_or(|end| record.offset >= *end)
    }

    async fn explain(&self, action: &Action, records: &[SinkRecord], cause: Cause) -> Error {
        let (op, plan) = action.change.as_ref().expect("only a change can be refused");
        Refusal { client: &self.session, record: &records[action.record], op, plan }.explain(cause).await
    }

    /// Commits as many of the actions as it can, and says how many. A refusal is of the next one.
    /// The stretch that is known to hold a bad record is halved until that record is alone.
    async fn commit_start(
        &mut self,
        actions: &[Action],
        records: &[SinkRecord],
        batch_end: Option<&SinkOffsets>,
    ) -> (usize, Option<Failure>) {
        let (mut start, mut end, mut suspect_end) = (0, actions.len(), actions.len());
        loop {
            let tried = &actions[start..end];
            let offsets = match batch_end {
                Some(offsets) if end == actions.len() => offsets.clone(),
                _ => offsets_after(tried, records),
            };
            let mut outcome = self.commit(tried, records, &offsets, self.first_order()).await;
            if tried.len() > 1 && matches!(&outcome, Err(Failure::Refused(_, cause)) if cause.depends_on_order()) {
                outcome = self.commit(tried, records, &offsets, Order::Source).await;
            }
            match outcome {
                Ok(()) if end == actions.len() => return (end, None),
                Ok(()) if end == suspect_end => (start, end, suspect_end) = (end, actions.len(), actions.len()),
                Ok(()) => (start, end) = (end, end + (suspect_end - end).div_ceil(2)),
                Err(Failure::Refused(Some(position), _)) if tried.len() > 1 => {
                    (end, suspect_end) = (start + position.max(1), start + position + 1);
                }
                Err(Failure::Refused(None, _)) if tried.len() > 1 => {
                    (end, suspect_end) = (start + tried.len() / 2, end)
                }
                Err(failure) => return (start, Some(failure)),
            }
        }
    }

    fn first_order(&self) -> Order {
        if self.options.folds { Order::Folded } else { Order::Source }
    }

    /// All or nothing.
    async fn commit(
        &mut self,
        actions: &[Action],
        records: &[SinkRecord],
        offsets: &SinkOffsets,
        order: Order,
    ) -> Result<(), Failure> {
        let outcome = loop {
            match self.attempt(actions, records, offsets, order).await {
                Err(Failure::NotCopied) => {}
                outcome => break outcome,
            }
        };
        match outcome {
            Ok(()) => self.store.committed(offsets.clone()),
            Err(Failure::Refused(..) | Failure::Stop(Error::Fatal(_))) => self.check_tables(actions).await?,
            Err(_) => {}
        }
        outcome
    }

    async fn check_tables(&self, actions: &[Action]) -> Result<(), Failure> {
        if self.watch.any_changed(&self.session, &order::tables(actions)).await? { Err(Failure::Stale) } else { Ok(()) }
    }

    async fn attempt(
        &self,
        actions: &[Action],
        records: &[SinkRecord],
        offsets: &SinkOffsets,
        order: Order,
    ) -> Result<(), Failure> {
        let (cells, steps) = fold::fold(&self.options, actions, records, order)
            .map_err(|(position, misfit)| Failure::Refused(Some(position), Cause::Misfit(misfit)))?;
        if let Err(failure) = self.stage(actions, &steps, &cells, offsets).await {
            if !matches!(failure, Failure::Stop(Error::Transient(_))) {
                self.session.batch_execute("ROLLBACK").await.map_err(classify)?;
            }
            return Err(failure);
        }
        lockgate_failpoints::failpoint!("sink.commit.before");
        match self.session.batch_execute("COMMIT").await {
            Ok(()) => Ok(()),
            Err(error) if steps.is_empty() => Err(classify(error).into()),
            Err(error) => Err(Failure::of_server(None, error)),
        }
    }

    /// All of the transaction but its end.
    async fn stage(
        &self,
        actions: &[Action],
        steps: &[Step<'_>],
        cells: &Cells,
        offsets: &SinkOffsets,
    ) -> Result<(), Failure> {
        let statements = self.prepare(steps).await?;
        let mut requests: Vec<Request<'_>> = vec![
            async { Ok(self.session.batch_execute(BEGIN).await.map_err(classify)?) }.boxed(),
            async { Ok(self.store.stage(&self.session, offsets).await?) }.boxed(),
        ];
        for (step, statement) in steps.iter().zip(statements) {
            if step.verb != Verb::Copy {
                requests.push(self.run(statement, step, cells).boxed());
                continue;
            }
            pipeline(std::mem::take(&mut requests)).await?;
            if let Err(error) = copy::run(&self.session, &statement, step, cells).await {
                step.plan.copying.rest();
                return Err(if error.as_db_error().is_some() { Failure::NotCopied } else { classify(error).into() });
            }
        }
        // Last, when the tables are locked against changes.
        requests.push(self.check_tables(actions).boxed());
        requests.push(async { Ok(self.router.claims.check_truncates(&self.session).await?) }.boxed());
        pipeline(requests).await
    }

    /// Each step's statement. The new ones are prepared together, since a batch may bring many tables.
    async fn prepare(&self, steps: &[Step<'_>]) -> Result<Vec<Statement>, Failure> {
        let mut seen = HashSet::new();
        let mut requests: Vec<Request<'_>> = Vec::new();
        for step in steps {
            if seen.insert((std::ptr::from_ref(step.plan).addr(), step.verb)) {
                let statement = step.plan.statement(&self.session, step.verb);
                requests.push(async move { statement.await.map(drop).map_err(Failure::Stop) }.boxed());
            }
        }
        pipeline(requests).await?;
        let mut statements = Vec::with_capacity(steps.len());
        for step in steps {
            statements.push(step.plan.statement(&self.session, step.verb).await?);
        }
        Ok(statements)
    }

    async fn run(&self, statement: Statement, step: &Step<'_>, cells: &Cells) -> Result<(), Failure> {
        let arrays = (0..step.verb.width(step.plan)).map(|index| TextArray { cells, rows: &step.rows, index });
        let count = self.session.execute_raw(&statement, arrays.collect::<Vec<_>>()).await;
        let count = count.map_err(|error| Failure::of_server(step.position, error))?;
        Cause::of_count(step, count).map_or(Ok(()), |cause| Err(Failure::Refused(step.position, cause)))
    }
}

fn offsets_after(actions: &[Action], records: &[SinkRecord]) -> SinkOffsets {
    let records = actions.iter().map(|action| &records[action.record]);
    records.map(|record| ((record.topic.original.clone(), record.partition), record.offset + 1)).collect()
}

/// Runs the requests in their order, without waiting for each answer, up to the first that fails.
/// A request is sent when it is first polled.
async fn pipeline(requests: Vec<Request<'_>>) -> Result<(), Failure> {
    let mut requests = requests.into_iter();
    let mut sent: VecDeque<MaybeDone<_>> = VecDeque::new();
    loop {
        for request in requests.by_ref().take(PIPELINE_DEPTH - sent.len()) {
            let mut request = maybe_done(request);
            (&mut request).now_or_never();
            sent.push_back(request);
        }
        let Some(mut oldest) = sent.pop_front() else { return Ok(()) };
        (&mut oldest).await;
        std::pin::Pin::new(&mut oldest).take_output().transpose()?;
    }
}
