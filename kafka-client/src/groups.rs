//! Finds the consumer groups that read some topics. Every call blocks.

use std::collections::BTreeSet;

use rdkafka::bindings as sys;
use rdkafka::bindings::rd_kafka_admin_op_t::*;
use rdkafka::types::RDKafkaErrorCode as Code;

use crate::admin::{Admin, items};
use crate::brokers::Brokers;
use crate::client::c_string;
use crate::failure::{Outcome, check_borrowed, text};
use crate::{ConsumerGroup, Result};

impl Brokers {
    /// Kafka keeps no list of a topic's groups, so each group is asked.
    pub fn consumer_groups(&self, topics: &[String]) -> Result<Vec<ConsumerGroup>> {
        let mut groups = self.described_groups()?;
        for group in &mut groups {
            let name = &group.name;
            group.offsets = self
                .groups
                .ask(format_args!("read the offsets of group `{name}`"), |admin| admin.group_offsets(name))?;
            group.offsets.retain(|(topic, _), _| topics.iter().any(|wanted| **wanted == **topic));
            group.assigned.retain(|topic| topics.contains(topic));
        }
        groups.retain(|group| !group.offsets.is_empty() || !group.assigned.is_empty());
        Ok(groups)
    }

    /// The topics of which some member of some group holds a partition.
    pub fn topics_in_use(&self) -> Result<BTreeSet<String>> {
        let groups = self.described_groups()?;
        Ok(groups.into_iter().flat_map(|group| group.assigned).collect())
    }

    fn described_groups(&self) -> Result<Vec<ConsumerGroup>> {
        let names = self.groups.ask("list the consumer groups", Admin::group_names)?;
        self.groups.ask("describe the consumer groups", |admin| admin.describe_groups(&names))
    }
}

impl Admin {
    /// Fails unless every broker answers, since each knows only its own groups.
    fn group_names(&self) -> Outcome<BTreeSet<String>> {
        // SAFETY: see `request`.
        unsafe {
            let answer = self.request(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_ListConsumerGroups(client, options, queue);
                Ok(())
            })?;
            for &error in items(answer.get(), sys::rd_kafka_ListConsumerGroups_result_errors) {
                check_borrowed(error)?;
            }
            let listed = items(answer.get(), sys::rd_kafka_ListConsumerGroups_result_valid).iter();
            let names = listed.map(|&group| text(sys::rd_kafka_ConsumerGroupListing_group_id(group)));
            Ok(names.filter(|name| !name.is_empty()).collect())
        }
    }

    /// Of the group's members.
    pub fn client_ids(&self, group: &str) -> Outcome<BTreeSet<String>> {
        let group = c_string(group)?;
        let mut ids = BTreeSet::new();
        // SAFETY: see `request`.
        unsafe {
            let answer = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_DescribeConsumerGroups(client, [group.as_ptr()].as_mut_ptr(), 1, options, queue);
                Ok(())
            })?;
            for &group in items(answer.get(), sys::rd_kafka_DescribeConsumerGroups_result_groups) {
                check_borrowed(sys::rd_kafka_ConsumerGroupDescription_error(group))?;
                for index in 0..sys::rd_kafka_ConsumerGroupDescription_member_count(group) {
                    let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
                    ids.insert(text(sys::rd_kafka_MemberDescription_client_id(member)));
                }
            }
        }
        Ok(ids)
    }

    /// Without their offsets.
    pub fn describe_groups(&self, names: &BTreeSet<String>) -> Outcome<Vec<ConsumerGroup>> {
        let names = names.iter().map(|name| c_string(name)).collect::<Outcome<Vec<_>>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let mut groups = Vec::new();
        if names.is_empty() {
            return Ok(groups);
        }
        // SAFETY: see `request`.
        unsafe {
            let answer = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_DescribeConsumerGroups(client, pointers.as_mut_ptr(), pointers.len(), options, queue);
                Ok(())
            })?;
            for &group in items(answer.get(), sys::rd_kafka_DescribeConsumerGroups_result_groups) {
                match check_borrowed(sys::rd_kafka_ConsumerGroupDescription_error(group)) {
                    Err(failure) if failure.code == Code::GroupIdNotFound => {}
                    outcome => groups.push(outcome.map(|()| described(group))?),
                }
            }
        }
        Ok(groups)
    }
}

/// # Safety
/// `group` is live.
unsafe fn described(group: *const sys::rd_kafka_ConsumerGroupDescription_t) -> ConsumerGroup {
    let mut assigned = BTreeSet::new();
    unsafe {
        let members = sys::rd_kafka_ConsumerGroupDescription_member_count(group);
        for member in (0..members).map(|index| sys::rd_kafka_ConsumerGroupDescription_member(group, index)) {
            let assignment = sys::rd_kafka_MemberDescription_assignment(member);
            if let Some(list) = sys::rd_kafka_MemberAssignment_partitions(assignment).as_ref() {
                assigned.extend((0..list.cnt as usize).map(|index| text((*list.elems.add(index)).topic)));
            }
        }
        let name = text(sys::rd_kafka_ConsumerGroupDescription_group_id(group));
        ConsumerGroup { name, members, assigned, offsets: Default::default() }
    }
}
