//! A worker inside an application.

use std::sync::Arc;

use anyhow::anyhow;
use lockgate_connector::{AnyPlugin, Config};
use serde_json::Value as Json;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::{Settings, handler_plugin, problem_lines};
use crate::rest::{Listener, Unfinished};
use crate::task::{Declined, Received};
use crate::worker::{Proposal, ProposedConnector, TargetState, Worker};

/// A worker that runs in the caller's tokio runtime. Dropping it stops its tasks without waiting for them.
///
/// `runtime/examples/subscribe.rs` is a whole program.
pub struct EmbeddedWorker {
    pub(crate) worker: Arc<Worker>,
    runtime: Handle,
    running: JoinHandle<anyhow::Result<()>>,
    stop: DropGuard,
}

fn config_of(options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Config {
    options.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

impl EmbeddedWorker {
    /// Takes the settings of `worker.properties`, and runs the connectors that are stored. It serves the API only
    /// if `listeners` is set or it runs on Kafka, where workers call each other.
    pub async fn start(
        settings: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        mut plugins: Vec<AnyPlugin>,
    ) -> anyhow::Result<Self> {
        let settings = Settings::read(config_of(settings))
            .map_err(|problems| anyhow!("the worker's settings are invalid:{}", problem_lines(&problems)))?;
        let listener = match settings.config.contains_key("listeners") || settings.bootstrap_servers.is_some() {
            true => Some(Listener::bind(&settings.api).await?),
            false => None,
        };
        let url = listener.as_ref().map_or("in-process".to_owned(), |it| settings.cluster.url(it.local_addr()));
        plugins.push(handler_plugin().into());
        let (worker, stop) = (Worker::open(&settings, url, plugins).await?, CancellationToken::new());
        let (own, stopped) = (worker.clone(), stop.clone());
        let mut running = tokio::spawn(async move {
            let Some(listener) = listener else { return own.run(&stopped).await };
            tokio::select! {
                never = crate::rest::serve(listener, own.clone(), settings.api.credentials, Unfinished::default()) => match never {},
                outcome = own.run(&stopped) => outcome,
            }
        });
        let stop = stop.drop_guard();
        tokio::select! {
            () = worker.ready() => {}
            ended = &mut running => return Err(ended?.err().unwrap_or_else(|| anyhow!("the worker has ended"))),
        }
        Ok(Self { worker, runtime: Handle::current(), running, stop })
    }

    /// Has `handler` called for each record of every `HandlerSink` with `handler=<name>`, which waits until then.
    /// A task awaits each call before the next. A record counts as delivered once its call returns `Ok`, and may
    /// come again after a crash. It takes the place of an earlier handler of that name.
    pub fn subscribe<F>(&self, name: &str, handler: impl Fn(Received) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<(), Declined>> + Send + 'static,
    {
        self.worker.services.handlers.subscribe(name, self.runtime.clone(), handler);
    }

    /// Creates or changes a connector, as `PUT /connectors/{name}/config` does. On Kafka, only the leader can.
    pub async fn put_connector(
        &self,
        name: &str,
        config: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> anyhow::Result<()> {
        let connector =
            ProposedConnector { name: name.to_owned(), config: config_of(config), initial_state: TargetState::Running };
        let (worker, proposal) = (self.worker.clone(), Proposal { connectors: vec![connector], ..Proposal::default() });
        // A change that has begun is finished, also if the caller stops waiting.
        let applied = self.runtime.spawn(async move { worker.apply(proposal).await }).await?;
        applied.map(drop).map_err(|refusal| anyhow!("{refusal}"))
    }

    /// Each task's entry in `GET /connectors/{name}/status`.
    pub async fn tasks(&self, connector: &str) -> Vec<Json> {
        self.worker.reports(Some(connector)).await.tasks(connector)
    }

    /// Ends the tasks, and waits for them.
    pub async fn stop(self) -> anyhow::Result<()> {
        drop(self.stop);
        self.running.await?
    }
}
