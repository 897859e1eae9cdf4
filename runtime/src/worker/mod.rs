//! The worker: keeps the catalog and runs its tasks.
//!
//! Changes are made one at a time, by whoever holds the [`Control`]. Each is stored before it takes
//! effect, and a task is stopped before the next one of its name starts. Reading never waits.

mod catalog;
mod cutover;
mod derivation;
mod dry_run;
mod error;
pub mod finding;
mod life;
mod offsets;
mod orders;
mod proposal;
mod readers;
mod review;
pub mod revision;
mod schemas;
pub mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, RwLock};

use anyhow::Context;
use futures_util::future::join_all;
use lockgate_connector::AnyPlugin;
use lockgate_log::{EmbeddedOptions, KafkaOptions};
use lockgate_registry::Registry;
use tokio::sync::{Mutex, MutexGuard};

pub use catalog::{Catalog, ConnectorEntry, TargetState};
pub use cutover::CutOver;
pub use error::{Refusal, suggestion};
pub use life::{Life, Retirement};
pub use proposal::{Effect, Outcome, Proposal, ProposedConnector};
pub use review::captured;
pub use schemas::{ApprovedSchemas, ProposedSchema};

use crate::config::{Configured, Configurer, Job, Settings};
use crate::task::{self, Assignment, Services, Share, Task};
use catalog::connector_key;

/// Kafka takes a transaction as it is written; the embedded log holds it in memory until the commit.
const KAFKA_TRANSACTION_BYTES: usize = 256 << 20;

pub struct Worker {
    pub services: Arc<Services>,
    pub configurer: Configurer,
    catalog: RwLock<Arc<Catalog>>,
    controlled: Mutex<Controlled>,
}

#[derive(Default)]
struct Controlled {
    tasks: BTreeMap<String, Vec<Task>>,
    /// A state key whose write failed, and so may or may not have happened.
    in_doubt: Option<String>,
}

/// The right to change the worker.
pub struct Control<'a> {
    worker: &'a Worker,
    state: MutexGuard<'a, Controlled>,
}

impl Worker {
    pub async fn open(settings: &Settings, plugins: Vec<AnyPlugin>) -> anyhow::Result<Self> {
        let buffer_bytes = settings.task_buffer_bytes;
        let (log, transaction_bytes) = match &settings.bootstrap_servers {
            Some(servers) => {
                let (bootstrap_servers, group_id) = (servers.clone(), settings.group_id.clone());
                let options = KafkaOptions { bootstrap_servers, group_id, settings: settings.config.clone() };
                (lockgate_log::open_kafka(options).await?, KAFKA_TRANSACTION_BYTES)
            }
            None => {
                let options = EmbeddedOptions { max_backlog_bytes: settings.max_backlog_bytes };
                (lockgate_log::open_embedded(&settings.data_dir, options).await?, buffer_bytes / 4)
            }
        };
        let registry =
            Registry::open(log.clone(), &settings.config).await.context("cannot open the schema registry")?;
        let configurer = Configurer::new(plugins, settings.config.clone(), registry.clone());
        let catalog = RwLock::new(Arc::new(Catalog::load(&*log, &configurer).await?));
        let services = Arc::new(Services { log, registry, buffer_bytes, transaction_bytes });
        Ok(Self { services, configurer, catalog, controlled: Mutex::default() })
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().expect("the catalog is only swapped").clone()
    }

    /// Asks a connector's system whether it could run, whatever other connectors there are.
    pub async fn try_out(&self, connector: &Configured) -> Result<(), Refusal> {
        let catalog = self.catalog();
        review::contracts_exist(connector, &catalog)?;
        review::against_its_system(connector, &catalog, |_| true).await.map(drop)
    }

    pub async fn control(&self) -> Control<'_> {
        Control { worker: self, state: self.controlled.lock().await }
    }
}

