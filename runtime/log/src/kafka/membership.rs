//! A worker's place in its consumer group. The member that is given the state topic's one partition is to lead.
//!
//! Members are static, named after their addresses, so a worker that is killed and started again takes
//! its own place at once. An address is also the member's client id, which is how the others learn it.

use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_kafka_client::client::{Client, Owned, Queue, millis};
use lockgate_kafka_client::failure::{Outcome, check, text};
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaType};
use rdkafka::{TopicPartitionList, bindings as sys};
use tokio::sync::{oneshot, watch};

use super::cluster::Cluster;
use crate::{Error, Result};

const POLL_WAIT: Duration = Duration::from_millis(50);
const LEAVE_WAIT: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy)]
pub struct Session {
    /// How long the coordinator waits for a member that has fallen silent.
    pub timeout: Duration,
    /// How often a member calls, which is also how it hears that another has left.
    pub heartbeat: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    /// Not yet or no longer in the group. The client keeps trying.
    Outside,
    Member,
    Chosen,
    /// For good, and why.
    Refused(String),
}

/// Dropping it leaves the group too, without waiting.
pub struct Membership {
    pub standing: watch::Receiver<Standing>,
    left: oneshot::Receiver<()>,
}

impl Membership {
    pub(super) fn join(cluster: Arc<Cluster>, address: &str, session: Session) -> Result<Self> {
        let member = Member::subscribe(cluster, address, session);
        let member = member.map_err(|failure| failure.into_error("join the group of workers"))?;
        let ((sender, standing), (has_left, left)) = (watch::channel(Standing::Outside), oneshot::channel());
        let run = move || {
            while !sender.is_closed() && !matches!(*sender.borrow(), Standing::Refused(_)) {
                let now = member.poll();
                sender.send_if_modified(|before| std::mem::replace(before, now.clone()) != now);
            }
            member.leave();
            _ = has_left.send(());
        };
        let spawned = std::thread::Builder::new().name("member".into()).spawn(run);
        spawned.map_err(|error| Error::Transient(format!("cannot start a thread: {error}")))?;
        Ok(Self { standing, left })
    }

    /// Tells the coordinator, so that the others need not wait for the session to time out.
    pub async fn leave(self) {
        drop(self.standing);
        _ = self.left.await;
    }
}

struct Member {
    queue: Queue,
    client: Client,
    cluster: Arc<Cluster>,
    address: String,
}

impl Member {
    fn subscribe(cluster: Arc<Cluster>, address: &str, session: Session) -> Outcome<Self> {
        let mut properties = cluster.settings.consumer(BUFFER_BYTES);
        let instance = address.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
        properties.extend([
            ("group.id", cluster.group_id.clone()),
            ("group.instance.id", instance),
            ("client.id", address.to_owned()),
            // The partition then stays with its owner while others come and go.
            ("partition.assignment.strategy", "cooperative-sticky".to_owned()),
            ("session.timeout.ms", session.timeout.as_millis().to_string()),
            ("heartbeat.interval.ms", session.heartbeat.as_millis().to_string()),
            ("coordinator.query.interval.ms", "1000".to_owned()),
            ("auto.offset.reset", "latest".to_owned()),
            ("fetch.wait.max.ms", "500".to_owned()),
        ]);
        let client = Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties)?;
        let mut topics = TopicPartitionList::new();
        topics.add_topic_unassigned(&cluster.state_topic);
        // SAFETY: the client and the list are live; the reference to the queue is ours, and goes before the client.
        let queue = unsafe {
            check(sys::rd_kafka_subscribe(client.get(), topics.ptr()))?;
            Owned::new(sys::rd_kafka_queue_get_consumer(client.get()), sys::rd_kafka_queue_destroy)?
        };
        Ok(Self { queue, client, cluster, address: address.to_owned() })
    }

    fn poll(&self) -> Standing {
        let (group, address) = (&self.cluster.group_id, &self.address);
        let (mut refusal, mut wait) = (None, POLL_WAIT);
        while let Some(event) = self.queue.next(std::mem::take(&mut wait)) {
            if event.kind() == sys::RD_KAFKA_EVENT_ERROR {
                refusal = refusal.or(event.outcome().err().filter(|failure| {
                    matches!(failure.code, Code::InvalidSessionTimeout | Code::InconsistentGroupProtocol)
                        || (failure.code == Code::GroupAuthorizationFailed && !self.is_member())
                }));
            }
        }
        _ = self.client.serve_events();
        match self.client.fatal_failure().or(refusal) {
            Some(failure) if failure.code == Code::FencedInstanceId => Standing::Refused(format!(
                "another worker of group `{group}` has started with the address {address}; give each one an address \
                 at which the others reach it, by --listen or rest.advertised.host.name"
            )),
            Some(failure) => Standing::Refused(format!(
                "cannot join group `{group}`: {}; check session.timeout.ms, and that the group is this cluster's alone",
                failure.text
            )),
            None if self.has_partition() => Standing::Chosen,
            None if self.is_member() => Standing::Member,
            None => Standing::Outside,
        }
    }

    fn has_partition(&self) -> bool {
        let mut list = ptr::null_mut();
        // SAFETY: the client is live, and the list that it gives is ours.
        unsafe {
            let asked = check(sys::rd_kafka_assignment(self.client.get(), &mut list));
            let list = asked.and_then(|()| Owned::new(list, sys::rd_kafka_topic_partition_list_destroy));
            list.is_ok_and(|list| (*list.get()).cnt > 0)
        }
    }

    fn is_member(&self) -> bool {
        // SAFETY: the client is live, and the text that it gives is ours to free.
        unsafe {
            let id = sys::rd_kafka_memberid(self.client.get());
            let is_member = !text(id).is_empty();
            sys::rd_kafka_mem_free(self.client.get(), id.cast());
            is_member
        }
    }

    /// A static member that is only closed keeps its place. One that unsubscribes gives it up.
    fn leave(&self) {
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_unsubscribe(self.client.get()) };
        let began = Instant::now();
        while self.is_member() && began.elapsed() < LEAVE_WAIT {
            self.queue.next(POLL_WAIT / 5);
        }
        // The id is given up when the request is queued; this round trip follows it to the coordinator.
        let mut partition = TopicPartitionList::new();
        partition.add_partition(&self.cluster.state_topic, 0);
        // SAFETY: the client and the list are live.
        unsafe { sys::rd_kafka_committed(self.client.get(), partition.ptr(), millis(LEAVE_WAIT)) };
    }
}
