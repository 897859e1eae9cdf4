//! The cut-over of one of this worker's sinks.

use std::sync::Arc;

use lockgate_connector::SinkTopic;
use lockgate_log::Offsets;
use lockgate_transforms::Contract;

use super::{Move, PATIENCE, Report, offsets_at};
use crate::config::{Configured, SinkJob, problem_lines};
use crate::task::{forget_topic, version_id};
use crate::worker::life::contracts_line;
use crate::worker::readers::ReaderKind;
use crate::worker::{ConnectorEntry, Control, Refusal, review};

impl Control<'_> {
    pub(super) async fn move_sink(
        &mut self,
        step: &Move<'_>,
        sink: &Configured,
        job: &SinkJob,
    ) -> Result<Report, Refusal> {
        let entry = step.catalog.connector(&sink.name)?;
        if !sink.uses(step.from) {
            if entry.stored.cut_overs.get(&version_id(step.from)) == Some(&step.request.to) {
                return step.report(ReaderKind::Sink, step.request.replay.unwrap_or(true), None, Vec::new()).await;
            }
            return Err(step.refuse(format!(
                "its option `contracts` does not name {}. A sink that reads by topic, or through a contract of its \
                 own, is moved by changing that",
                version_id(step.from)
            )));
        }
        let moved = step.entry_after(entry, sink)?;
        step.check_filled().await?;
        if step.request.dry_run {
            return Ok(step.plan_sink(sink, job, &moved).await?.report);
        }
        self.stop_task(&sink.name).await?;
        let outcome = async {
            let plan = step.plan_sink(sink, job, &moved).await?;
            self.confirm().await?;
            step.store_offsets(sink, job, &plan).await?;
            self.put_connector(&sink.name, moved).await?;
            Ok(plan.report)
        };
        let outcome = outcome.await;
        self.restart(&sink.name).await?;
        outcome
    }
}

struct Plan {
    report: Report,
    /// Those that change.
    offsets: Offsets,
    /// All that the sink keeps in its target, if it does.
    in_target: Option<Offsets>,
}

impl Move<'_> {
    fn entry_after(&self, entry: &ConnectorEntry, sink: &Configured) -> Result<ConnectorEntry, Refusal> {
        let (mut stored, to) = (entry.stored.clone(), version_id(self.to));
        let line = contracts_line(sink, self.from, Some(to.as_str()).filter(|_| !sink.uses(self.to)));
        stored.config.insert("contracts".to_owned(), line);
        stored.cut_overs.remove(&to);
        // An older file must be told the version that the sink reads now.
        let prefix = format!("{}@", self.from.name());
        for (_, led_to) in stored.cut_overs.iter_mut().filter(|(id, _)| id.starts_with(&prefix)) {
            if *led_to == self.request.from {
                *led_to = self.request.to;
            }
        }
        stored.cut_overs.insert(version_id(self.from), self.request.to);
        let configured = self.worker.configurer.configure(&stored.config);
        let configured = configured
            .map_err(|problems| self.refuse(format!("its config would be invalid:{}", problem_lines(&problems))))?;
        review::contracts_exist(&configured, self.catalog)?;
        Ok(ConnectorEntry { stored, configured: Ok(Arc::new(configured)) })
    }

    async fn plan_sink(&self, sink: &Configured, job: &SinkJob, moved: &ConnectorEntry) -> Result<Plan, Refusal> {
        let (log, replay) = (&self.worker.services.log, self.request.replay.unwrap_or(true));
        let topics = [self.from, self.to].map(|contract| contract.read_topic().to_owned());
        let in_target = self.ask_target(job.connector.stored_offsets(self.worker.sink_context(self.reader))).await?;
        let held = match in_target.clone() {
            Some(stored) => stored,
            None => log.group_offsets(&sink.group, &topics).await?,
        };
        let mut notes = Vec::new();
        let search = self.search(self.to).await?;
        let places = match sink.uses(self.to) {
            true => search.places_of(&held),
            false => self.places_for(job, &held, replay, &mut notes).await?,
        };
        let line = &moved.stored.config["contracts"];
        notes.push(format!("in its file, change the line to `\"contracts\": \"{line}\"`, or `apply` will refuse it"));
        let mut offsets = offsets_at(&search, places);
        let replays = replay && !sink.uses(self.to);
        let report = self.report(ReaderKind::Sink, replays, Some(&offsets), notes).await?;
        if search.places_of(&offsets) == search.places_of(&held) {
            offsets.clear();
        }
        Ok(Plan { report, offsets, in_target })
    }

    async fn places_for(
        &self,
        job: &SinkJob,
        held: &Offsets,
        replay: bool,
        notes: &mut Vec<String>,
    ) -> Result<Vec<i64>, Refusal> {
        let target_of = |contract: &Contract| {
            let (name, events) = (contract.read_topic(), contract.is_events());
            let contract = Some((contract.name().to_owned(), contract.version()));
            job.connector.target_of(&SinkTopic { contract, events, ..SinkTopic::new(name, 1) })
        };
        let (search, to) = (self.search(self.to).await?, version_id(self.to));
        match (target_of(self.from), target_of(self.to)) {
            (Some(old), Some(new)) if old != new => {
                if !replay {
                    return Err(self.refuse(format!("{to} goes to {new}, which only a replay fills")));
                }
                if self.from.is_events()
                    && let Some(gap) = self.gap_in_events(held).await?
                {
                    return Err(self.refuse(format!("events could be lost, since {gap}. Or read {to} with a new sink")));
                }
                if self.from.read_topic() != &*search.topic && self.has_outlived_deletes(held).await? {
                    return Err(self.refuse(format!(
                        "it has written to {new} before, longer ago than {to} keeps deletes. Empty that, and reset \
                         the sink's offsets"
                    )));
                }
                notes.push(format!("it fills {new}; {old} stays as it is, and gets no more changes"));
                Ok(search.starts())
            }
            (_, shared) => {
                let target = shared.unwrap_or_else(|| "its target".to_owned());
                let places = self.landing(held, notes).await?.map_err(|gap| {
                    self.refuse(format!(
                        "both versions go to {target}, and {gap}. Or fill another target from {to}, with a new sink"
                    ))
                })?;
                notes.push(format!("both versions go to {target}, which must take the records of {to}"));
                Ok(if replay { search.starts() } else { places })
            }
        }
    }

    async fn store_offsets(&self, sink: &Configured, job: &SinkJob, plan: &Plan) -> Result<(), Refusal> {
        let log = &*self.worker.services.log;
        if plan.offsets.is_empty() {
            return Ok(());
        }
        if let Some(old) = plan.in_target.clone() {
            let new = old.clone().into_iter().chain(plan.offsets.clone()).collect();
            let context = self.worker.sink_context(self.reader);
            self.ask_target(job.connector.replace_offsets(context, Some(old), new)).await?;
        }
        log.commit_group_offsets(&sink.group, &plan.offsets).await?;
        Ok(forget_topic(log, self.reader, &plan.report.topic).await?)
    }

    async fn ask_target<T>(&self, request: impl Future<Output = lockgate_connector::Result<T>>) -> Result<T, Refusal> {
        let silent =
            |_| Refusal::Unavailable(format!("The target of {} did not answer within {PATIENCE:?}", self.reader));
        Ok(tokio::time::timeout(PATIENCE, request)
            .await
            .map_err(silent)?
            .map_err(|error| error.context(self.reader))?)
    }
}
