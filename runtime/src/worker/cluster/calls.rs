//! What workers ask of one another. Every call may be repeated.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use axum::http::Method;
use futures_util::future::{BoxFuture, try_join_all};
use lockgate_connector::{Error, Result};
use lockgate_registry::Errand;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::time::{sleep, timeout};

use super::Vouched;
use super::following::is_governed;
use crate::config::Role;
use crate::task::LogResult;
use crate::worker::replay::Replay;
use crate::worker::{Worker, id_of};

/// It ends in the version of [`Call`].
pub const CALL_PATH: &str = "/cluster/calls/1";
const BRIEF: Duration = Duration::from_secs(2);
/// It outlasts an election after a leader was killed.
const LEADER_WAIT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// With `after`, the worker first reads the state up to there.
#[derive(Clone, Serialize, Deserialize)]
pub enum Call {
    Progress,
    Reports {
        after: i64,
        connector: Option<String>,
    },
    AwaitEnds {
        after: i64,
        connectors: Vec<String>,
    },
    LeasedIds {
        after: i64,
    },
    /// For the leader, as are the next. They answer with the position that covers their write.
    PutState {
        run: u64,
        keys: Vec<String>,
        text: String,
    },
    Registry(Errand),
    Replay(Replay),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub position: i64,
    leads: bool,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Unanswered {
    /// No connection was made.
    #[error("{0}")]
    Unreached(String),
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Refused(String),
    #[error("the task was recalled from this worker")]
    Recalled,
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        match error {
            Error::Transient(cause) => Self::Transient(cause),
            Error::Fatal(cause) | Error::Record(cause) => Self::Refused(cause),
        }
    }
}

