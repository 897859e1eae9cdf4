//! Keeps a worker that is given Kafka Connect's own file out of Connect's group, and from starting
//! with nothing beside Connect's connectors and offsets.

use std::fs;

use lockgate_kafka_client::admin::End;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::cluster::Cluster;
use crate::{Error, Result};

/// The worker settings that say where Kafka Connect keeps its data.
pub const CONNECT_STORES: [&str; 4] =
    ["config.storage.topic", "offset.storage.topic", "status.storage.topic", "offset.storage.file.filename"];

/// Writes nothing, and joins nothing.
pub(super) fn refuse_if_owned(cluster: &Cluster) -> Result<()> {
    let refuse = |finding: String| {
        Err(Error::Fatal(format!(
            "{finding}. Lockgate does not read Connect's connectors and offsets there, and without them every source \
         would take a new snapshot. Start with a --group-id that Connect does not use, and then carry them over \
         with `lockgate import`"
        )))
    };
    group_finding(cluster)?.map_or(Ok(()), refuse)?;
    store_finding(cluster)?.map_or(Ok(()), refuse)
}

/// A group keeps its protocol type after its last member has left.
fn group_finding(cluster: &Cluster) -> Result<Option<String>> {
    let group = &cluster.group_id;
    match cluster.groups.patiently(|admin| admin.describe_groups(&[group.clone()].into())) {
        // librdkafka describes only groups of consumers, and names the type of any other.
        Err(failure) if failure.code == Code::InvalidArgument && failure.text.contains("(connect)") => {
            Ok(Some(format!("the group `{group}` belongs to Kafka Connect")))
        }
        Err(failure) => Err(failure.into_error(format_args!("look up the group `{group}`"))),
        Ok(_) => Ok(None),
    }
}

fn store_finding(cluster: &Cluster) -> Result<Option<String>> {
    let holds_records = |topic: &str| -> Result<bool> {
        Ok(cluster.watermarks_now(topic, End::Written)?.iter().any(|marks| marks.end > marks.start))
    };
    for setting in CONNECT_STORES {
        let Some(place) = cluster.settings.get(setting) else { continue };
        let holds_data = match setting.ends_with(".topic") {
            true => holds_records(place)?,
            false => fs::metadata(place).is_ok_and(|file| file.len() > 0),
        };
        // A group that has run before starts from its own state.
        if holds_data && !holds_records(&cluster.state_topic)? {
            return Ok(Some(format!("`{setting}={place}` holds Kafka Connect's data")));
        }
    }
    Ok(None)
}
