//! An outbox as a source connector.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use lockgate_connector::{
    Backlog, Connector, Error, FailedEvent, Needs, Options, Result, Source, SourceConnector, SourceContext, async_trait,
};
use serde_json::{Value as Json, json};
use tokio::sync::{OwnedMutexGuard, RwLock};

use crate::lane;
use crate::settings::Settings;
use crate::store::{Counts, Database, Store};

/// Counting reads an index entry for each.
const MOST_COUNTED: u64 = 1_000_000;

/// What the lanes of all destinations have in common.
pub struct Shared {
    pub name: String,
    pub settings: Settings,
    pub holder: String,
    /// Each lane reads it while it may write to the outbox.
    pub at_work: RwLock<()>,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<CaughtUp>>>>,
}

/// The epoch of the lease under which a destination was last [caught up](Store::catch_up).
pub type CaughtUp = Option<i64>;

impl Shared {
    pub fn about(&self, error: Error) -> Error {
        error.context(format_args!("outbox {}", self.name))
    }

    /// Waits until the destination's last lane has noted what it had delivered.
    pub async fn turn_of(&self, destination: &str) -> OwnedMutexGuard<CaughtUp> {
        let turn =
            self.turns.lock().unwrap_or_else(PoisonError::into_inner).entry(destination.into()).or_default().clone();
        turn.lock_owned().await
    }
}

struct Outbox<D> {
    database: D,
    shared: Arc<Shared>,
}

/// `options` are declared by [`crate::specs`], with a `key.field` among the database's own.
pub fn source(options: &Options, database: impl Database) -> Connector {
    let shared = Shared {
        name: database.name(),
        settings: Settings::read(options),
        holder: uuid::Uuid::new_v4().to_string(),
        at_work: RwLock::default(),
        turns: Mutex::default(),
    };
    Connector::Source(Arc::new(Outbox { database, shared: Arc::new(shared) }))
}

impl<D: Database> Outbox<D> {
    async fn connect(&self) -> Result<D::Store> {
        self.database.connect().await.map_err(|error| self.shared.about(error))
    }
}

#[async_trait]
impl<D: Database> SourceConnector for Outbox<D> {
    fn partition(&self) -> Json {
        json!({"outbox": self.shared.name})
    }

    fn tracks_destinations(&self) -> bool {
        true
    }

    async fn failed_events(&self, after: Option<&str>, limit: usize) -> Result<Vec<FailedEvent>> {
        self.connect().await?.failed(after, limit).await
    }

    async fn resend(&self, ids: Option<&[String]>) -> Result<u64> {
        self.connect().await?.resend(ids).await
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        self.connect().await?.lease().await.map(drop).map_err(|error| self.shared.about(error))
    }

    async fn backlog(&self) -> Option<Backlog> {
        let Counts { pending, failed } = self.connect().await.ok()?.count(MOST_COUNTED).await.ok()?;
        let about = |count| if count < MOST_COUNTED { "" } else { "at least " };
        let note = format!("{}{pending} events are PENDING and {}{failed} FAILED", about(pending), about(failed));
        Some(Backlog { note, messages: Some(pending), ..Backlog::default() })
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let unrelayed = || Error::Fatal("an outbox needs destinations; name them in `relay`".to_owned());
        let to = context.destination.clone().ok_or_else(unrelayed)?;
        Ok(lane::start(self.connect().await?, self.shared.clone(), to, context))
    }
}
