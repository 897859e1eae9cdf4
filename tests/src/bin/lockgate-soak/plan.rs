//! Which faults come when. They are drawn like cards, so that each kind has its turn before any comes again.

use std::fmt;
use std::time::Duration;

use lockgate_tests::{POINTS, Trip};
use regex::Regex;

use crate::dice::Dice;
use crate::proxy::Cut;
use crate::servers::Server;

/// Only a new contract or source passes these.
const OPENING_POINTS: [&str; 4] = ["slot.create.", "snapshot.", "schema.register.", "config.write."];
/// It takes a slot that the server has invalidated, which would rightly stop the other sources too.
const UNREACHABLE_POINT: &str = "slot.drop.before";
/// In a storm of this size, a connector is deployed too.
const DEPLOYING_STORM: usize = 8;
const OPENINGS_A_STORM: usize = 4;
const STORMS_A_PROMOTION: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Victim {
    Follower,
    Leader,
    Edge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// Of one worker.
    Kafka,
    /// From the other workers to one.
    Peers,
    Source,
    Target,
    Mongo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It is back at once.
    Kill(Victim),
    /// It stays down for longer than the session timeout.
    LongKill(Victim),
    Terminate(Victim),
    ShortFreeze(Victim),
    /// For longer than the session timeout.
    LongFreeze(Victim),
    Cut(Link, Cut),
    Restart(Server),
    Crash(Server),
    Promotion,
    FullDisk,
    Failpoint(&'static str, Trip),
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Kill(victim) => format!("kill -9: {victim:?}"),
            Self::LongKill(victim) => format!("kill -9 and stay down: {victim:?}"),
            Self::Terminate(victim) => format!("terminate: {victim:?}"),
            Self::ShortFreeze(victim) => format!("short freeze: {victim:?}"),
            Self::LongFreeze(victim) => format!("long freeze: {victim:?}"),
            Self::Cut(link, Cut::HalfOpen) => format!("connections half-open: {link:?}"),
            Self::Cut(link, cut) => format!("connections {cut:?}: {link:?}"),
            Self::Restart(server) => format!("restart: {server:?}"),
            Self::Crash(server) => format!("crash: {server:?}"),
            Self::Promotion => "promotion".to_owned(),
            Self::FullDisk => "full disk".to_owned(),
            Self::Failpoint(point, trip) => format!("failpoint {point}: {trip:?}"),
        };
        out.write_str(&name.to_lowercase())
    }
}

pub struct Step {
    /// From the start of its storm.
    pub at: Duration,
    pub fault: Fault,
    /// For its victim and its length.
    pub dice: Dice,
}

struct Deck {
    all: Vec<Fault>,
    left: Vec<Fault>,
}

impl Deck {
    fn draw(&mut self, dice: &mut Dice) -> Option<Fault> {
        if self.left.is_empty() {
            self.left.clone_from(&self.all);
        }
        (!self.left.is_empty()).then(|| self.left.swap_remove(dice.below(self.left.len())))
    }
}

pub struct Plan {
    dice: Dice,
    storm: usize,
    usual: Deck,
    openings: Deck,
    promotes: bool,
}

fn every_fault() -> Vec<Fault> {
    use Victim::{Edge, Follower, Leader};
    let mut faults = vec![Fault::Kill(Edge), Fault::Kill(Edge), Fault::FullDisk, Fault::FullDisk, Fault::FullDisk];
    for victim in [Follower, Follower, Leader, Leader] {
        faults.extend(
            [Fault::Kill, Fault::LongKill, Fault::Terminate, Fault::ShortFreeze, Fault::LongFreeze]
                .map(|kind| kind(victim)),
        );
    }
    for link in [
        Link::Kafka,
        Link::Kafka,
        Link::Kafka,
        Link::Peers,
        Link::Source,
        Link::Source,
        Link::Target,
        Link::Target,
        Link::Mongo,
    ] {
        faults.extend([Cut::Closed, Cut::Stalled, Cut::HalfOpen].map(|cut| Fault::Cut(link, cut)));
    }
    for server in [Server::Broker, Server::Primary, Server::Standby, Server::Target, Server::Mongo] {
        faults.extend([Fault::Restart(server), Fault::Crash(server)]);
    }
    for point in POINTS.iter().filter(|point| **point != UNREACHABLE_POINT) {
        faults.extend([Trip::Kill, Trip::Freeze].map(|trip| Fault::Failpoint(point, trip)));
    }
    faults
}

impl Fault {
    pub fn needs_opening(self) -> bool {
        matches!(self, Self::Failpoint(point, _) if OPENING_POINTS.iter().any(|start| point.starts_with(start)))
    }
}

impl Plan {
    /// `None` if no fault would ever come.
    pub fn new(seed: u64, storm: usize, only: Option<&Regex>) -> Option<Plan> {
        let is_wanted = |fault: &Fault| only.is_none_or(|only| only.is_match(&fault.to_string()));
        let (openings, mut usual): (Vec<_>, Vec<_>) =
            every_fault().into_iter().filter(is_wanted).partition(|fault| fault.needs_opening());
        let promotes = is_wanted(&Fault::Promotion);
        usual.extend((promotes && storm < DEPLOYING_STORM).then_some(Fault::Promotion));
        let is_empty = usual.is_empty() && (storm < DEPLOYING_STORM || openings.is_empty() && !promotes);
        let [usual, openings] = [usual, openings].map(|all| Deck { all, left: Vec::new() });
        (!is_empty).then_some(Plan { dice: Dice(seed), storm, usual, openings, promotes })
    }

    pub fn has_deployments(&self) -> bool {
        self.storm >= DEPLOYING_STORM
    }

    pub fn storm(&mut self, number: usize) -> Vec<Step> {
        let is_promoting = self.has_deployments() && self.promotes && number % STORMS_A_PROMOTION == 1;
        let openings = if self.has_deployments() && !is_promoting { OPENINGS_A_STORM } else { 0 };
        let (size, mut steps, mut at) = (self.storm, Vec::new(), Duration::ZERO);
        for index in 0..size {
            let fault = match index {
                _ if index < openings => self.openings.draw(&mut self.dice),
                _ if is_promoting && index == size / 2 => Some(Fault::Promotion),
                _ => None,
            };
            let Some(fault) = fault.or_else(|| self.usual.draw(&mut self.dice)) else { continue };
            if !fault.needs_opening() {
                at += self.dice.millis(0..2000);
            }
            steps.push(Step { at, fault, dice: Dice(self.dice.next()) });
        }
        steps
    }
}
