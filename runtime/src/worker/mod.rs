//! The worker: keeps the catalog and runs its tasks.
//!
//! Changes are made one at a time, by whoever holds the [`Control`]. Each is stored before it takes
//! effect, and a task is stopped before the next one of its name starts. Reading never waits.

mod catalog;
mod error;
mod proposal;
mod review;
mod revision;
pub mod store;

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use anyhow::Context;
use lockgate_connector::Plugin;
use lockgate_log::{EmbeddedOptions, KafkaOptions, WriterOptions};
use lockgate_registry::Registry;
use tokio::sync::{Mutex, MutexGuard};

pub use catalog::{Catalog, ConnectorEntry, TargetState};
pub use error::{Refusal, suggestion};
pub use proposal::{Effect, Proposal, ProposedConnector};

use crate::config::{Configured, Configurer, Job, Settings};
use crate::task::{self, Assignment, Services, Task};
use catalog::connector_key;

/// Kafka takes a transaction as it is written; the embedded log holds it in memory until the commit.
const KAFKA_TRANSACTION_BYTES: usize = 256 << 20;

pub struct Worker {
    pub services: Arc<Services>,
    pub configurer: Configurer,
    catalog: RwLock<Arc<Catalog>>,
    tasks: Mutex<BTreeMap<String, Task>>,
}

/// The right to change the worker.
pub struct Control<'a> {
    worker: &'a Worker,
    tasks: MutexGuard<'a, BTreeMap<String, Task>>,
}

impl Worker {
    pub async fn open(settings: &Settings, plugins: Vec<Plugin>) -> anyhow::Result<Self> {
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
        Ok(Self { services, configurer, catalog, tasks: Mutex::default() })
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
        Control { worker: self, tasks: self.tasks.lock().await }
    }
}

impl Control<'_> {
    fn edit(&mut self, change: impl FnOnce(&mut Catalog)) {
        change(Arc::make_mut(&mut self.worker.catalog.write().expect("the catalog is only swapped")));
    }

    pub async fn start_all(&mut self) -> Result<(), Refusal> {
        for name in self.worker.catalog().connectors.keys() {
            self.restart(name).await?;
        }
        Ok(())
    }

    pub async fn stop_all(&mut self) {
        futures_util::future::join_all(std::mem::take(&mut *self.tasks).into_values().map(Task::stop)).await;
    }

    async fn stop_task(&mut self, name: &str) {
        if let Some(task) = self.tasks.remove(name) {
            task.stop().await;
        }
    }

    /// Brings a connector's task in line with the catalog. It goes on from its stored offsets.
    pub async fn restart(&mut self, name: &str) -> Result<(), Refusal> {
        let catalog = self.worker.catalog();
        let entry = ConnectorEntry { monitor: Arc::default(), ..catalog.connector(name)?.clone() };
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
        // A sink claims its topics even while it is paused or stopped.
        let claim = match &configured.job {
            Job::Sink(job) => task::topic_patterns(job, &contracts),
            Job::Source(_) => Vec::new(),
        };
        if let Err(error) = services.log.register_reader(&task::group_of(name), &claim).await {
            entry.monitor.fail(error.to_string());
        } else if entry.stored.state == TargetState::Running {
            let assignment = Assignment { services, configured, contracts, monitor: entry.monitor };
            self.tasks.insert(name.to_owned(), Task::start(assignment));
        }
        Ok(())
    }

    async fn put_connector(&mut self, name: &str, entry: ConnectorEntry) -> Result<(), Refusal> {
        store::save(&*self.worker.services.log, &connector_key(name), &entry.stored).await?;
        self.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry));
        Ok(())
    }

    pub async fn set_state(&mut self, name: &str, state: TargetState) -> Result<(), Refusal> {
        let mut entry = self.worker.catalog().connector(name)?.clone();
        if entry.stored.state == state {
            return Ok(());
        }
        entry.stored.state = state;
        store::save(&*self.worker.services.log, &connector_key(name), &entry.stored).await?;
        // The status shows the new state only once the task has really stopped.
        self.stop_task(name).await;
        self.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry));
        self.restart(name).await
    }

    /// Offsets survive, and a new connector of this name goes on from them.
    pub async fn delete(&mut self, name: &str) -> Result<(), Refusal> {
        self.worker.catalog().connector(name)?;
        let log = &self.worker.services.log;
        log.put_state(&connector_key(name), None).await?;
        self.stop_task(name).await;
        self.edit(|catalog| _ = catalog.connectors.remove(name));
        Ok(log.register_reader(&task::group_of(name), &[]).await?)
    }

    /// Makes a stopped source start afresh.
    pub async fn reset_offsets(&mut self, name: &str) -> Result<(), Refusal> {
        let catalog = self.worker.catalog();
        let entry = catalog.connector(name)?;
        let configured = entry.configured.as_ref().map_err(|cause| Refusal::Invalid(cause.clone()))?;
        let Some(job) = configured.source() else {
            return Err(Refusal::Invalid(format!(
                "{name} is a sink, and keeps its offsets in its target; reset them there"
            )));
        };
        if entry.stored.state != TargetState::Stopped {
            return Err(Refusal::Invalid(format!("stop the connector first: PUT /connectors/{name}/stop")));
        }
        let services = &self.worker.services;
        let options = WriterOptions { buffer_bytes: services.buffer_bytes, producer: configured.producer.clone() };
        let mut writer = services.log.writer(&task::writer_name(name), options).await?;
        let key = task::offset_key(name, job);
        let removed = tokio::task::spawn_blocking(move || writer.commit(Some((&key, None)))).await;
        Ok(removed.map_err(|error| Refusal::Failed(error.to_string()))??)
    }
}
