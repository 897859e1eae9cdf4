//! One owner at a time.
//!
//! The lease is on the whole table and not for each destination: `SENT` means that all of one list have an event, so
//! two relays with different lists would each finish what the other still needs.

use std::time::Duration;

use lockgate_connector::{Destination, Error, Result, Tenure};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::store::{Fence, LEASE_FORMAT, Lease, Store};

const RENEWALS_IN_A_LEASE: u32 = 4;
const STANDBY_INTERVAL: Duration = Duration::from_millis(500);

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
        let mut has_told = false;
        loop {
            match &found {
                Some(lease) if lease.format != LEASE_FORMAT => {
                    let format = lease.format;
                    return Err(Error::Fatal(format!("its lease has format {format}; run a newer release")));
                }
                Some(Lease { holder, epoch, until_ms, .. }) if holder == self.holder => {
                    let fence = Fence { holder: holder.clone(), epoch: *epoch, until_ms: *until_ms };
                    return Ok(Tenancy { time: self.time, fence: Mutex::new((fence, None)) });
                }
                // A task need not wait out its predecessor, but a predecessor that wakes must not take the lease back.
                Some(lease) if lease.owner == self.tenure.owner() => self.tenure.prove().await?,
                _ => {}
            }
            store.take_lease(&self.successor_of(found.as_ref()), self.time).await?;
            let before = std::mem::replace(&mut found, store.lease().await?);
            if let Some(rival) = found.as_ref().filter(|lease| lease.holder != self.holder) {
                if before.as_ref().is_some_and(|before| before.until_ms != rival.until_ms) {
                    self.refuse_to_stand_in_for(rival)?;
                }
                if !std::mem::replace(&mut has_told, true) {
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

    /// For a rival that is seen to be alive.
    fn refuse_to_stand_in_for(&self, rival: &Lease) -> Result<()> {
        match rival.destinations.iter().find(|name| !self.to.all.contains(name)) {
            Some(name) if rival.owner != self.tenure.owner() => Err(Error::Fatal(format!(
                "the running relay {} delivers it to {name}, which would miss events if this one took over; \
                 list every destination in one `relay`, or stop the other relay and restart this one",
                rival.owner
            ))),
            _ => Ok(()),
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

    /// Ends only with a fault.
    pub async fn keep(&self, store: &impl Store) -> Result<()> {
        loop {
            self.fence(store).await?;
            sleep(self.time / RENEWALS_IN_A_LEASE).await;
        }
    }
}
