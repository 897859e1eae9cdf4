//! Topics, watermarks and group offsets, over one client. Every call blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings::rd_kafka_IsolationLevel_t as Isolation;
use rdkafka::bindings::rd_kafka_admin_op_t::*;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaType};
use rdkafka::{Offset, TopicPartitionList, bindings as sys};
use uuid::Uuid;

use crate::client::{Client, Event, Owned, c_string, millis};
use crate::failure::{Failure, Outcome, check, check_borrowed, check_owned, check_with, text};
use crate::settings::Properties;
use crate::{Offsets, TopicSpec, Watermarks};

pub const REQUEST_WAIT: Duration = Duration::from_secs(20);
/// A request waits for its leader, coordinator or controller even when that broker is dead and
/// replaced, so it is given up and sent anew.
const ROUTED_WAIT: Duration = Duration::from_secs(5);
/// The most that librdkafka takes. If its timer ends a request for a group before the coordinator is found, 2.16
/// uses freed memory once it is (`rd_kafka_admin_coord_request`). So we give up first, and with that the client.
const NO_TIMEOUT: Duration = Duration::from_secs(3600);

/// Which end of a partition to ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// Past all that was written.
    Written,
    /// At the first transaction that is still open.
    Settled,
}

pub struct Admin {
    pub client: Client,
}

