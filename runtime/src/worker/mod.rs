//! The worker: keeps the catalog and runs its tasks.
//!
//! Changes are made one at a time, on the leader, by whoever holds the [`Control`]. A connector's tasks
//! are stopped before what they run on changes, and each change is stored before it takes effect.
//! Reading never waits.

mod backlogs;
mod catalog;
mod cluster;
pub mod comparison;
mod cutover;
mod derivation;
mod dry_run;
mod error;
pub mod finding;
mod lease;
pub mod letters;
mod life;
mod offsets;
mod orders;
mod outbox;
pub mod overview;
mod placement;
pub mod preview;
mod proposal;
mod readers;
pub mod records;
mod replay;
mod reports;
mod review;
pub mod revision;
mod runner;
mod scheduling;
mod schemas;
pub mod store;

use std::collections::BTreeSet;
use std::sync::{Arc, RwLock, Weak};

use anyhow::Context;
use lockgate_connector::AnyPlugin;
use lockgate_failpoints::failpoint;
use lockgate_log::{EmbeddedOptions, KafkaOptions};
use lockgate_registry::Registry;
use tokio::sync::{Mutex, MutexGuard, Notify, watch};
use tokio_util::sync::CancellationToken;

pub use backlogs::Backlog;
pub use catalog::{Catalog, ConnectorEntry, TargetState};
pub use cluster::{CALL_PATH, Vouched};
pub use cutover::{CutOver, Report as CutOverReport};
pub use error::{Refusal, suggestion};
pub use lease::Lease;
pub use life::{Life, Retirement};
pub use offsets::OffsetEntry;
pub use proposal::{Effect, Outcome, Proposal, ProposedConnector};
pub use readers::Reader;
pub use replay::WriteWatch;
pub use reports::{Reports, blames};
pub use review::captured;
pub use schemas::{ApprovedSchemas, ProposedSchema};

use crate::config::{Configured, Configurer, Settings};
use crate::task::Services;
use catalog::connector_key;
use cluster::Cluster;
use runner::Runner;

/// The option that a connector has while `lockgate import` moves it here, and that keeps it stopped.
pub const IMPORT_MARK: &str = "lockgate.import.unfinished";

/// Kafka takes a transaction as it is written; the embedded log holds it in memory until the commit.
const KAFKA_TRANSACTION_BYTES: usize = 256 << 20;

pub struct Worker {
    pub services: Arc<Services>,
    pub configurer: Configurer,
    /// Where other workers reach it.
    pub url: String,
    catalog: RwLock<Arc<Catalog>>,
    controlled: Mutex<Controlled>,
    /// The right to change the placement. It is taken after the control, and a failover needs only this.
    placing: Mutex<()>,
    /// The connectors that the control has stopped.
    held: std::sync::Mutex<BTreeSet<String>>,
    released: Notify,
    runner: Runner,
    backlogs: backlogs::Backlogs,
    /// `None` on the embedded log.
    cluster: Option<Cluster>,
    ready: watch::Sender<bool>,
    this: Weak<Self>,
}

#[derive(Default)]
struct Controlled {
    /// A state key whose write failed, and so may or may not have happened.
    in_doubt: Option<String>,
}

/// The right to change the worker.
pub struct Control<'a> {
    worker: &'a Worker,
    state: MutexGuard<'a, Controlled>,
}

/// A worker's `worker_id`.
pub fn id_of(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, address)| address)
}

impl Worker {
    pub async fn open(settings: &Settings, url: String, plugins: Vec<AnyPlugin>) -> anyhow::Result<Arc<Self>> {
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
        let services = Arc::new(Services { log, registry, handlers: Arc::default(), buffer_bytes, transaction_bytes });
        let cluster = match services.log.shared() {
            Some(state) => {
                Some(Cluster::new(state, settings.cluster.session, crate::rest::peer_client(&settings.api)?))
            }
            None => None,
        };
        Ok(Arc::new_cyclic(|this| Self {
            services,
            configurer,
            url,
            catalog,
            controlled: Mutex::default(),
            placing: Mutex::default(),
            held: Default::default(),
            released: Notify::new(),
            runner: Runner::default(),
            backlogs: Default::default(),
            cluster,
            ready: watch::Sender::default(),
            this: this.clone(),
        }))
    }

    /// Runs its share of the tasks until `stop`, and then ends them.
    pub async fn run(&self, stop: &CancellationToken) -> anyhow::Result<()> {
        let outcome = match &self.cluster {
            Some(cluster) => self.take_part(cluster, stop).await,
            None => stop.run_until_cancelled(self.run_alone()).await.unwrap_or(Ok(())),
        };
        self.set_open(false);
        self.runner.ended(None).await;
        outcome
    }

