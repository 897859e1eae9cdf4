//! Makes of a load what one destination takes: chosen, decoded, transformed, and bytes again if it wants them.

use std::convert::Infallible;
use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerTopic};
use lockgate_connector::{SinkRecord, SinkTopic};
use lockgate_log::{Record, now_ms};
use lockgate_registry::{Converter, Decoder, Side};

use super::tags;
use crate::config::DestinationSpec;
use crate::task::Assignment;
use crate::task::chain::{Stage, Staged};
use crate::task::sink::{Payloads, Transforming};

const NANOS_PER_MILLI: i64 = 1_000_000;

pub struct Intake<'a> {
    assignment: &'a Assignment,
    spec: &'a DestinationSpec,
    /// `None` for one that the destination does not take.
    topics: PerTopic<Option<Arc<SinkTopic>>>,
    /// Each for keys and for values: of the source's own bytes, of what its converters wrote, and of contracts.
    decoders: [[Decoder; 2]; 3],
    transforming: Option<Transforming<'a>>,
    payloads: Option<Payloads<'a>>,
    /// A sink may make ids of offsets, so none may come twice. They count on from the clock in
    /// nanoseconds, which no lane can overtake.
    next_offset: i64,
}

impl<'a> Intake<'a> {
    pub fn new(assignment: &'a Assignment, spec: &'a DestinationSpec) -> Self {
        let sink = &*spec.sink;
        let avro = [Side::Key, Side::Value].map(|side| Converter::avro(side, &assignment.services.registry));
        let converters = [[&sink.key_converter, &sink.value_converter], spec.readers.each_ref(), avro.each_ref()];
        Self {
            assignment,
            spec,
            topics: PerTopic::default(),
            decoders: converters.map(|sides| sides.map(|converter| converter.decoder(&sink.name))),
            transforming: Transforming::of(sink),
            payloads: Payloads::of(sink),
            next_offset: now_ms() * NANOS_PER_MILLI,
        }
    }

    fn topic_named(&mut self, name: &Arc<str>) -> Option<&mut Arc<SinkTopic>> {
        let Assignment { contracts, share, .. } = self.assignment;
        let new = || {
            let contract = contracts.iter().find(|contract| contract.topic() == &**name);
            let topic = SinkTopic {
                events: contract.is_some_and(|contract| contract.is_events()),
                contract: contract.map(|contract| (contract.name().to_owned(), contract.version())),
                ..SinkTopic::new(name.clone(), share.count)
            };
            Ok::<_, Infallible>(self.spec.takes(name, contracts).then(|| Arc::new(topic)))
        };
        let Ok(topic) = self.topics.get(name, new);
        topic.as_mut()
    }

    pub fn learn(&mut self, counts: &[(Arc<str>, usize)]) {
        for (name, count) in counts {
            if let Some(topic) = self.topic_named(name).filter(|topic| topic.partitions != *count) {
                Arc::make_mut(topic).partitions = *count;
            }
        }
    }

    fn topic_of(&mut self, record: &Record) -> Option<Arc<SinkTopic>> {
        // A broker's sink places records by the count, so a guess that grew would move their keys.
        let may_grow = self.payloads.is_none();
        let topic = self.topic_named(&record.topic)?;
        if let Ok(partition) = usize::try_from(record.partition)
            && may_grow
            && partition >= topic.partitions
        {
            Arc::make_mut(topic).partitions = partition + 1;
        }
        Some(topic.clone())
    }

    /// `None` if the destination does not take it, or a transform leaves it out.
    pub async fn take(&mut self, original: &Record, tag: u8) -> Staged<Option<SinkRecord>> {
        let Some(topic) = self.topic_of(original) else { return Ok(None) };
        let mut datums = [None, None];
        for (side, (bytes, stage)) in [(&original.key, Stage::KEY), (&original.value, Stage::VALUE)].iter().enumerate()
        {
            let Some(bytes) = bytes else { continue };
            let written_by = if tag & tags::OPAQUE[side] != 0 { 0 } else { 1 + usize::from(topic.contract.is_some()) };
            let datum = self.decoders[written_by][side].decode(original, bytes).await;
            datums[side] = Some(datum.map_err(|error| (*stage, error))?);
        }
        let [key, value] = datums;
        let Record { partition, offset, timestamp_ms, .. } = *original;
        let headers = original.headers.clone();
        let mut record = SinkRecord { topic, partition, offset, timestamp_ms, key, value, headers };
        self.next_offset += 1;
        if self.payloads.is_none() {
            record.offset = self.next_offset;
            // Each task's records are in order, as a partition's are.
            record.partition = if partition < 0 { self.assignment.share.index as i32 } else { partition };
        }
        if let Some(transforming) = &mut self.transforming
            && transforming.apply(&mut record)? == Flow::Drop
        {
            return Ok(None);
        }
        if let Some(payloads) = &mut self.payloads {
            payloads.render(&mut record).await?;
            record.offset = -self.next_offset;
        }
        Ok(Some(record))
    }
}
