//! The built-in registry. An id never has two meanings, because:
//!
//! - it is loaded before it exists, so nothing is served from a part of the state;
//! - writes take turns, and each is checked against all that came before it;
//! - a change is one entry in the log, and shows in memory only once it is durable;
//! - a write that failed may still have happened, so its id stays spent and the next write first
//!   reloads the state;
//! - a write runs to its end even if its caller goes away, so none is in flight during a reload.

mod catalog;
mod refusal;
mod stored;

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use lockgate_log::Log;
use lockgate_schemas::avro::{AvroSchema, Compatibility, Incompatibility};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinHandle;

pub(crate) use self::catalog::{Catalog, Identity, Version};
pub(crate) use self::refusal::{Code, Refusal};
use self::stored::Write;

/// A topic's name and a record's fit several times over.
const MAX_SUBJECT_BYTES: usize = 1024;

pub(crate) struct BuiltIn {
    log: Arc<dyn Log>,
    catalog: RwLock<Catalog>,
    turn: Mutex<Turn>,
}

struct Turn {
    highest_spent_id: u32,
    /// Whether the log may hold a write that the catalog lacks.
    in_doubt: bool,
}

impl BuiltIn {
    pub async fn load(log: Arc<dyn Log>) -> Result<Arc<Self>, Refusal> {
        let catalog = RwLock::new(stored::load(&*log).await?);
        Ok(Arc::new(Self { log, catalog, turn: Mutex::new(Turn { highest_spent_id: 0, in_doubt: false }) }))
    }

    pub fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn catalog_mut(&self) -> RwLockWriteGuard<'_, Catalog> {
        self.catalog.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds `schema` as the subject's next version, unless the subject already has it.
    pub async fn register(self: &Arc<Self>, subject: &str, schema: Arc<AvroSchema>) -> Result<Version, Refusal> {
        check_subject(subject)?;
        let identity = Identity::of(&schema);
        if let Ok(known) = self.catalog().look_up(subject, &identity) {
            return Ok(known);
        }
        let (this, subject) = (self.clone(), subject.to_owned());
        finish(tokio::spawn(async move { this.add_version(&subject, schema, &identity).await })).await?
    }

    async fn add_version(
        &self,
        subject: &str,
        schema: Arc<AvroSchema>,
        identity: &Identity,
    ) -> Result<Version, Refusal> {
        let mut turn = self.take_turn().await?;
        if let Ok(known) = self.catalog().look_up(subject, identity) {
            return Ok(known);
        }
        let level = self.catalog().level(Some(subject));
        let history = self.catalog().history(subject);
        let reasons = check(level, schema.clone(), history).await?;
        if !reasons.is_empty() {
            return Err(Refusal::incompatible(subject, level, &reasons));
        }
        let version = {
            let catalog = self.catalog();
            let id = catalog.id_of(identity).unwrap_or_else(|| {
                turn.highest_spent_id = turn.highest_spent_id.max(catalog.highest_id()) + 1;
                turn.highest_spent_id
            });
            let number = catalog.version(subject, None).map_or(1, |latest| latest.number + 1);
            Version { number, id, schema: catalog.schema(id).unwrap_or(schema) }
        };
        self.store(&mut turn, Write::version(subject, &version)).await?;
        self.catalog_mut().add(subject, version.clone());
        tracing::info!(subject, version = version.number, id = version.id, "registered a schema");
        Ok(version)
    }

    /// Sets or removes a subject's level, or the global one, and gives the level that it replaced.
    pub async fn set_level(
        self: &Arc<Self>,
        subject: Option<String>,
        level: Option<Compatibility>,
    ) -> Result<Option<Compatibility>, Refusal> {
        subject.as_deref().map_or(Ok(()), check_subject)?;
        let this = self.clone();
        let write = tokio::spawn(async move {
            let mut turn = this.take_turn().await?;
            let before = this.catalog().own_level(subject.as_deref());
            if before != level {
                this.store(&mut turn, Write::level(subject.as_deref(), level)).await?;
                this.catalog_mut().set_level(subject, level);
            }
            Ok(before)
        });
        finish(write).await?
    }

    async fn take_turn(&self) -> Result<MutexGuard<'_, Turn>, Refusal> {
        let mut turn = self.turn.lock().await;
        if turn.in_doubt {
            let reloaded = stored::load(&*self.log).await?;
            *self.catalog_mut() = reloaded;
            turn.in_doubt = false;
        }
        Ok(turn)
    }

    async fn store(&self, turn: &mut Turn, write: Write) -> Result<(), Refusal> {
        let outcome = self.log.put_state(&write.key, write.value.as_deref()).await;
        turn.in_doubt = outcome.is_err();
        Ok(outcome?)
    }
}

/// Checks on a thread of its own, so that large schemas hold up no other request.
pub(crate) async fn check(
    level: Compatibility,
    schema: Arc<AvroSchema>,
    history: Vec<Arc<AvroSchema>>,
) -> Result<Vec<Incompatibility>, Refusal> {
    finish(tokio::task::spawn_blocking(move || level.check(&schema, &history))).await
}

async fn finish<T>(task: JoinHandle<T>) -> Result<T, Refusal> {
    task.await.map_err(|error| Code::StoreUnavailable.because(format!("the schema registry was interrupted: {error}")))
}

fn check_subject(subject: &str) -> Result<(), Refusal> {
    if subject.is_empty() || subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control) {
        let rule = format!("a subject has 1 to {MAX_SUBJECT_BYTES} bytes and no control characters");
        return Err(Code::InvalidSubject.because(rule));
    }
    if subject.starts_with(":.") {
        return Err(Code::InvalidSubject.because("schema contexts are not supported; leave out the :.context: prefix"));
    }
    Ok(())
}
