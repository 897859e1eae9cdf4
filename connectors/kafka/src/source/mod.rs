//! Reads the committed records of another cluster, outside any consumer group.

mod adoption;
mod offset;
mod task;
mod topics;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::advice::refuse;
use lockgate_connector::{
    Adopted, Connector, Error, Kind, Needs, OptionSpec, Options, Origin, Plugin, Result, Role, Source, SourceConnector,
    SourceContext, async_trait,
};
use lockgate_messaging::Route;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use crate::cluster::{self, Cluster, SERVERS, blocking};
use offset::Offset;
use task::Task;
use topics::Selection;

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(SERVERS, Kind::Text, "Brokers of the cluster to read, as `host:port,…`.").required(),
    OptionSpec::new("topics", Kind::List, "The topics to read, each as `name` or `from -> to`."),
    OptionSpec::new("topics.regex", Kind::Text, "Reads every topic whose whole name matches."),
    Route::TOPIC,
    OptionSpec::new("declare", Kind::Bool, "Creates the missing ones of `topics`.").default("false"),
    OptionSpec::new("when.consumers", Kind::Bool, "Reads a topic only while a destination has consumers for it.")
        .default("false"),
    OptionSpec::new(
        "refresh.interval.ms",
        Kind::Int { min: 100, max: 3_600_000 },
        "How often it looks for new topics and partitions.",
    )
    .default("5000"),
];

pub fn plugin() -> Plugin {
    Plugin {
        class: "KafkaSource",
        role: Role::Source,
        options: cluster::options(OPTIONS),
        configure: |options| Connector::Source(Arc::new(KafkaSource(Arc::new(Settings::read(options))))),
    }
}

struct KafkaSource(Arc<Settings>);

struct Settings {
    cluster: Cluster,
    selection: Selection,
    declares: bool,
    follows_demand: bool,
    refresh_interval: Duration,
    /// As the last task to start found it, and so before any record.
    cluster_id: Mutex<Option<String>>,
}

impl Settings {
    fn read(options: &Options) -> Self {
        if options.is_set("contracts") {
            options.reject("contracts", "a topic is no table to fill a contract from; remove it");
        }
        Self {
            cluster: Cluster::read(options),
            selection: Selection::read(options),
            declares: options.flag("declare"),
            follows_demand: options.flag("when.consumers"),
            refresh_interval: Duration::from_millis(options.int("refresh.interval.ms") as u64),
            cluster_id: Mutex::default(),
        }
    }
}

/// Leaves out the client's settings, which hold secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Settings").field("cluster_id", &self.cluster_id).finish_non_exhaustive()
    }
}

impl Origin for Settings {
    fn check_target(&self, cluster: &str, topic: &str) -> Result<()> {
        if self.cluster_id.lock().as_deref() != Some(cluster) || !self.selection.includes(topic) {
            return Ok(());
        }
        Err(Error::Fatal(format!(
            "it would write to topic `{topic}`, which it reads: both ends have the cluster id {cluster}. Check \
             bootstrap.servers, or give the copies a name that the source does not read"
        )))
    }
}

#[async_trait]
impl SourceConnector for KafkaSource {
    /// Brokers come and go, so it is the offset that says which cluster it is of.
    fn partition(&self) -> Json {
        json!({"source": "kafka"})
    }

    fn shown_offset(&self, stored: &Json) -> Result<Json> {
        Ok(Offset::read(stored)?.shown())
    }

    /// What is not named stays as it is.
    async fn adopt_offset(&self, given: Json, stored: Option<&Json>, _needs: &Needs) -> Result<Adopted> {
        let (settings, stored) = (self.0.clone(), stored.map(Offset::read).transpose()?);
        blocking(move || {
            let (brokers, cluster) = settings.cluster.connect()?;
            let topics = settings.selection.find(&brokers)?;
            let mut offset =
                stored.filter(|it| it.cluster == cluster).unwrap_or(Offset { cluster, ..Offset::default() });
            for (name, wanted) in given.as_object().into_iter().flatten() {
                adoption::change(&brokers, &topics, &mut offset, name, wanted)?;
            }
            Ok(Adopted { offset: Some(offset.to_json()), notes: Vec::new() })
        })
        .await
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn merge_offsets(&self, of_tasks: &[Json]) -> Result<Option<Json>> {
        Ok(Offset::merge(of_tasks)?.map(|offset| offset.to_json()))
    }

    fn reads_copies(&self) -> bool {
        true
    }

    fn origin(&self) -> Option<Arc<dyn Origin>> {
        Some(self.0.clone())
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        let settings = self.0.clone();
        let missing = blocking(move || {
            let found = settings.selection.find(&settings.cluster.connect()?.0)?;
            Ok(if settings.declares { Vec::new() } else { settings.selection.missing(&found) })
        });
        refuse(&missing.await?)
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(Task::open(self.0.clone(), context).await?))
    }
}
