//! A worker's time in its group, from joining to leaving, and its terms as the leader.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use lockgate_failpoints::failpoint;
use lockgate_log::Standing;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Cluster;
use super::calls::Delegation;
use crate::config::scrub;
use crate::worker::{Refusal, Worker};

/// Kafka tells nobody who has joined or left, so the leader asks this often.
const ROLL_CALL: Duration = Duration::from_millis(250);
/// Kafka forgets a transactional id that is idle for a week.
const LONGEST_TERM: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a worker that is leaving waits for its tasks, and for a change that it is making.
const HAND_OVER_TIME: Duration = Duration::from_secs(1);
const LEAVE_TIME: Duration = Duration::from_secs(2);

impl Worker {
    /// Returns when `stop` is cancelled and the others can take over, or when it cannot go on.
    pub(in crate::worker) async fn take_part(&self, cluster: &Cluster, stop: &CancellationToken) -> anyhow::Result<()> {
        self.services.registry.set_peers(Box::new(Delegation(Arc::downgrade(&self.shared()))));
        let membership = cluster.state.join(&self.url, cluster.session).await?;
        let (mut standing, mut fault) = (membership.standing.clone(), cluster.fault.subscribe());
        let refusal = async {
            let refused = standing.wait_for(|standing| matches!(standing, Standing::Refused(_))).await;
            match refused.as_deref() {
                Ok(Standing::Refused(cause)) => cause.clone(),
                _ => "the group's client has ended".to_owned(),
            }
        };
        let fault = async { fault.wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone()) };
        let outcome = tokio::select! {
            never = self.follow(cluster) => match never {},
            never = self.lead_while_chosen(cluster, membership.standing.clone()) => match never {},
            never = self.open_once_admitted(membership.standing.clone()) => match never {},
            cause = refusal => Err(anyhow!(cause)),
            cause = fault => Err(anyhow!(cause.unwrap_or_default())),
            () = stop.cancelled() => Ok(()),
        };
        drop(standing);
        self.ready.send_replace(false);
        cluster.in_office.store(false, Ordering::SeqCst);
        self.set_open(false);
        _ = timeout(HAND_OVER_TIME, async { tokio::join!(self.runner.ended(None), self.control()) }).await;
        cluster.state.resign();
        _ = timeout(LEAVE_TIME, membership.leave()).await;
        // The leader will ask whether the tasks have ended, and would wait for an address that has gone silent.
        let relieved = async {
            while !self.peers().is_empty() && self.catalog().placement.slots().any(|(.., slot)| slot.worker == self.url)
            {
                sleep(ROLL_CALL / 5).await;
                _ = self.catch_up().await;
            }
        };
        _ = timeout(LEAVE_TIME, relieved).await;
        outcome
    }

    /// Tasks wait for the join, which is what shows that no other worker has this address.
    async fn open_once_admitted(&self, standing: watch::Receiver<Standing>) -> Infallible {
        while *standing.borrow() == Standing::Outside || self.catch_up().await.is_err() {
            sleep(ROLL_CALL / 10).await;
        }
        self.set_open(true);
        loop {
            let placement = self.catalog().placement.clone();
            if placement.workers.contains(&self.url) && (placement.leader != self.url || self.leads()) {
                break;
            }
            sleep(ROLL_CALL / 10).await;
        }
        self.ready.send_replace(true);
        std::future::pending().await
    }

    async fn lead_while_chosen(&self, cluster: &Cluster, mut standing: watch::Receiver<Standing>) -> Infallible {
        let (latest, mut term_began, mut complaint) = (standing.clone(), Instant::now(), None);
        loop {
            let is_chosen = *standing.borrow_and_update() == Standing::Chosen;
            let govern = async {
                let members = cluster.state.members().await?;
                // A worker that wakes has yet to hear that it was dropped, and must not fence its successor.
                if !members.contains(&self.url) || *latest.borrow() != Standing::Chosen {
                    return Ok(());
                }
                if !cluster.state.leads() || term_began.elapsed() > LONGEST_TERM {
                    self.take_office(cluster).await?;
                    term_began = Instant::now();
                }
                self.rebalance(members).await?;
                cluster.in_office.store(true, Ordering::SeqCst);
                Ok::<_, Refusal>(())
            };
            if is_chosen {
                let trouble = govern.await.err().map(|refusal| refusal.to_string());
                if let Some(cause) = trouble.as_ref().filter(|_| trouble != complaint) {
                    tracing::warn!("cannot lead for now: {cause}");
                }
                complaint = trouble;
            } else {
                cluster.state.resign();
            }
            if let Ok(Err(_ended)) = timeout(ROLL_CALL, standing.changed()).await {
                return std::future::pending().await;
            }
        }
    }

    /// No change is under way meanwhile, so none is decided in one term and written in another.
    async fn take_office(&self, cluster: &Cluster) -> Result<(), Refusal> {
        cluster.in_office.store(false, Ordering::SeqCst);
        let (mut control, standstill) = (self.control().await, self.services.registry.standstill().await);
        failpoint!("term.begin.before");
        cluster.state.lead().await?;
        control.absorb(cluster, &standstill).await;
        control.state.in_doubt = None;
        if let Some(fault) = cluster.fault.borrow().clone() {
            cluster.state.resign();
            return Err(Refusal::Failed(scrub(&fault)));
        }
        failpoint!("term.begin.after");
        Ok(())
    }
}
