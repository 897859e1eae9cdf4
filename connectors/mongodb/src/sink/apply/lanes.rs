//! The fast way. MongoDB applies a command on one core, so steps are shared out by `_id` among a few
//! connections, and each lane is arranged into as few commands as keep the order of every `_id`.
//! A lane gives up at its first fault.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use lockgate_connector::Result;

use super::Job;
use super::command::Verb;
use super::fold::{Method, Step};
use crate::sink::identity;
use crate::sink::write::Action;

const MAX_LANES: usize = 4;
/// Less than both of these is not worth a connection of its own.
const LANE_STEPS: usize = 128;
const LANE_BYTES: usize = 256 << 10;

impl Job<'_> {
    pub(super) async fn in_lanes(&self, steps: Vec<Step>) -> Result<()> {
        let size = |step: &Step| match &self.writes[step.write].action {
            Action::Put { document, .. } | Action::Insert { document, .. } | Action::Set(document) => {
                document.bytes().len()
            }
            _ => 0,
        };
        let count = match self.target.options.rests {
            Some(_) => 1,
            None => {
                (steps.len() / LANE_STEPS).max(steps.iter().map(size).sum::<usize>() / LANE_BYTES).clamp(1, MAX_LANES)
            }
        };
        let mut lanes: Vec<Vec<Step>> = (0..count).map(|_| Vec::with_capacity(steps.len() / count)).collect();
        steps.into_iter().for_each(|step| lanes[step.class as usize % count].push(step));
        try_join_all(lanes.into_iter().map(|lane| self.lane(lane))).await.map(drop)
    }

    async fn lane(&self, mut steps: Vec<Step>) -> Result<()> {
        self.choose_methods(&mut steps).await?;
        let is_early = |step: &mut Step| step.is_first_in_class && self.verb(step) == Verb::Insert;
        let inserts: Vec<_> = steps.extract_if(.., is_early).collect();
        let mut rest = &inserts[..];
        while !rest.is_empty() {
            rest = &rest[self.send(rest, false).await?.taken..];
        }
        let mut again = Vec::new();
        for step in inserts.into_iter().filter(|step| !self.progress.is_done(step.write)) {
            if step.method == Method::Usual {
                return Ok(());
            }
            again.push(Step { method: Method::Usual, may_be_new: false, ..step });
        }
        let arranged = self.arranged(again.into_iter().chain(steps));
        let mut rest = &arranged[..];
        while !rest.is_empty() {
            let sent = self.send(rest, true).await?;
            rest = if sent.faults.is_empty() { &rest[sent.taken..] } else { &[] };
        }
        Ok(())
    }

    /// An insert costs the server far less than an upsert, and one that finds a duplicate about as much.
    async fn choose_methods(&self, steps: &mut [Step]) -> Result<()> {
        if !self.target.deployment.is_sharded {
            if self.target.expects_new() {
                let new = steps.iter_mut().filter(|step| step.is_first_in_class && step.may_be_new);
                new.for_each(|step| step.method = Method::AsNew);
            }
            return Ok(());
        }
        // Shards do not refuse each other's `_id`s, so an insert is safe only after a look.
        let is_whole = |step: &&mut Step| matches!(self.writes[step.write].action, Action::Put { .. });
        let mut whole: Vec<_> = steps.iter_mut().filter(|step| step.is_first_in_class).filter(is_whole).collect();
        for chunk in whole.chunks_mut(1000) {
            let ids: Vec<_> = chunk.iter().filter_map(|step| self.writes[step.write].selector.as_id()).collect();
            let found = self.target.stored_ids(&ids).await?;
            let found: HashSet<_> = found.iter().map(|id| identity::class(id, self.traits.is_collated)).collect();
            for step in chunk {
                step.method = match found.contains(&step.class) {
                    false => Method::AsNew,
                    true if step.is_last_in_class => Method::InPlace,
                    true => Method::Usual,
                };
            }
        }
        Ok(())
    }

    /// Commands take turns by their verbs, and each step joins the first that its class allows.
    fn arranged(&self, steps: impl Iterator<Item = Step>) -> Vec<Step> {
        let mut turns = HashMap::<u64, usize>::new();
        let place = |step: Step| {
            let earliest = if step.is_first_in_class { 0 } else { turns.get(&step.class).copied().unwrap_or(0) };
            let turn = earliest + (Verb::COUNT + self.verb(&step) as usize - earliest % Verb::COUNT) % Verb::COUNT;
            if !step.is_last_in_class {
                turns.insert(step.class, turn);
            }
            (turn, step)
        };
        let mut placed: Vec<_> = steps.map(place).collect();
        placed.sort_by_key(|(turn, _)| *turn);
        placed.into_iter().map(|(_, step)| step).collect()
    }
}
