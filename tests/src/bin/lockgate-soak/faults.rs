//! Inflicts the faults of one storm.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use lockgate_tests::{Process, Trip};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::World;
use crate::dice::Dice;
use crate::pipelines::wait_for_new_transfers;
use crate::plan::{Fault, Link, Step, Victim};
use crate::servers::Server;
use crate::workers::{Member, SESSION_TIMEOUT};

/// How long a failpoint stays armed after the storm's last fault has begun.
const ARMED_FOR: Duration = Duration::from_secs(6);
/// A worker that wakes is not chosen as a victim for this long, so that it can report a late write to MongoDB.
const WAKING_GRACE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(1500);

pub struct Weather<'a> {
    world: &'a World,
    started: Instant,
    last_step: Duration,
    is_alone: bool,
    /// The workers and failpoints that a fault is using.
    taken: RefCell<BTreeSet<String>>,
    /// One for the broker, the source's two servers, the target and MongoDB.
    servers: [Mutex<()>; 4],
}

struct Taken<'a>(&'a RefCell<BTreeSet<String>>, String);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().remove(&self.1);
    }
}

impl<'a> Weather<'a> {
    pub fn new(world: &'a World, storm: &[Step]) -> Self {
        Self {
            world,
            started: Instant::now(),
            last_step: storm.last().map_or(Duration::ZERO, |step| step.at),
            is_alone: storm.len() == 1,
            taken: RefCell::default(),
            servers: Default::default(),
        }
    }

    /// Returns when the fault is over. It waits for a victim that is down or in another fault, and is left out if
    /// the storm ends first, or if its failpoint is not reached.
    pub async fn inflict(&self, step: &Step) -> bool {
        sleep_until(self.started + step.at).await;
        while self.try_inflict(step.fault, &mut step.dice.clone()).await.is_none() {
            if Instant::now() > self.started + self.last_step {
                return false;
            }
            sleep(RETRY_PAUSE).await;
        }
        self.world.journal.note(&format!("over: {}", step.fault));
        self.world.journal.count_fault(step.fault.to_string());
        true
    }

    async fn try_inflict(&self, fault: Fault, dice: &mut Dice) -> Option<()> {
        let World { servers, journal, .. } = self.world;
        let begin = |victim: &str| journal.note(&format!("{fault} {victim}"));
        match fault {
            Fault::Kill(victim) | Fault::LongKill(victim) | Fault::Terminate(victim) => {
                let (member, process, _taken) = self.choose(victim, dice)?;
                begin(&member.name);
                member.stays_down.set(true);
                process.signal(if matches!(fault, Fault::Terminate(_)) { libc::SIGTERM } else { libc::SIGKILL });
                let has_ended = async || process.exit_status().ok_or_else(|| "it still runs".to_owned());
                journal.insist(&format!("{} to end", member.name), has_ended).await;
                if !matches!(fault, Fault::Kill(_)) {
                    self.absence(fault, self.is_alone || matches!(fault, Fault::LongKill(_)), dice).await;
                }
                member.stays_down.set(false);
            }
            Fault::ShortFreeze(victim) | Fault::LongFreeze(victim) => {
                let (member, process, _taken) = self.choose(victim, dice)?;
                begin(&member.name);
                process.signal(libc::SIGSTOP);
                self.stay_frozen(&process, fault, matches!(fault, Fault::LongFreeze(_)), dice).await;
            }
            Fault::Cut(link, cut) => {
                let worker = dice.below(servers.kafka_links.len());
                let (proxy, longest_ms) = match link {
                    Link::Kafka => (&servers.kafka_links[worker], 2 * SESSION_TIMEOUT.as_millis() as u64),
                    Link::Peers => (&self.world.cluster.members[worker].link, 8000),
                    Link::Source => (servers.source_link(), 4000),
                    Link::Target => (&servers.target_link, 4000),
                    Link::Mongo => (&servers.mongo_link, 4000),
                };
                (!proxy.is_cut()).then_some(())?;
                begin(if matches!(link, Link::Kafka | Link::Peers) {
                    &self.world.cluster.members[worker].name
                } else {
                    ""
                });
                proxy.cut(cut, dice.millis(100..longest_ms)).await;
            }
            Fault::Restart(server) | Fault::Crash(server) => {
                let _turn = self.lock_of(server).try_lock().ok()?;
                begin("");
                servers.restart(server, matches!(fault, Fault::Crash(_))).await;
            }
            Fault::Promotion => {
                let _turn = self.lock_of(Server::Primary).lock().await;
                begin("");
                servers.promote().await;
            }
            Fault::FullDisk => {
                let (member, process, _taken) = self.choose(Victim::Edge, dice)?;
                let wal_bytes = member.folder.path().join("data/log.sqlite-wal").metadata().ok()?.len();
                // Any write fails, the worker's own log's too; or one is cut short near the end of the file.
                let limit = if dice.below(2) == 0 { 0 } else { wal_bytes.min(1 << 20) + dice.below(20_000) as u64 };
                begin(&format!("at {limit} bytes"));
                process.limit_file_size(Some(limit));
                sleep(dice.millis(1000..4000)).await;
                process.limit_file_size(None);
            }
            Fault::Failpoint(point, trip) => {
                let _armed = self.take(point)?;
                let (member, process) = self.trip(fault, point, trip, dice).await?;
                begin(&member.name);
                if let (Trip::Freeze, Some(process)) = (trip, process) {
                    let _taken = self.take(&member.name);
                    let is_long = member.name != self.world.edge.name && (self.is_alone || dice.below(3) > 0);
                    self.stay_frozen(&process, fault, is_long, dice).await;
                }
            }
        }
        Some(())
    }

