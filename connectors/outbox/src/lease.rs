//! One owner at a time.
//!
//! The lease is on the whole table and not for each destination: `SENT` means that all of one list have an event, so
//! two relays with different lists would each finish what the other still needs.
//!
//! A task may cut short the lease of its own predecessor, whose last writes a database may then still take. Those know
//! nothing of a destination that has been added, so in that case the task waits until the lease is given up or expires.

use std::time::Duration;

use lockgate_connector::{Destination, Error, Result, Tenure};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::store::{Fence, LEASE_FORMAT, Lease, Store};

const RENEWALS_IN_A_LEASE: u32 = 4;
const STANDBY_INTERVAL: Duration = Duration::from_millis(250);
/// For a predecessor to note what it has delivered, which would otherwise be sent again.
const COURTESY: Duration = Duration::from_secs(1);

pub struct Claim<'a> {
    pub holder: &'a str,
    pub tenure: &'a dyn Tenure,
    pub to: &'a Destination,
    pub time: Duration,
}

pub struct Tenancy {
    time: Duration,
    /// With the moment before it was renewed.
    fence: Mutex<(Fence, Option<Instant>)>,
}

impl Claim<'_> {
    /// Waits for the lease, and says meanwhile who has it.
    pub async fn wait(&self, store: &impl Store, tell: impl Fn(String)) -> Result<Tenancy> {
        let mut found = store.lease().await?;
        let (start, mut has_told) = (Instant::now(), false);
        loop {
            let mut cut_short = false;
            match &found {
                Some(lease) if lease.format != LEASE_FORMAT => {
                    let format = lease.format;
                    return Err(Error::Fatal(format!("its lease has format {format}; run a newer release")));
                }
                Some(Lease { holder, epoch, until_ms, .. }) if holder == self.holder => {
                    let fence = Fence { holder: holder.clone(), epoch: *epoch, until_ms: *until_ms };
                    return Ok(Tenancy { time: self.time, fence: Mutex::new((fence, None)) });
                }
                Some(lease) if lease.owner == self.tenure.owner() => {
                    // A predecessor that wakes must not take the lease back.
                    self.tenure.prove().await?;
                    let knows_all = self.to.all.iter().all(|name| lease.destinations.contains(name));
                    cut_short = knows_all && start.elapsed() > COURTESY;
                }
                Some(rival) => self.refuse_to_stand_in_for(rival)?,
                None => {}
            }
            store.take_lease(&self.successor_of(found.as_ref()), self.time, cut_short).await?;
            found = store.lease().await?;
            if let Some(rival) = found.as_ref().filter(|lease| lease.holder != self.holder) {
                if rival.owner != self.tenure.owner() && !std::mem::replace(&mut has_told, true) {
                    tell(format!("standing by: the outbox is leased to the relay {}", rival.owner));
                }
                sleep(STANDBY_INTERVAL).await;
            }
        }
    }

    fn successor_of(&self, lease: Option<&Lease>) -> Lease {
        Lease {
            format: LEASE_FORMAT,
            owner: self.tenure.owner().to_owned(),
            holder: self.holder.to_owned(),
            epoch: lease.map_or(1, |lease| lease.epoch + 1),
            destinations: self.to.all.clone(),
            until_ms: 0,
        }
    }

    /// Also once its lease has expired: it may only be restarting, or waiting for its broker.
    fn refuse_to_stand_in_for(&self, rival: &Lease) -> Result<()> {
        match rival.destinations.iter().find(|name| !self.to.all.contains(name)) {
            Some(name) => Err(Error::Fatal(format!(
                "the relay {} delivers it to {name}, which would miss events if this one took over; list every \
                 destination in one `relay`, or if that relay is gone for good, delete this outbox's entry in \
                 lockgate_outbox_leases and restart this one",
                rival.owner
            ))),
            None => Ok(()),
        }
    }
}

impl Tenancy {
    /// Has most of its time left. It is asked for before each send and each write, so a relay that has stalled learns
    /// of its successor first.
    pub async fn fence(&self, store: &impl Store) -> Result<Fence> {
        let mut guard = self.fence.lock().await;
        let (fence, renewed) = &mut *guard;
        if renewed.is_none_or(|renewed| renewed.elapsed() >= self.time / RENEWALS_IN_A_LEASE) {
            let asked = Instant::now();
            let lost = || Error::Transient("another relay has taken its lease".to_owned());
            fence.until_ms = store.renew_lease(fence, self.time).await?.ok_or_else(lost)?;
            *renewed = Some(asked);
        }
        Ok(fence.clone())
    }

    /// Only while no lane has a fence.
    pub async fn give_up(&self, store: &impl Store) -> Result<()> {
        store.renew_lease(&self.fence.lock().await.0, Duration::ZERO).await.map(drop)
    }

    /// Ends only with a fault.
    pub async fn keep(&self, store: &impl Store) -> Result<()> {
        loop {
            self.fence(store).await?;
            sleep(self.time / RENEWALS_IN_A_LEASE).await;
        }
    }
}
