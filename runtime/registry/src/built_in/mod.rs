//! The built-in registry. An id never has two meanings, because:
//!
//! - it is loaded before it exists, so nothing is served from a part of the state;
//! - writes take turns, and each is checked against all that came before it;
//! - registrations that share a write differ in subject and schema, so none bears on another;
//! - a change is one entry in the log, and shows in memory only once it is durable;
//! - a write that failed may still have happened, so its id stays spent and the next write first
//!   reloads the state;
//! - a write that has begun runs to its end even if its caller goes away, so none is in flight during a reload;
//! - a schema that is deleted for good leaves its fingerprint under its id;
//! - a version stays for as long as another one refers to it.

mod catalog;
mod deletion;
mod entry;
mod refusal;
mod registration;
mod settings;
mod shared;
mod stored;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak};

use lockgate_failpoints::failpoint;
use lockgate_log::Log;
use lockgate_schemas::avro::{AvroSchema, Compatibility, Incompatibility};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) use self::catalog::{Catalog, Scope, Version};
pub(crate) use self::deletion::Deletion;
pub(crate) use self::entry::{Entry, Spelling, fingerprint};
pub(crate) use self::refusal::{Code, Refusal};
use self::registration::Waiting;
pub(crate) use self::registration::{Lease, Registration};
pub(crate) use self::settings::{Mode, Settings, SubjectConfig};
use self::shared::Write;
pub use self::shared::{Errand, Peers, Standstill};
use self::stored::Change;

/// A topic's name and a record's fit several times over.
const MAX_SUBJECT_BYTES: usize = 1024;

pub(crate) struct BuiltIn {
    log: Arc<dyn Log>,
    catalog: RwLock<Catalog>,
    ledger: Arc<Mutex<Ledger>>,
    /// The registrations that wait for a turn, oldest first.
    waiting: std::sync::Mutex<VecDeque<Waiting>>,
    /// The ids that encoders write.
    leases: std::sync::Mutex<HashMap<u32, Weak<()>>>,
    peers: OnceLock<Box<dyn Peers>>,
}

/// What writers know beyond the catalog.
#[derive(Default)]
struct Ledger {
    highest_spent_id: u32,
    /// Whether the log may hold a write that the catalog lacks.
    in_doubt: bool,
}

/// The right to write.
struct Turn {
    registry: Arc<BuiltIn>,
    ledger: OwnedMutexGuard<Ledger>,
}

impl BuiltIn {
    pub async fn load(log: Arc<dyn Log>) -> Result<Arc<Self>, Refusal> {
        let catalog = RwLock::new(stored::load(&*log).await?);
        Ok(Arc::new(Self {
            log,
            catalog,
            ledger: Arc::default(),
            waiting: Default::default(),
            leases: Default::default(),
            peers: OnceLock::new(),
        }))
    }

    pub fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn log_id(&self) -> &str {
        self.log.id()
    }

    /// Changes a subject's settings, or the global ones for `None`, and gives those from before.
    pub async fn change_settings(
        self: &Arc<Self>,
        subject: Option<String>,
        change: impl FnOnce(&Catalog, &mut Settings) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<Settings, Refusal> {
        subject.as_deref().map_or(Ok(()), check_subject)?;
        let subject = subject.unwrap_or_default();
        self.in_turn(|mut turn| async move {
            let before = turn.catalog().own_settings(&subject);
            let mut after = before.clone();
            change(&turn.catalog(), &mut after)?;
            if after.config != before.config {
                turn.catalog().require_mode(&subject, &[Mode::ReadWrite, Mode::Import])?;
                after.config.alias.as_deref().map_or(Ok(()), check_subject)?;
            }
            if after != before {
                turn.store(vec![Change::Set(subject, after)]).await?;
            }
            Ok(before)
        })
        .await
    }

    /// Changes what is stored for this sink and subject, and gives it with what `change` gave.
    /// `change` runs again if another task was quicker.
    pub async fn update_learnt<T: Default + Serialize + DeserializeOwned, R>(
        self: &Arc<Self>,
        sink: &str,
        subject: &str,
        change: impl Fn(&mut T) -> R,
    ) -> lockgate_connector::Result<(T, R)> {
        let key = format!("first-reads/{}", serde_json::json!([sink, subject]));
        self.catch_up().await?;
        let stored =
            async || self.log.load_state(&key).await.map(|mut state| state.remove(&key)).map_err(Refusal::from);
        loop {
            let before = stored().await?;
            let mut learnt = before.as_ref().map_or_else(|| Ok(T::default()), |text| stored::from_text(&key, text))?;
            let outcome = change(&mut learnt);
            let after = stored::to_text(&learnt);
            if before.as_ref() != Some(&after) {
                self.have_written(Write::Replace { key: key.clone(), before, after: after.clone() }).await?;
            }
            if stored().await? == Some(after) {
                return Ok((learnt, outcome));
            }
        }
    }

    fn leased_ids(&self) -> BTreeSet<u32> {
        let leases = self.leases.lock().unwrap_or_else(PoisonError::into_inner);
        leases.iter().filter(|(_, lease)| lease.strong_count() > 0).map(|(id, _)| *id).collect()
    }

    async fn in_turn<T, F>(self: &Arc<Self>, write: impl FnOnce(Turn) -> F + Send + 'static) -> Result<T, Refusal>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Refusal>> + Send + 'static,
    {
        let registry = self.clone();
        let task = tokio::spawn(async move {
            let mut ledger = registry.ledger.clone().lock_owned().await;
            if ledger.in_doubt {
                let reloaded = stored::load(&*registry.log).await?;
                *registry.catalog.write().unwrap_or_else(PoisonError::into_inner) = reloaded;
                ledger.in_doubt = false;
            }
            write(Turn { registry, ledger }).await
        });
        task.await?
    }
}

impl Turn {
    fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.registry.catalog()
    }

    async fn store(&mut self, changes: Vec<Change>) -> Result<(), Refusal> {
        let entries = changes.iter().map(Change::to_write).collect();
        failpoint!("schema.register.before");
        let outcome = self.registry.log.put_states(entries).await;
        failpoint!("schema.register.after");
        self.ledger.in_doubt = outcome.is_err();
        outcome?;
        let mut catalog = self.registry.catalog.write().unwrap_or_else(PoisonError::into_inner);
        changes.into_iter().for_each(|change| change.apply(&mut catalog));
        Ok(())
    }
}

/// Checks on a thread of its own, so that large schemas hold up no other request.
pub(crate) async fn check<T: Send + 'static>(
    level: Compatibility,
    new: T,
    history: Vec<T>,
    schema_of: fn(&T) -> Arc<AvroSchema>,
) -> Result<Vec<Incompatibility>, Refusal> {
    let check = move || {
        let judged = &history[history.len().saturating_sub(level.depth())..];
        level.check(&schema_of(&new), &Vec::from_iter(judged.iter().map(schema_of)))
    };
    Ok(tokio::task::spawn_blocking(check).await?)
}

pub(crate) fn check_subject(subject: &str) -> Result<(), Refusal> {
    if subject.is_empty() || subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control) {
        let rule = format!("a subject has 1 to {MAX_SUBJECT_BYTES} bytes and no control characters");
        return Err(Code::InvalidSubject.because(rule));
    }
    if subject.starts_with(":.") {
        return Err(
            Code::InvalidSubject.because("only the default context is supported; leave out the :.context: prefix")
        );
    }
    Ok(())
}
