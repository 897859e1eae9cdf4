//! Sends as many steps as make one command, and settles them by its reply.

use std::collections::HashSet;

use lockgate_connector::Result;

use super::Job;
use super::command::{Command, MAX_STATEMENTS, Reply, Verb};
use super::deployment::unreadable;
use super::fault::Fault;
use super::fold::{Method, Step};
use super::statement::Pushed;
use crate::sink::raw::{self, ID};
use crate::sink::write::Action;

pub struct Sent {
    /// How many steps were dealt with; at least one.
    pub taken: usize,
    /// Those of them that failed. An ordered command has at most one.
    pub faults: Vec<(usize, Fault)>,
}

impl Job<'_> {
    pub(super) async fn send(&self, steps: &[Step], is_ordered: bool) -> Result<Sent> {
        let mut steps = &steps[..self.run_length(steps)];
        loop {
            let (command, members, mut sent) = self.assemble(steps).await?;
            if members.is_empty() {
                return Ok(sent);
            }
            let reply = command.send(self.target, is_ordered).await?;
            self.target.rest().await;
            let mut reply = match reply {
                Ok(reply) => reply,
                Err(_) if members.len() > 1 => {
                    steps = &steps[..members[members.len() / 2]];
                    continue;
                }
                Err(fault) => Reply { faults: vec![(0, fault)], ..Reply::default() },
            };
            reply.faults.sort_by_key(|(place, _)| *place);
            let mut applied = &members[..];
            if is_ordered && let Some((place, fault)) = reply.faults.first() {
                let (place, again) = (*place, matches!(fault, Fault::NeedsOwnCommand(_)) && members.len() > 1);
                if again && place == 0 {
                    steps = &steps[..=members[0]];
                    continue;
                }
                reply.faults.truncate(usize::from(!again));
                applied = &members[..place + reply.faults.len()];
                sent.taken = applied[applied.len() - 1] + 1;
            }
            let is_short = reply.affected + reply.faults.len() < applied.len();
            self.learn(steps, applied, &reply, is_short);
            let mut faults = reply.faults.into_iter().peekable();
            for (place, index) in applied.iter().enumerate() {
                let step = &steps[*index];
                match faults.next_if(|(failed, _)| *failed == place) {
                    Some((_, fault)) if !self.finds_itself(step, &fault).await? => sent.faults.push((*index, fault)),
                    None if is_short && step.method == Method::InPlace => {}
                    _ => self.progress.finish(step),
                }
            }
            return Ok(sent);
        }
    }

    /// A step that reads its document cannot share a command with an earlier one that may change it.
    fn run_length(&self, steps: &[Step]) -> usize {
        let (verb, limit) = (self.verb(&steps[0]), self.target.options.max_statements.min(MAX_STATEMENTS));
        let (mut classes, mut noted, mut reads) = (HashSet::new(), 0, 0);
        let joins = |(index, step): &(usize, &Step)| {
            if self.verb(step) != verb || !self.reads(step) {
                return self.verb(step) == verb;
            }
            classes.extend(steps[noted..*index].iter().map(|earlier| earlier.class));
            (noted, reads) = (*index, reads + 1);
            *index == 0 || (reads <= self.target.read_limit() && !classes.contains(&step.class))
        };
        steps.iter().take(limit).enumerate().take_while(joins).count()
    }

    /// The command, the steps that have a statement in it, and how far it gets if they all succeed.
    async fn assemble(&self, steps: &[Step]) -> Result<(Command, Vec<usize>, Sent)> {
        let reading = steps.iter().filter(|step| self.reads(step));
        let ids: Vec<_> = reading.filter_map(|step| self.writes[step.write].selector.as_id()).collect();
        let mut at_hand = self.target.some_documents(&ids).await?;
        let (mut command, mut members) = (Command::new(self.verb(&steps[0])), Vec::with_capacity(steps.len()));
        let mut sent = Sent { taken: 0, faults: Vec::new() };
        for (index, step) in steps.iter().enumerate() {
            let write = &self.writes[step.write];
            let stored = match write.selector.as_id() {
                _ if !self.reads(step) => None,
                Some(id)
                    if let Some((kind, document)) = at_hand.remove(id.bytes())
                        && kind == id.kind() =>
                {
                    Some(document)
                }
                _ => self.target.document(&write.selector).await?,
            };
            match self.push(step, stored, &mut command) {
                Ok(Pushed::Yes) => members.push(index),
                Ok(Pushed::Needless) => self.progress.finish(step),
                Ok(Pushed::NoRoom) => break,
                // It is reported when it comes first, after those before it are written.
                Err(_) if !members.is_empty() => break,
                Err(fault) => return Ok((command, members, Sent { taken: index + 1, faults: vec![(index, fault)] })),
            }
            sent.taken = index + 1;
        }
        Ok((command, members, sent))
    }

    fn learn(&self, steps: &[Step], applied: &[usize], reply: &Reply, is_short: bool) {
        let applied = || applied.iter().map(|index| &steps[*index]);
        let guesses = applied().filter(|step| step.may_be_new).count();
        match applied().next().map(|step| self.verb(step)) {
            Some(Verb::Insert) => self.target.learn_share_of_new(guesses.saturating_sub(reply.faults.len()), guesses),
            Some(Verb::Update) => {
                self.target.learn_share_of_new(reply.upserted, guesses);
                if is_short && applied().all(|step| step.method == Method::Usual) {
                    self.target.note_unmatched();
                }
            }
            _ => {}
        }
    }

    /// Whether an insert failed only because it was made before.
    async fn finds_itself(&self, step: &Step, fault: &Fault) -> Result<bool> {
        let write = &self.writes[step.write];
        let (Action::Insert { document, has_own_id }, Fault::Duplicate(names), Some(id)) =
            (&write.action, fault, write.selector.as_id())
        else {
            return Ok(false);
        };
        if *has_own_id && names == ID {
            return Ok(true);
        }
        let stored = self.target.document(&write.selector).await?;
        Ok(stored.is_some() && (*has_own_id || stored == Some(raw::with_id(id, document).map_err(unreadable)?)))
    }
}