impl Control<'_> {
    fn edit(&mut self, change: impl FnOnce(&mut Catalog)) {
        change(Arc::make_mut(&mut self.worker.catalog.write().expect("the catalog is only swapped")));
    }

    async fn write_state(&mut self, key: String, text: Option<String>) -> Result<(), Refusal> {
        let written = self.worker.services.log.put_state(&key, text.as_deref()).await;
        self.state.in_doubt = written.is_err().then_some(key);
        Ok(written?)
    }

    /// Undoes a write that was reported as failed, or it could take effect at the next start.
    async fn settle(&mut self) -> Result<(), Refusal> {
        let Some(key) = self.state.in_doubt.clone() else { return Ok(()) };
        let text = self.worker.catalog().stored_text(&key);
        self.write_state(key, text).await
    }

    pub async fn start_all(&mut self) -> Result<(), Refusal> {
        self.restart_all(&self.worker.catalog().connectors.keys().cloned().collect()).await
    }

    /// All stop before any starts, since one may take over a contract version from another.
    async fn restart_all(&mut self, names: &BTreeSet<String>) -> Result<(), Refusal> {
        join_all(names.iter().filter_map(|name| self.state.tasks.remove(name)).flatten().map(Task::stop)).await;
        let catalog = self.worker.catalog();
        for name in names.iter().filter(|name| catalog.connectors.contains_key(*name)) {
            self.restart(name).await?;
        }
        Ok(())
    }

    pub async fn stop_all(&mut self) {
        join_all(std::mem::take(&mut self.state.tasks).into_values().flatten().map(Task::stop)).await;
    }

    async fn stop_task(&mut self, name: &str) {
        join_all(self.state.tasks.remove(name).into_iter().flatten().map(Task::stop)).await;
    }

    /// Brings a connector's task in line with the catalog. It goes on from its stored offsets.
    pub async fn restart(&mut self, name: &str) -> Result<(), Refusal> {
        let catalog = self.worker.catalog();
        let entry = ConnectorEntry::new(catalog.connector(name)?.stored.clone(), &self.worker.configurer);
        self.stop_task(name).await;
        self.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry.clone()));
        let configured = match entry.configured {
            Ok(configured) => configured,
            Err(cause) => {
                entry.monitor.fail(cause);
                return Ok(());
            }
        };
        let (services, contracts) = (self.worker.services.clone(), catalog.contracts_of(&configured));
        if configured.source().is_none() {
            entry.monitor.warn(catalog.endings_for(&configured));
        }
        // A sink claims its topics even while it is paused or stopped.
        let claim = match &configured.job {
            Job::Sink(job) => task::topic_patterns(job, &contracts),
            Job::Source(_) => Vec::new(),
        };
        if let Err(error) = services.log.register_reader(&task::group_of(name), &claim).await {
            entry.monitor.fail(error.to_string());
        } else if entry.stored.state == TargetState::Running {
            let start = |index| {
                let share = Share { index, count: configured.tasks };
                let (services, configured, monitor) = (services.clone(), configured.clone(), entry.monitor.clone());
                Task::start(Assignment { services, configured, share, contracts: contracts.clone(), monitor })
            };
            self.state.tasks.insert(name.to_owned(), (0..configured.tasks).map(start).collect());
        }
        Ok(())
    }

    async fn put_connector(&mut self, name: &str, entry: ConnectorEntry) -> Result<(), Refusal> {
        self.write_state(connector_key(name), Some(store::to_text(&entry.stored))).await?;
        self.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry));
        Ok(())
    }

    pub async fn set_state(&mut self, name: &str, state: TargetState) -> Result<(), Refusal> {
        self.settle().await?;
        let mut entry = self.worker.catalog().connector(name)?.clone();
        if entry.stored.state == state {
            return Ok(());
        }
        entry.stored.state = state;
        self.write_state(connector_key(name), Some(store::to_text(&entry.stored))).await?;
        // The status shows the new state only once the task has really stopped.
        self.stop_task(name).await;
        self.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry));
        self.restart(name).await
    }

    /// Offsets survive, and a new connector of this name goes on from them.
    pub async fn delete(&mut self, name: &str) -> Result<(), Refusal> {
        self.settle().await?;
        self.worker.catalog().connector(name)?;
        self.write_state(connector_key(name), None).await?;
        self.stop_task(name).await;
        self.edit(|catalog| _ = catalog.connectors.remove(name));
        Ok(self.worker.services.log.register_reader(&task::group_of(name), &[]).await?)
    }
}
