//! The registry in a cluster. Every worker holds all of it, and what a task has to write is an errand for the leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};

use async_trait::async_trait;
use lockgate_connector::Result;
use serde::{Deserialize, Serialize};

use super::{BuiltIn, Entry, Refusal, Registration, Spelling, Turn, stored};
use crate::Registry;
use crate::references::Source;

/// What the registry needs of the other workers.
#[async_trait]
pub trait Peers: Send + Sync {
    /// Takes in all that was written before this call.
    async fn catch_up(&self) -> Result<()>;

    /// Has the leader call [`Registry::run_errand`], and takes in what it wrote.
    async fn send(&self, errand: Errand) -> Result<()>;

    /// [`Registry::leased_ids`] of all the others.
    async fn leased_ids(&self) -> Result<BTreeSet<u32>>;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Errand(pub(super) Write);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Write {
    Register {
        subject: String,
        source: Source,
    },
    /// It is passed over if the key no longer holds `before`.
    Replace {
        key: String,
        before: Option<String>,
        after: String,
    },
}

/// While it is held, the registry writes nothing.
pub struct Standstill(Turn);

impl Standstill {
    /// Applies another worker's writes: the present values of keys that [`Registry::stores`].
    pub fn take_in(&self, news: BTreeMap<String, Option<String>>) -> Result<()> {
        Ok(stored::apply(&mut self.0.registry.catalog.write().unwrap_or_else(PoisonError::into_inner), news)?)
    }
}

impl Registry {
    pub fn set_peers(&self, peers: Box<dyn Peers>) {
        _ = self.built_in.peers.set(peers);
    }

    pub fn stores(key: &str) -> bool {
        key.starts_with(stored::PREFIX)
    }

    pub async fn standstill(&self) -> Standstill {
        let registry = self.built_in.clone();
        Standstill(Turn { ledger: registry.ledger.clone().lock_owned().await, registry })
    }

    pub async fn run_errand(&self, errand: Errand) -> Result<()> {
        Ok(self.built_in.write(errand.0).await?)
    }

    /// The ids that this worker's encoders write.
    pub fn leased_ids(&self) -> BTreeSet<u32> {
        self.built_in.leased_ids()
    }
}

impl BuiltIn {
    pub async fn catch_up(&self) -> Result<()> {
        if let Some(peers) = self.peers.get() {
            peers.catch_up().await?;
            // Others can read a write of this worker's before it shows here, which is when its turn ends.
            let ledger = self.ledger.clone();
            tokio::spawn(async move { drop(ledger.lock().await) }).await.map_err(Refusal::from)?;
        }
        Ok(())
    }

    pub(super) async fn have_written(self: &Arc<Self>, write: Write) -> Result<()> {
        match self.peers.get() {
            Some(peers) => peers.send(Errand(write)).await,
            None => Ok(self.write(write).await?),
        }
    }

    async fn write(self: &Arc<Self>, write: Write) -> Result<(), Refusal> {
        match write {
            Write::Register { subject, source } => {
                let gathering = self.catalog().gather(&source)?;
                let entry = Entry::read(source, gathering, Spelling::Given).map_err(Refusal::invalid_schema)?;
                self.register(Registration::new(subject, entry)).await.map(drop)
            }
            Write::Replace { key, before, after } => {
                self.in_turn(|turn| async move {
                    let log = &turn.registry.log;
                    if log.load_state(&key).await?.remove(&key) == before {
                        log.put_state(&key, Some(&after)).await?;
                    }
                    // Without this the block would take only a part of the turn, and not its lock.
                    drop(turn);
                    Ok(())
                })
                .await
            }
        }
    }
}