    #[cfg(test)]
    pub async fn run_until(&self, finished: impl Future<Output = ()>) {
        let stop = CancellationToken::new();
        let watch = async {
            _ = tokio::time::timeout(std::time::Duration::from_secs(60), finished).await;
            stop.cancel();
        };
        tokio::join!(self.run(&stop), watch).0.unwrap();
    }

    async fn run_alone(&self) -> anyhow::Result<()> {
        let control = self.control().await;
        if let Err(refusal) = control.claim_topics(&self.catalog().connectors.keys().cloned().collect()).await {
            tracing::warn!("cannot renew the sinks' claims to their topics: {refusal}");
        }
        drop(control);
        self.set_open(true);
        loop {
            self.rebalance(BTreeSet::from([self.url.clone()])).await?;
            self.ready.send_replace(true);
            self.released.notified().await;
        }
    }

    /// Whether it is in its cluster, and knows the leader.
    pub fn is_ready(&self) -> bool {
        *self.ready.borrow()
    }

    pub async fn ready(&self) {
        _ = self.ready.subscribe().wait_for(|is_ready| *is_ready).await;
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("it is being called")
    }

    fn held(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        self.held.lock().expect("nothing panics while it holds the names")
    }

    fn edit(&self, change: impl FnOnce(&mut Catalog)) {
        change(Arc::make_mut(&mut self.catalog.write().expect("the catalog is only swapped")));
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

/// A change that ends early leaves no task stopped.
impl Drop for Control<'_> {
    fn drop(&mut self) {
        if !std::mem::take(&mut *self.worker.held()).is_empty() {
            self.worker.released.notify_one();
        }
    }
}

impl Control<'_> {
    async fn write_state(&mut self, key: String, text: Option<String>) -> Result<(), Refusal> {
        failpoint!("config.write.before");
        let written = self.worker.services.log.put_state(&key, text.as_deref()).await;
        failpoint!("config.write.after");
        self.state.in_doubt = written.is_err().then_some(key);
        Ok(written?)
    }

    /// Fails unless this worker still leads. What a change does outside the state is not fenced by its term.
    async fn confirm(&self) -> Result<(), Refusal> {
        let Some(cluster) = &self.worker.cluster else { return Ok(()) };
        cluster.state.catch_up().await?;
        let deposed = || Refusal::Unavailable("The cluster's leader has changed; try again".to_owned());
        cluster.state.leads().then_some(()).ok_or_else(deposed)
    }

    /// Readies the catalog for a change. It undoes a write that was reported as failed, or that could take
    /// effect at the next start, and reads invalid configs again, whose secrets may have arrived since.
    async fn settle(&mut self) -> Result<(), Refusal> {
        for (name, entry) in self.worker.catalog().connectors.iter().filter(|(_, entry)| entry.configured.is_err()) {
            let configured = catalog::configure(&self.worker.configurer, &entry.stored.config);
            let entry = ConnectorEntry { stored: entry.stored.clone(), configured };
            self.worker.edit(|catalog| _ = catalog.connectors.insert(name.clone(), entry));
        }
        let Some(key) = self.state.in_doubt.clone() else { return Ok(()) };
        let text = self.worker.catalog().stored_text(&key);
        self.write_state(key, text).await
    }

    async fn put_connector(&mut self, name: &str, entry: ConnectorEntry) -> Result<(), Refusal> {
        self.write_state(connector_key(name), Some(store::to_text(&entry.stored))).await?;
        self.worker.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry));
        Ok(())
    }

    pub async fn set_state(&mut self, name: &str, state: TargetState) -> Result<(), Refusal> {
        self.settle().await?;
        let mut entry = self.worker.catalog().connector(name)?.clone();
        if entry.stored.state == state {
            return Ok(());
        }
        if state != TargetState::Stopped && entry.stored.config.contains_key(IMPORT_MARK) {
            return Err(Refusal::Invalid(format!(
                "Connector {name} has the option {IMPORT_MARK}: it may still run in Kafka Connect, and its offsets may \
                 not be here. Run `lockgate import --move` again, or delete it here"
            )));
        }
        entry.stored.state = state;
        self.stop_task(name).await?;
        self.put_connector(name, entry).await?;
        self.restart(name).await
    }

    /// Offsets survive, and a new connector of this name goes on from them.
    pub async fn delete(&mut self, name: &str) -> Result<(), Refusal> {
        self.settle().await?;
        self.worker.catalog().connector(name)?;
        self.stop_task(name).await?;
        self.write_state(connector_key(name), None).await?;
        self.worker.edit(|catalog| _ = catalog.connectors.remove(name));
        self.release().await
    }
}