impl Worker {
    pub fn answer(&self, call: Call) -> BoxFuture<'_, Result<Json, Unanswered>> {
        Box::pin(async move {
            match &call {
                Call::Reports { after, .. } | Call::AwaitEnds { after, .. } | Call::LeasedIds { after } => {
                    self.reach(*after).await?
                }
                Call::PutState { .. } | Call::Registry(_) | Call::Replay(_) if !self.leads() => {
                    return Err(Unanswered::Transient(format!("worker {} does not lead", id_of(&self.url))));
                }
                Call::Progress | Call::PutState { .. } | Call::Registry(_) | Call::Replay(_) => {}
            }
            Ok(match call {
                Call::Progress => json!(Progress { position: self.position(), leads: self.leads() }),
                Call::Reports { connector, .. } => json!(self.runner.reports(connector.as_deref())),
                Call::AwaitEnds { connectors, .. } => {
                    self.runner.ended(Some(&connectors)).await;
                    Json::Null
                }
                Call::LeasedIds { .. } => json!(self.services.registry.leased_ids()),
                Call::PutState { run, keys, text } => {
                    let is_placed =
                        self.catalog().placement.slots().any(|(.., slot)| slot.run == run && !slot.recalled);
                    if !is_placed || keys.iter().any(|key| is_governed(key)) {
                        return Err(Unanswered::Recalled);
                    }
                    let entries = keys.into_iter().map(|key| (key, Some(text.clone()))).collect();
                    self.services.log.put_states(entries).await.for_task()?;
                    json!(self.position())
                }
                Call::Replay(replay) => {
                    let replayed = self.control().await.replay(replay).await;
                    replayed.map_err(|refusal| Unanswered::Transient(refusal.to_string()))?;
                    json!(self.position())
                }
                Call::Registry(errand) => {
                    self.services.registry.run_errand(errand).await?;
                    json!(self.position())
                }
            })
        })
    }

    /// Calls a worker, which may be this one, with no limit on the time.
    pub(in crate::worker) async fn call<T: DeserializeOwned>(&self, worker: &str, call: Call) -> Result<T, Unanswered> {
        let failed = |error: reqwest::Error| {
            let kind = if error.is_connect() { Unanswered::Unreached } else { Unanswered::Transient };
            kind(format!("worker {} does not answer: {}", id_of(worker), anyhow::Error::new(error).root_cause()))
        };
        let answer = if worker == self.url {
            self.answer(call).await?
        } else {
            let body = serde_json::to_vec(&call).expect("a call is plain data").into();
            let request = Vouched { method: Method::POST, path: CALL_PATH.to_owned(), role: Role::Admin, body };
            let reply = self.send(self.signed(worker, &request).map_err(failed)?).await;
            let reply = reply.and_then(reqwest::Response::error_for_status).map_err(failed)?;
            reply.json::<Result<Json, Unanswered>>().await.map_err(failed)??
        };
        serde_json::from_value(answer).map_err(|_| Unanswered::Transient(format!("{} is no worker", id_of(worker))))
    }

    /// For a caller that would rather do without. A worker that has just been silent is not waited for again.
    pub(in crate::worker) async fn call_briefly<T: DeserializeOwned>(
        &self,
        worker: &str,
        call: Call,
    ) -> Result<T, Unanswered> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| worker != self.url) else {
            return self.call(worker, call).await;
        };
        let silences = || cluster.silences.lock().expect("nothing panics while it holds the silences");
        silences().retain(|_, since| since.elapsed() < BRIEF);
        if !silences().contains_key(worker) {
            match timeout(BRIEF, self.call(worker, call)).await {
                Ok(answer) => return answer,
                Err(_) => _ = silences().insert(worker.to_owned(), Instant::now()),
            }
        }
        Err(Unanswered::Transient(format!("worker {} does not answer", id_of(worker))))
    }

    /// A worker that has just said that it leads. During an election it waits for one.
    pub async fn find_leader(&self) -> Result<String> {
        let began = Instant::now();
        loop {
            let leader = if self.leads() { self.url.clone() } else { self.catalog().placement.leader.clone() };
            let cause = match self.call_briefly(&leader, Call::Progress).await {
                Ok(Progress { leads: true, .. }) => return Ok(leader),
                Err(cause) if !leader.is_empty() => cause.to_string(),
                _ => "Kafka has chosen none, or takes no writes".to_owned(),
            };
            if began.elapsed() > LEADER_WAIT {
                return Err(Error::Transient(format!("the cluster has no leader that can be reached: {cause}")));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns a moment after another worker has taken the lead, when an answer from `leader` is past hope.
    pub async fn deposed(&self, leader: &str) {
        while self.catalog().placement.leader == leader {
            sleep(RETRY_PAUSE).await;
        }
        sleep(BRIEF).await;
    }

    /// Has the leader write, and takes that in.
    pub(in crate::worker) async fn delegate(&self, call: Call) -> Result<()> {
        let began = Instant::now();
        loop {
            let leader = self.find_leader().await?;
            let answer = tokio::select! {
                answer = self.call(&leader, call.clone()) => answer,
                () = self.deposed(&leader), if leader != self.url => Err(Unanswered::Transient("the leader changed".into())),
                () = sleep(LEADER_WAIT) => Err(Unanswered::Transient(format!("the leader, {}, is silent", id_of(&leader)))),
            };
            match answer {
                Ok(position) => return self.reach(position).await,
                Err(Unanswered::Refused(cause)) => return Err(Error::Fatal(cause)),
                Err(cause) if matches!(cause, Unanswered::Recalled) || began.elapsed() > LEADER_WAIT => {
                    return Err(Error::Transient(cause.to_string()));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }
}

/// How the registry reaches the other workers.
pub(super) struct Delegation(pub Weak<Worker>);

impl Delegation {
    fn worker(&self) -> Result<Arc<Worker>> {
        self.0.upgrade().ok_or_else(|| Error::Transient("the worker is shutting down".to_owned()))
    }
}

#[async_trait]
impl lockgate_registry::Peers for Delegation {
    async fn catch_up(&self) -> Result<()> {
        self.worker()?.apart(|worker| async move { worker.catch_up().await }).await
    }

    async fn send(&self, errand: Errand) -> Result<()> {
        self.worker()?.apart(|worker| async move { worker.delegate(Call::Registry(errand)).await }).await
    }

    async fn leased_ids(&self) -> Result<BTreeSet<u32>> {
        let worker = self.worker()?;
        let ask = async |peer: String| {
            worker.call_briefly::<Vec<u32>>(&peer, Call::LeasedIds { after: worker.position() }).await
        };
        let answers = try_join_all(worker.peers().into_iter().map(ask)).await;
        Ok(answers.map_err(|cause| Error::Transient(cause.to_string()))?.into_iter().flatten().collect())
    }
}