    fn lock_of(&self, server: Server) -> &Mutex<()> {
        &self.servers[match server {
            Server::Broker => 0,
            Server::Primary | Server::Standby => 1,
            Server::Target => 2,
            Server::Mongo => 3,
        }]
    }

    fn take(&self, name: &str) -> Option<Taken<'_>> {
        let is_free = self.taken.borrow_mut().insert(name.to_owned());
        is_free.then(|| Taken(&self.taken, name.to_owned()))
    }

    fn choose(&self, victim: Victim, dice: &mut Dice) -> Option<(&Member, Rc<Process>, Taken<'_>)> {
        let (members, leader) = (&self.world.cluster.members, self.world.cluster.leader.get());
        let mut candidates: Vec<&Member> = match victim {
            Victim::Edge => self.world.edge.members.iter().collect(),
            Victim::Leader => vec![&members[leader]],
            Victim::Follower => members[..leader].iter().chain(&members[leader + 1..]).collect(),
        };
        let first = dice.below(candidates.len().max(1));
        candidates.rotate_left(first);
        candidates.into_iter().find_map(|member| Some((member, member.process()?, self.take(&member.name)?)))
    }

    /// Gives the worker that reached the point, and its process unless that has ended.
    async fn trip(
        &self,
        fault: Fault,
        point: &str,
        trip: Trip,
        dice: &mut Dice,
    ) -> Option<(&Member, Option<Rc<Process>>)> {
        let World { cluster, edge, .. } = self.world;
        let is_at_edge = !self.is_alone && !fault.needs_opening() && dice.below(6) == 0;
        let site = if is_at_edge { edge } else { cluster };
        site.failpoints.arm(point, trip, if fault.needs_opening() { 1 } else { 1 + dice.below(3) as u32 });
        let deadline = self.started + self.last_step + ARMED_FOR;
        loop {
            if let Some(id) = site.failpoints.take_tripped(point) {
                let member = site.members.iter().find(|member| member.had_process(id))?;
                return Some((member, member.process().filter(|process| process.id() == id)));
            }
            if Instant::now() > deadline && site.failpoints.disarm(point) {
                return None;
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn stay_frozen(&self, process: &Process, fault: Fault, is_long: bool, dice: &mut Dice) {
        self.absence(fault, is_long, dice).await;
        process.signal(libc::SIGCONT);
        if is_long && !self.is_alone {
            sleep(WAKING_GRACE).await;
        }
    }

    /// How long a worker stays frozen or down. With no other fault about, a long absence lasts until the others
    /// have taken over, which is timed.
    async fn absence(&self, fault: Fault, is_long: bool, dice: &mut Dice) {
        let began = Instant::now();
        if is_long && self.is_alone && self.world.cluster.members.len() > 1 {
            wait_for_new_transfers(self.world).await;
            self.world.journal.recovered(Some(&format!("the start of {fault}")), began.elapsed());
        }
        sleep_until(began + if is_long { SESSION_TIMEOUT + dice.millis(1000..6000) } else { dice.millis(500..3000) })
            .await;
    }
}
