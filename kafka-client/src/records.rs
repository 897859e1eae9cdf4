use std::collections::HashMap;
use std::num::NonZeroI64;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

/// A record as it is read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

impl Record {
    /// About the memory that it takes.
    pub fn footprint(&self) -> usize {
        let headers = self.headers.iter().flat_map(|(name, value)| [Some(name), value.as_ref()]);
        let parts = [self.key.as_ref(), self.value.as_ref()].into_iter().chain(headers).flatten();
        size_of::<Self>() + parts.map(Bytes::len).sum::<usize>()
    }
}

/// Records to be written. Encoders write straight into one shared buffer.
#[derive(Debug, Default)]
pub struct RecordBuffer {
    /// What the ranges given to `push` point into.
    pub data: Vec<u8>,
    topics: Vec<Arc<str>>,
    /// Into `topics`.
    places: HashMap<Arc<str>, usize>,
    entries: Vec<Entry>,
    headers: Vec<HeaderRanges>,
}

type HeaderRanges = (Range<usize>, Option<Range<usize>>);

#[derive(Debug)]
struct Entry {
    topic: usize,
    partition: Option<i32>,
    timestamp_ms: Option<NonZeroI64>,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Range<usize>,
    tag: u8,
}

#[derive(Debug, Clone, Copy)]
pub struct RecordView<'a> {
    /// An index into [`RecordBuffer::topics`].
    pub topic: usize,
    /// `None` goes where the Java client would put it.
    pub partition: Option<i32>,
    /// `None` is the time at which it is written.
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub tag: u8,
    data: &'a [u8],
    headers: &'a [HeaderRanges],
}

impl<'a> RecordView<'a> {
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let data = self.data;
        self.headers.iter().map(move |(name, value)| (&data[name.clone()], value.clone().map(|range| &data[range])))
    }

    /// The bytes of its key, value and headers.
    pub fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        length(self.key)
            + length(self.value)
            + self.headers().map(|(name, value)| name.len() + length(value)).sum::<usize>()
    }
}

impl RecordBuffer {
    pub fn with_capacity(bytes: usize, records: usize) -> Self {
        Self { data: Vec::with_capacity(bytes), entries: Vec::with_capacity(records), ..Self::default() }
    }

    /// Appends `bytes` to `data`, and says where they are.
    pub fn store(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.data.len();
        self.data.extend_from_slice(bytes);
        start..self.data.len()
    }

    /// Adds a header to the record that will be pushed next. Its name is UTF-8.
    pub fn push_header(&mut self, name: &[u8], value: Option<&[u8]>) {
        let header = (self.store(name), value.map(|value| self.store(value)));
        self.headers.push(header);
    }

    pub fn push(
        &mut self,
        topic: &Arc<str>,
        partition: Option<i32>,
        key: Option<Range<usize>>,
        value: Option<Range<usize>>,
    ) {
        let topic = self.place_of(topic);
        let headers = self.headers_end()..self.headers.len();
        self.entries.push(Entry { topic, partition, timestamp_ms: None, key, value, headers, tag: 0 });
    }

    /// Most buffers have a few topics, which are found sooner by address than by hash.
    fn place_of(&mut self, topic: &Arc<str>) -> usize {
        self.topics.iter().take(8).position(|known| Arc::ptr_eq(known, topic)).unwrap_or_else(|| {
            *self.places.entry(topic.clone()).or_insert_with(|| {
                self.topics.push(topic.clone());
                self.topics.len() - 1
            })
        })
    }

    /// Marks the record that was pushed last, for whoever gets this buffer. No log stores the mark.
    pub fn set_tag(&mut self, tag: u8) {
        if let Some(last) = self.entries.last_mut() {
            last.tag = tag;
        }
    }

    /// Dates the record that was pushed last. Kafka's client takes no time before 1970, nor its first
    /// millisecond, so such a record has the time at which it is written.
    pub fn set_timestamp(&mut self, timestamp_ms: i64) {
        if let Some(last) = self.entries.last_mut() {
            last.timestamp_ms = NonZeroI64::new(timestamp_ms.max(0));
        }
    }

    fn headers_end(&self) -> usize {
        self.entries.last().map_or(0, |last| last.headers.end)
    }

    /// Keeps the first `records`, and forgets headers that were pushed for a next one.
    pub fn truncate(&mut self, records: usize) {
        self.entries.truncate(records);
        self.headers.truncate(self.headers_end());
    }

    /// Empties it, and keeps its room.
    pub fn clear(&mut self) {
        self.truncate(0);
        self.data.clear();
        self.topics.clear();
        self.places.clear();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each topic once. After `truncate`, some may have no record.
    pub fn topics(&self) -> &[Arc<str>] {
        &self.topics
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = RecordView<'_>> + ExactSizeIterator {
        self.entries.iter().map(|entry| RecordView {
            topic: entry.topic,
            partition: entry.partition,
            timestamp_ms: entry.timestamp_ms.map(NonZeroI64::get),
            key: entry.key.clone().map(|range| &self.data[range]),
            value: entry.value.clone().map(|range| &self.data[range]),
            tag: entry.tag,
            data: &self.data,
            headers: &self.headers[entry.headers.clone()],
        })
    }

    /// The records as they are read, all sharing `data`, given each one's offset and timestamp. One without a
    /// partition gets -1.
    pub fn into_records(self, places: Vec<(i64, i64)>) -> Vec<Record> {
        let data = Bytes::from(self.data);
        let share = |range: Option<Range<usize>>| range.map(|range| data.slice(range));
        let header = |(name, value): &HeaderRanges| (data.slice(name.clone()), share(value.clone()));
        let record = |(entry, (offset, timestamp_ms)): (Entry, _)| Record {
            topic: self.topics[entry.topic].clone(),
            partition: entry.partition.unwrap_or(-1),
            offset,
            timestamp_ms,
            key: share(entry.key),
            value: share(entry.value),
            headers: self.headers[entry.headers].iter().map(header).collect(),
        };
        self.entries.into_iter().zip(places).map(record).collect()
    }
}
