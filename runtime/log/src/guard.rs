use crate::{Error, RecordBuffer, Result, Writer};

/// A writer that stays failed. An error loses the open transaction, so a later commit would move
/// the source's offset past records that were never stored.
pub(crate) struct Guarded<W> {
    writer: W,
    failure: Option<Error>,
}

impl<W> Guarded<W> {
    pub fn new(writer: W) -> Self {
        Self { writer, failure: None }
    }

    fn unless_failed(&mut self, step: impl FnOnce(&mut W) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = step(&mut self.writer).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl<W: Writer> Writer for Guarded<W> {
    fn max_record_bytes(&self, topic: &str) -> Result<usize> {
        self.writer.max_record_bytes(topic)
    }

    fn held_back(&self, records: &RecordBuffer) -> Result<Option<String>> {
        self.writer.held_back(records)
    }

    fn append(&mut self, records: &RecordBuffer) -> Result<()> {
        self.unless_failed(|writer| writer.append(records))
    }

    fn commit(&mut self, offset: Option<(&str, Option<&str>)>) -> Result<()> {
        self.unless_failed(|writer| writer.commit(offset))
    }
}
