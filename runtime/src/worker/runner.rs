//! Runs the tasks that are placed on this worker.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::join_all;
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

use super::catalog::configure;
use super::{Catalog, Lease, TargetState, Worker};
use crate::task::{Assignment, Monitor, Share, Task};

#[derive(Default)]
pub struct Runner(Mutex<Runs>);

#[derive(Default)]
struct Runs {
    /// By run number, until they have ended.
    all: BTreeMap<u64, Run>,
    is_open: bool,
}

struct Run {
    connector: String,
    monitor: Arc<Monitor>,
    lease: Lease,
    ended: CancellationToken,
}

impl Runner {
    fn runs(&self) -> MutexGuard<'_, Runs> {
        self.0.lock().expect("nothing panics while it holds the runs")
    }

    /// By run number.
    pub fn reports(&self, connector: Option<&str>) -> BTreeMap<u64, Json> {
        let runs = self.runs();
        let wanted = runs.all.iter().filter(|(_, run)| connector.is_none_or(|name| name == run.connector));
        let wanted = wanted.filter(|(_, run)| !run.lease.is_recalled());
        wanted.map(|(number, run)| (*number, json!(run.monitor.report()))).collect()
    }

    /// Waits until the tasks that were told to stop have ended, those of `connectors` or else all.
    pub async fn ended(&self, connectors: Option<&[String]>) {
        let ends = self.runs().ends(|name| connectors.is_none_or(|names| names.contains(name)));
        join_all(ends.iter().map(CancellationToken::cancelled)).await;
    }
}

impl Runs {
    fn ends(&self, wanted: impl Fn(&String) -> bool) -> Vec<CancellationToken> {
        let stopping = self.all.values().filter(|run| run.lease.is_recalled() && wanted(&run.connector));
        stopping.map(|run| run.ended.clone()).collect()
    }
}

impl Worker {
    /// A worker runs tasks only while it is open.
    pub(super) fn set_open(&self, is_open: bool) {
        self.runner.runs().is_open = is_open;
        self.follow_placement();
    }

    /// Starts and stops tasks to match the catalog. It does not wait for either.
    pub(super) fn follow_placement(&self) {
        let mut runs = self.runner.runs();
        // It is read under the lock, so that an older catalog never comes last.
        let catalog = self.catalog();
        let is_running = |name| catalog.connectors.get(name).is_some_and(|it| it.stored.state == TargetState::Running);
        let own = catalog.placement.slots().filter(|(_, _, slot)| slot.worker == self.url && !slot.recalled);
        let own = own.filter(|(name, ..)| runs.is_open && is_running(*name));
        let own: BTreeMap<u64, _> = own.map(|(name, index, slot)| (slot.run, (name, index))).collect();
        runs.all.iter().filter(|(number, _)| !own.contains_key(number)).for_each(|(_, run)| run.lease.recall(self));
        runs.all.retain(|_, run| !run.ended.is_cancelled());
        for (number, (name, index)) in own {
            if !runs.all.contains_key(&number) {
                let predecessors = runs.ends(|other| other == name);
                runs.all
                    .insert(number, self.start(catalog.clone(), name, index, Lease::new(self, number), predecessors));
            }
        }
    }

    fn start(
        &self,
        catalog: Arc<Catalog>,
        name: &str,
        index: usize,
        lease: Lease,
        predecessors: Vec<CancellationToken>,
    ) -> Run {
        let ended = CancellationToken::new();
        let run =
            Run { connector: name.to_owned(), monitor: Arc::default(), lease: lease.clone(), ended: ended.clone() };
        let (worker, name, monitor) = (self.shared(), name.to_owned(), run.monitor.clone());
        tokio::spawn(async move {
            let _ended = ended.drop_guard();
            join_all(predecessors.iter().map(CancellationToken::cancelled)).await;
            // It is configured anew, so that it gets its secrets as they are now, and as this worker has them.
            let task = match configure(&worker.configurer, &catalog.connectors[&name].stored.config) {
                Ok(_) if lease.is_recalled() => None,
                Ok(configured) => Some(Task::start(Assignment {
                    services: worker.services.clone(),
                    share: Share { index, count: catalog.placement.slots_of(&name).len() },
                    lease: lease.clone(),
                    contracts: catalog.contracts_of(&configured),
                    configured,
                    monitor,
                })),
                Err(cause) => {
                    monitor.fail(cause);
                    None
                }
            };
            drop((catalog, worker));
            lease.recalled().await;
            join_all(task.map(Task::stop)).await;
        });
        run
    }
}