impl Admin {
    /// The client is a consumer with a group, which it never joins: librdkafka 2.16 follows a null
    /// pointer when a request for a group's offsets meets `NOT_COORDINATOR` on any other client.
    pub fn new(mut properties: Properties, group_id: &str) -> Outcome<Self> {
        properties.insert("group.id", group_id.to_owned());
        Ok(Self { client: Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties)? })
    }

    /// Every topic, with its number of partitions.
    pub fn topics(&self) -> Outcome<BTreeMap<String, usize>> {
        let metadata = self.client.metadata(None, REQUEST_WAIT)?;
        let topics = metadata.topics().iter().filter(|topic| !topic.partitions().is_empty());
        Ok(topics.map(|topic| (topic.name().to_owned(), topic.partitions().len())).collect())
    }

    pub fn topic_ids(&self, names: &[String]) -> Outcome<BTreeMap<String, String>> {
        let names = names.iter().map(|name| c_string(name)).collect::<Outcome<BTreeSet<_>>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let mut ids = BTreeMap::new();
        // SAFETY: see `request`.
        unsafe {
            let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy)?;
            let answer = self.request(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, |client, options, queue| {
                sys::rd_kafka_DescribeTopics(client, topics.get(), options, queue);
                Ok(())
            })?;
            for &topic in items(answer.get(), sys::rd_kafka_DescribeTopics_result_topics) {
                match check_borrowed(sys::rd_kafka_TopicDescription_error(topic)) {
                    // The request is shared, so one topic must not fail it.
                    Err(failure) if is_missing(&failure) || failure.code == Code::TopicAuthorizationFailed => continue,
                    outcome => outcome?,
                }
                let id = sys::rd_kafka_TopicDescription_topic_id(topic);
                let high = sys::rd_kafka_Uuid_most_significant_bits(id) as u64;
                let id = Uuid::from_u64_pair(high, sys::rd_kafka_Uuid_least_significant_bits(id) as u64);
                // Brokers before Kafka 2.8 have no ids.
                if !id.is_nil() {
                    ids.insert(text(sys::rd_kafka_TopicDescription_name(topic)), id.to_string());
                }
            }
        }
        Ok(ids)
    }

    /// Zero if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Outcome<usize> {
        let metadata = self.client.metadata(Some(topic), REQUEST_WAIT)?;
        let Some(topic) = metadata.topics().first() else { return Ok(0) };
        match topic.error().map_or(Ok(()), check) {
            Err(failure) if is_missing(&failure) => Ok(0),
            outcome => outcome.map(|()| topic.partitions().len()),
        }
    }

    /// How many brokers are up, and how many hold the topic's first partition.
    pub fn brokers_and_replicas(&self, topic: &str) -> Outcome<(usize, usize)> {
        let metadata = self.client.metadata(Some(topic), REQUEST_WAIT)?;
        let partition = metadata.topics().first().and_then(|topic| topic.partitions().first());
        Ok((metadata.brokers().len(), partition.map_or(0, |partition| partition.replicas().len())))
    }

    pub fn watermarks(&self, topic: &str, end: End) -> Outcome<Vec<Watermarks>> {
        let partitions = self.partitions(topic)?;
        if partitions == 0 {
            return Ok(Vec::new());
        }
        let starts = self.list_offsets(topic, partitions, Offset::Beginning, end)?;
        let ends = self.list_offsets(topic, partitions, Offset::End, end)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| Watermarks { start, end }).collect())
    }

    fn list_offsets(&self, topic: &str, partitions: usize, which: Offset, end: End) -> Outcome<Vec<i64>> {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, partitions as i32 - 1);
        list.set_all_offsets(which)?;
        let isolation = match end {
            End::Written => Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED,
            End::Settled => Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED,
        };
        let mut offsets = vec![-1; partitions];
        // SAFETY: see `request`.
        unsafe {
            let answer = self.request(RD_KAFKA_ADMIN_OP_LISTOFFSETS, |client, options, queue| {
                check_owned(sys::rd_kafka_AdminOptions_set_isolation_level(options, isolation))?;
                sys::rd_kafka_ListOffsets(client, list.ptr(), options, queue);
                Ok(())
            })?;
            for &info in items(answer.get(), sys::rd_kafka_ListOffsets_result_infos) {
                let partition = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
                check(partition.err)?;
                if let Some(offset) = offsets.get_mut(partition.partition as usize) {
                    *offset = partition.offset;
                }
            }
        }
        if offsets.iter().any(|offset| *offset < 0) {
            return Err(Failure::new(Code::LeaderNotAvailable, "a partition has no leader"));
        }
        Ok(offsets)
    }

    /// Succeeds also if the topic is there already.
    pub fn create_topic(&self, name: &str, spec: &TopicSpec) -> Outcome {
        let name = c_string(name)?;
        let partitions = spec.partitions.map_or(-1, |count| count.try_into().unwrap_or(i32::MAX));
        let replicas = spec.replication_factor.map_or(-1, i32::from);
        // SAFETY: see `request`.
        let created = unsafe {
            let topic = sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
            let topic = Owned::new(topic, sys::rd_kafka_NewTopic_destroy)?;
            for (name, value) in &spec.config {
                check(sys::rd_kafka_NewTopic_set_config(
                    topic.get(),
                    c_string(name)?.as_ptr(),
                    c_string(value)?.as_ptr(),
                ))?;
            }
            let answer = self.request(RD_KAFKA_ADMIN_OP_CREATETOPICS, |client, options, queue| {
                sys::rd_kafka_CreateTopics(client, &mut topic.get(), 1, options, queue);
                Ok(())
            })?;
            let result = only(answer.get(), sys::rd_kafka_CreateTopics_result_topics)?;
            check_with(sys::rd_kafka_topic_result_error(result), sys::rd_kafka_topic_result_error_string(result))
        };
        created.or_else(|failure| if failure.code == Code::TopicAlreadyExists { Ok(()) } else { Err(failure) })
    }

    /// Succeeds also if there is no such topic.
    pub fn delete_topic(&self, name: &str) -> Outcome {
        let name = c_string(name)?;
        // SAFETY: see `request`.
        let deleted = unsafe {
            let topic = Owned::new(sys::rd_kafka_DeleteTopic_new(name.as_ptr()), sys::rd_kafka_DeleteTopic_destroy)?;
            let answer = self.request(RD_KAFKA_ADMIN_OP_DELETETOPICS, |client, options, queue| {
                sys::rd_kafka_DeleteTopics(client, &mut topic.get(), 1, options, queue);
                Ok(())
            })?;
            let result = only(answer.get(), sys::rd_kafka_DeleteTopics_result_topics)?;
            check_with(sys::rd_kafka_topic_result_error(result), sys::rd_kafka_topic_result_error_string(result))
        };
        deleted.or_else(|failure| if is_missing(&failure) { Ok(()) } else { Err(failure) })
    }

    /// `None` if there is no such topic.
    pub fn topic_config(&self, topic: &str) -> Outcome<Option<BTreeMap<String, String>>> {
        if self.partitions(topic)? == 0 {
            return Ok(None);
        }
        let name = c_string(topic)?;
        // SAFETY: see `request`.
        unsafe {
            let resource =
                sys::rd_kafka_ConfigResource_new(sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
            let resource = Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)?;
            let answer = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, |client, options, queue| {
                sys::rd_kafka_DescribeConfigs(client, &mut resource.get(), 1, options, queue);
                Ok(())
            })?;
            let found = only(answer.get(), sys::rd_kafka_DescribeConfigs_result_resources)?;
            check_with(sys::rd_kafka_ConfigResource_error(found), sys::rd_kafka_ConfigResource_error_string(found))?;
            let entry =
                |&entry| (text(sys::rd_kafka_ConfigEntry_name(entry)), text(sys::rd_kafka_ConfigEntry_value(entry)));
            Ok(Some(items(found, sys::rd_kafka_ConfigResource_configs).iter().map(entry).collect()))
        }
    }

    /// All that the group has committed.
    pub fn group_offsets(&self, group: &str) -> Outcome<Offsets> {
        let group = c_string(group)?;
        // SAFETY: see `request`.
        unsafe {
            let query = sys::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), ptr::null());
            let query = Owned::new(query, sys::rd_kafka_ListConsumerGroupOffsets_destroy)?;
            let answer = self.request(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, |client, options, queue| {
                sys::rd_kafka_ListConsumerGroupOffsets(client, &mut query.get(), 1, options, queue);
                Ok(())
            })?;
            group_result(only(answer.get(), sys::rd_kafka_ListConsumerGroupOffsets_result_groups)?)
        }
    }

    pub fn commit_group_offsets(&self, group: &str, offsets: &Offsets) -> Outcome {
        let group = c_string(group)?;
        let mut list = TopicPartitionList::new();
        for ((topic, partition), offset) in offsets {
            c_string(topic)?;
            list.add_partition(topic, *partition).set_offset(Offset::Offset(*offset))?;
        }
        // SAFETY: see `request`.
        let committed = unsafe {
            let change = sys::rd_kafka_AlterConsumerGroupOffsets_new(group.as_ptr(), list.ptr());
            let change = Owned::new(change, sys::rd_kafka_AlterConsumerGroupOffsets_destroy)?;
            self.request(RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS, |client, options, queue| {
                sys::rd_kafka_AlterConsumerGroupOffsets(client, &mut change.get(), 1, options, queue);
                Ok(())
            })
            .and_then(|answer| group_result(only(answer.get(), sys::rd_kafka_AlterConsumerGroupOffsets_result_groups)?))
        };
        committed.map(drop).map_err(blame_consumers)
    }

    pub fn delete_group(&self, group: &str) -> Outcome {
        let group = c_string(group)?;
        // SAFETY: see `request`.
        let deleted = unsafe {
            let group = Owned::new(sys::rd_kafka_DeleteGroup_new(group.as_ptr()), sys::rd_kafka_DeleteGroup_destroy)?;
            self.request(RD_KAFKA_ADMIN_OP_DELETEGROUPS, |client, options, queue| {
                sys::rd_kafka_DeleteGroups(client, &mut group.get(), 1, options, queue);
                Ok(())
            })
            .and_then(|answer| group_result(only(answer.get(), sys::rd_kafka_DeleteGroups_result_groups)?))
        };
        gone_from_group(deleted)
    }

    pub fn delete_partition_offsets(&self, group: &str, partitions: &[(Arc<str>, i32)]) -> Outcome {
        let group = c_string(group)?;
        let mut list = TopicPartitionList::new();
        for (topic, partition) in partitions {
            c_string(topic)?;
            list.add_partition(topic, *partition);
        }
        // SAFETY: see `request`.
        let deleted = unsafe {
            let change = sys::rd_kafka_DeleteConsumerGroupOffsets_new(group.as_ptr(), list.ptr());
            let change = Owned::new(change, sys::rd_kafka_DeleteConsumerGroupOffsets_destroy)?;
            self.request(RD_KAFKA_ADMIN_OP_DELETECONSUMERGROUPOFFSETS, |client, options, queue| {
                sys::rd_kafka_DeleteConsumerGroupOffsets(client, &mut change.get(), 1, options, queue);
                Ok(())
            })
            .and_then(|answer| {
                group_result(only(answer.get(), sys::rd_kafka_DeleteConsumerGroupOffsets_result_groups)?)
            })
        };
        gone_from_group(deleted)
    }

    /// Sends one request and waits for its answer, which is an event of the request's own kind.
    ///
    /// The callers rely on librdkafka's rules: it copies the arguments of a request, and all that
    /// an answer points to lives as long as the event does.
    pub fn request(
        &self,
        operation: sys::rd_kafka_admin_op_t,
        send: impl FnOnce(*mut sys::rd_kafka_t, *mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t) -> Outcome,
    ) -> Outcome<Event> {
        let client = self.client.get();
        let (timeout, wait) = match operation {
            RD_KAFKA_ADMIN_OP_CREATETOPICS | RD_KAFKA_ADMIN_OP_DELETETOPICS => (REQUEST_WAIT, 2 * REQUEST_WAIT),
            RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS
            | RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS
            | RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS
            | RD_KAFKA_ADMIN_OP_DELETECONSUMERGROUPOFFSETS
            | RD_KAFKA_ADMIN_OP_DELETEGROUPS => (NO_TIMEOUT, ROUTED_WAIT),
            _ => (ROUTED_WAIT, 2 * ROUTED_WAIT),
        };
        // SAFETY: the client outlives the options and the queue, which are ours.
        let (options, queue) = unsafe {
            let options =
                Owned::new(sys::rd_kafka_AdminOptions_new(client, operation), sys::rd_kafka_AdminOptions_destroy)?;
            check(sys::rd_kafka_AdminOptions_set_request_timeout(options.get(), millis(timeout), ptr::null_mut(), 0))?;
            (options, Owned::new(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy)?)
        };
        send(client, options.get(), queue.get())?;
        let answer = queue.next(wait).ok_or_else(|| Failure::new(Code::OperationTimedOut, "no answer"))?;
        answer.outcome().map(|()| answer)
    }
}

