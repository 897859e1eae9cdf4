//! Which worker runs which task. No I/O.
//!
//! A task is recalled before it moves, and before anything that it runs on changes. When it is placed
//! again it gets a new run number, and a worker starts each run once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// Workers go by the URL of their API.
    pub leader: String,
    pub workers: BTreeSet<String>,
    /// Signs the calls between workers.
    pub key: String,
    /// By connector and task number. A paused connector keeps its slots, and a stopped one has none.
    pub tasks: BTreeMap<String, Vec<Slot>>,
    last_run: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub worker: String,
    pub run: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recalled: bool,
}

impl Placement {
    pub fn slots(&self) -> impl Iterator<Item = (&String, usize, &Slot)> {
        self.tasks
            .iter()
            .flat_map(|(name, slots)| slots.iter().enumerate().map(move |(index, slot)| (name, index, slot)))
    }

    pub fn slots_of(&self, connector: &str) -> &[Slot] {
        self.tasks.get(connector).map_or(&[], Vec::as_slice)
    }

    pub fn recall(&mut self, connector: &str, wanted: impl Fn(usize) -> bool) {
        let slots = self.tasks.get_mut(connector).into_iter().flatten().enumerate();
        slots.filter(|(index, _)| wanted(*index)).for_each(|(_, slot)| slot.recalled = true);
    }

    /// Recalls the tasks of workers that have gone, and the fewest others that even out the load.
    pub fn recall_misplaced(&mut self) {
        let total = self.slots().count();
        let mut loads: Vec<(String, usize)> = self.loads(|_, slot| !slot.recalled).into_iter().collect();
        loads.sort_by_key(|(_, load)| Reverse(*load));
        let quota = |rank| total / loads.len() + usize::from(rank < total % loads.len());
        let mut room: BTreeMap<&String, usize> =
            loads.iter().enumerate().map(|(rank, it)| (&it.0, quota(rank))).collect();
        // First tasks are the first to stay, so that a connector's tasks come apart.
        let mut slots: Vec<_> = self.tasks.values_mut().flat_map(|slots| slots.iter_mut().enumerate()).collect();
        slots.sort_by_key(|(index, _)| *index);
        for (_, slot) in slots.into_iter().filter(|(_, slot)| !slot.recalled) {
            match room.get_mut(&slot.worker).filter(|room| **room > 0) {
                Some(room) => *room -= 1,
                None => slot.recalled = true,
            }
        }
    }

    /// Places the new and the recalled tasks of the connectors in `counts`, and forgets other connectors.
    /// Those that are `held` stay as they are.
    pub fn place(&mut self, counts: &BTreeMap<&String, usize>, held: &BTreeSet<String>) {
        self.tasks.retain(|name, _| held.contains(name) || counts.contains_key(name));
        for (name, count) in counts.iter().filter(|(name, _)| !held.contains(**name)) {
            self.tasks.entry((*name).clone()).or_default().resize(*count, Slot { recalled: true, ..Slot::default() });
        }
        let mut loads = self.loads(|name, slot| !slot.recalled || held.contains(name));
        let Some(least_due) = self.slots().count().checked_div(loads.len()) else { return };
        for slots in self.tasks.iter_mut().filter(|(name, _)| !held.contains(*name)).map(|(_, slots)| slots) {
            for index in 0..slots.len() {
                if !slots[index].recalled {
                    continue;
                }
                let rank = |(worker, load): &(&String, &mut usize)| {
                    let is_home = **worker == slots[index].worker;
                    let siblings = slots.iter().filter(|slot| !slot.recalled && slot.worker == **worker).count();
                    (!(is_home && **load < least_due), **load, !is_home, siblings)
                };
                let (worker, load) = loads.iter_mut().min_by_key(rank).expect("there is a worker");
                *load += 1;
                self.last_run += 1;
                slots[index] = Slot { worker: worker.clone(), run: self.last_run, recalled: false };
            }
        }
    }

    pub fn loads(&self, counts: impl Fn(&String, &Slot) -> bool) -> BTreeMap<String, usize> {
        let mut loads: BTreeMap<String, usize> = self.workers.iter().map(|worker| (worker.clone(), 0)).collect();
        for (_, _, slot) in self.slots().filter(|(name, _, slot)| counts(name, slot)) {
            loads.get_mut(&slot.worker).into_iter().for_each(|load| *load += 1);
        }
        loads
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn settle(placement: &mut Placement, counts: &BTreeMap<&String, usize>, workers: &BTreeSet<u8>) {
        placement.workers = workers.iter().map(u8::to_string).collect();
        placement.recall_misplaced();
        placement.place(counts, &BTreeSet::new());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn tasks_are_even_and_only_the_fewest_move(
            counts in prop::collection::btree_map("[a-z]{2}", 1..6usize, 1..30),
            groups in prop::collection::vec(prop::collection::btree_set(0..6u8, 1..6), 2..6),
        ) {
            let (counts, mut placement) = (counts.iter().map(|(name, count)| (name, *count)).collect(), Placement::default());
            for workers in &groups {
                let before = placement.clone();
                settle(&mut placement, &counts, workers);
                let loads = placement.loads(|_, _| true);
                prop_assert_eq!(loads.values().sum::<usize>(), counts.values().sum::<usize>());
                prop_assert!(loads.values().max().unwrap() - loads.values().min().unwrap() <= 1);
                let had = before.loads(|_, _| true);
                let gains = loads.iter().map(|(worker, load)| load.saturating_sub(*had.get(worker).unwrap_or(&0)));
                let restarted = placement.slots().filter(|(name, index, slot)| before.slots_of(name).get(*index) != Some(slot));
                prop_assert_eq!(restarted.count(), gains.sum::<usize>());

                let (settled, name) = (placement.clone(), *counts.keys().next().unwrap());
                settle(&mut placement, &counts, workers);
                prop_assert!(placement == settled);
                placement.recall(name, |index| index == 0);
                placement.place(&counts, &BTreeSet::from([name.clone()]));
                prop_assert!(placement.slots_of(name)[0].recalled);
                placement.place(&counts, &BTreeSet::new());
                let (old, new) = (&settled.slots_of(name)[0], &placement.slots_of(name)[0]);
                prop_assert!(new.worker == old.worker && new.run > old.run);
            }
        }
    }
}