fn gone_from_group(deleted: Outcome<Offsets>) -> Outcome {
    match deleted {
        Err(failure) if failure.code == Code::GroupIdNotFound => Ok(()),
        outcome => outcome.map(drop).map_err(blame_consumers),
    }
}

fn blame_consumers(group_failure: Failure) -> Failure {
    match group_failure.code {
        Code::UnknownMemberId | Code::NonEmptyGroup | Code::GroupSubscribedToTopic => {
            Failure::new(group_failure.code, "other consumers are active in the group: stop them")
        }
        _ => group_failure,
    }
}

fn is_missing(topic_failure: &Failure) -> bool {
    matches!(topic_failure.code, Code::UnknownTopicOrPartition | Code::InvalidTopic)
}

type ArrayGetter<Parent, Item> = unsafe extern "C" fn(*const Parent, *mut usize) -> *mut *const Item;

/// # Safety
/// `parent` is of the kind that `getter` expects, and outlives the slice.
pub unsafe fn items<'a, Parent, Item>(parent: *const Parent, getter: ArrayGetter<Parent, Item>) -> &'a [*const Item] {
    let mut count = 0;
    let first = unsafe { getter(parent, &mut count) };
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// As for [`items`].
unsafe fn only<Parent, Item>(parent: *const Parent, getter: ArrayGetter<Parent, Item>) -> Outcome<*const Item> {
    unsafe { items(parent, getter) }.first().copied().ok_or_else(|| Failure::new(Code::BadMessage, "an empty answer"))
}

/// # Safety
/// `result` is live.
unsafe fn group_result(result: *const sys::rd_kafka_group_result_t) -> Outcome<Offsets> {
    let mut offsets = Offsets::new();
    unsafe {
        check_borrowed(sys::rd_kafka_group_result_error(result))?;
        let Some(list) = sys::rd_kafka_group_result_partitions(result).as_ref() else { return Ok(offsets) };
        for partition in (0..list.cnt as usize).map(|index| &*list.elems.add(index)) {
            check(partition.err)?;
            if partition.offset >= 0 {
                offsets.insert((Arc::from(text(partition.topic)), partition.partition), partition.offset);
            }
        }
    }
    Ok(offsets)
}
