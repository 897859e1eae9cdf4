//! Reads a file's lines as they come, and goes on in its successor.
//!
//! What must hold: each read proves that the text before it is what was read last, and where that or a rotation
//! leaves room for unread lines, the operator is told.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use lockgate_connector::advice::RESET_ADVICE;
use lockgate_connector::schemas::{Bytes, Datum, Value, utf8};
use lockgate_connector::transform::Record;
use lockgate_connector::{Error, Event, Message, Result, SourceBatch};

use super::lines::{CHUNK_BYTES, first_line, pass_line};
use super::offset::{Offset, Window};
use super::{FileSource, rotation};
use crate::location::Location;

const MAX_BATCH_LINES: usize = 4096;
/// How long a file must stand still before its writer is taken to be done with it.
const QUIET: Duration = Duration::from_secs(2);
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const UTF_16_MARKS: [&[u8]; 2] = [b"\xFF\xFE", b"\xFE\xFF"];

enum Fault {
    Disk(io::Error),
    Task(Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

type Step<T> = Result<T, Fault>;

/// Changes whenever the file's text does.
fn stamp(file: &Metadata) -> (u64, i64, i64) {
    (file.len(), file.mtime(), file.mtime_nsec())
}

pub struct Follower {
    source: FileSource,
    file: File,
    offset: Offset,
    /// The file as it was when it had no further whole line, and since when.
    still: Option<(Metadata, Instant)>,
    /// The line at `offset` is too long, and has no break before this position.
    overlong_to: Option<u64>,
    /// The file that was rotated away, and how much of it was read.
    previous: Option<(File, u64)>,
    /// The latest, which stays in the status.
    gap: Option<String>,
    reported: Vec<String>,
}

impl Follower {
    pub fn open(source: FileSource, stored: Option<Offset>) -> Result<Self> {
        let location = source.location.clone();
        Self::start(source, stored).map_err(|fault| fault.for_task(&location))
    }

    fn start(source: FileSource, stored: Option<Offset>) -> Step<Self> {
        let location = &source.location;
        let holder = stored.as_ref().map(|offset| rotation::holder_of(location, offset)).transpose()?.flatten();
        let (file, offset, gap) = match (holder, stored) {
            (Some(file), Some(stored)) => {
                let mut offset = stored;
                offset.inode = file.metadata()?.ino();
                (file, offset, None)
            }
            (_, stored) => {
                let file = location.open(File::options().read(true))?;
                let lost = |Offset { position, .. }| {
                    let cause =
                        format!("it was cut short or replaced, and no file has what was read to byte {position}");
                    source.admit_gap(&cause)
                };
                let (offset, gap) = (Offset::at(&file, 0)?, stored.map(lost).transpose()?);
                (file, offset, gap)
            }
        };
        Ok(Self { source, file, offset, still: None, overlong_to: None, previous: None, gap, reported: Vec::new() })
    }

    /// `None` if there is nothing new.
    pub fn next_batch(&mut self) -> Result<Option<SourceBatch>> {
        self.advance().map_err(|fault| fault.for_task(&self.source.location))
    }

    fn advance(&mut self) -> Step<Option<SourceBatch>> {
        let now = self.file.metadata()?;
        self.still.take_if(|(then, _)| stamp(then) != stamp(&now));
        let batch = match &self.still {
            None => self.read(&now, false)?,
            Some((_, since)) if since.elapsed() >= QUIET => self.follow_rotation(&now)?,
            Some(_) => None,
        };
        let warnings = self.warnings()?;
        if warnings == self.reported {
            return Ok(batch);
        }
        self.reported.clone_from(&warnings);
        let mut batch = batch.unwrap_or_default();
        batch.events.push(Event::Warnings(warnings));
        Ok(Some(batch))
    }

    fn warnings(&mut self) -> Step<Vec<String>> {
        if let Some((previous, read)) = &self.previous
            && previous.metadata()?.len() > *read
        {
            let cause = format!("its predecessor was written to after it was read to its end, at byte {read}");
            (self.gap, self.previous) = (Some(self.source.admit_gap(&cause)?), None);
        }
        let position = self.offset.position;
        let waits = self.still.as_ref().is_some_and(|(file, since)| file.len() > position && since.elapsed() >= QUIET);
        let unfinished = waits.then(|| format!("the last line, at byte {position}, is sent once it has a line break"));
        Ok(self.gap.iter().cloned().chain(unfinished).collect())
    }

    /// A writer has let go of the old file once it writes to the new one.
    fn follow_rotation(&mut self, now: &Metadata) -> Step<Option<SourceBatch>> {
        let Some(next) = rotation::present(&self.source.location)? else { return Ok(None) };
        let successor = next.metadata()?;
        if successor.ino() == now.ino() || successor.len() == 0 {
            return Ok(None);
        }
        // An editor saves by putting a new file in the place of the old.
        if now.nlink() == 0 && self.offset.position > 0 && self.offset.window(&next, 0)?.is_some() {
            return self.find_again().map(|()| None);
        }
        if now.len() > self.offset.position {
            return self.read(now, true);
        }
        if let Some(missed) = rotation::passed_over(&self.source.location, now, &successor)? {
            self.gap =
                Some(self.source.admit_gap(&format!("it was rotated again, and {} is unread", missed.display()))?);
        }
        // The stored offset stays in the old file until a line is read: one at byte 0 would fit any file.
        let start = Offset::at(&next, 0)?;
        let read = std::mem::replace(&mut self.offset, start).position;
        (self.previous, self.still) = (Some((std::mem::replace(&mut self.file, next), read)), None);
        Ok(None)
    }

    /// With `is_final`, the end of the file ends a line too.
    fn read(&mut self, now: &Metadata, is_final: bool) -> Step<Option<SourceBatch>> {
        let longest = self.source.max_line_bytes + BYTE_ORDER_MARK.len() + "\r\n".len();
        let unread = now.len().saturating_sub(self.offset.position);
        let mut count = CHUNK_BYTES;
        let events = loop {
            let Some(window) = self.offset.window(&self.file, unread.min(count as u64) as usize)? else {
                return self.find_again().map(|()| None);
            };
            let is_all = unread <= count as u64 || window.text().len() < count;
            if self.overlong_to.is_some() {
                break self.pass_overlong(now, is_final)?;
            }
            let events = self.take_lines(&window, is_final && is_all)?;
            match count >= longest {
                _ if !events.is_empty() || is_all => break events,
                true => self.overlong_to = Some(self.offset.position),
                false => count = longest.min(count * 4),
            }
        };
        if events.is_empty() {
            self.still = Some((now.clone(), Instant::now()));
            return Ok(None);
        }
        let more = now.len() > self.offset.position;
        Ok(Some(SourceBatch { events, offset: Some(self.offset.to_json()), receipt: None, more }))
    }

    /// The file no longer holds what was read, as after a rotation that copies and truncates.
    fn find_again(&mut self) -> Step<()> {
        let found = Self::start(self.source.clone(), Some(self.offset.clone()))?;
        *self = Self { gap: found.gap.or(self.gap.take()), reported: std::mem::take(&mut self.reported), ..found };
        Ok(())
    }

    fn take_lines(&mut self, window: &Window, is_final: bool) -> Step<Vec<Event>> {
        let (text, mut events, mut taken) = (window.text(), Vec::new(), 0);
        if self.offset.position == 0 && UTF_16_MARKS.iter().any(|mark| text.starts_with(mark)) {
            let path = self.source.location.path.display();
            return Err(Fault::Task(Error::Fatal(format!("{path} is UTF-16 text; save it as UTF-8"))));
        }
        while taken < text.len() && events.len() < MAX_BATCH_LINES {
            let (rest, position) = (&text[taken..], self.offset.position + taken as u64);
            let last_line = || is_final.then(|| (rest.strip_suffix(b"\r").unwrap_or(rest).len(), rest.len()));
            let Some((length, whole)) = first_line(rest).or_else(last_line) else { break };
            let mark = if position == 0 && rest.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            let event = self.source.event_of(text.slice(taken + mark..taken + length), position);
            // The lines before a bad one are committed first, so that the task stops right at it.
            if matches!(event, Event::Unreadable(..)) && taken > 0 {
                break;
            }
            events.push(event);
            taken += whole;
        }
        self.offset = window.offset_after(taken);
        Ok(events)
    }

    fn pass_overlong(&mut self, now: &Metadata, is_final: bool) -> Step<Vec<Event>> {
        let mut end = self.overlong_to.take().unwrap_or(self.offset.position);
        match pass_line(&self.file, &mut end)? {
            true => {}
            false if is_final => end = now.len(),
            false => {
                self.overlong_to = Some(end);
                return Ok(Vec::new());
            }
        }
        let start = std::mem::replace(&mut self.offset, Offset::at(&self.file, end)?).position;
        Ok(vec![self.source.overlong(start)])
    }
}

impl FileSource {
    fn event_of(&self, line: Bytes, position: u64) -> Event {
        if line.len() > self.max_line_bytes {
            return self.overlong(position);
        }
        let Ok(text) = utf8::shared(line.clone()) else {
            return self.unreadable(Some(line), position, "is not UTF-8 text; convert the file");
        };
        let value = Datum { schema: Some(self.schema.clone()), value: Value::Text(text) };
        let offset = Some(position as i64);
        Event::Record(Box::new(Record { topic: self.topic.clone(), offset, value, ..Record::default() }))
    }

    fn overlong(&self, position: u64) -> Event {
        self.unreadable(None, position, &format!("has more than {} bytes; raise max.line.bytes", self.max_line_bytes))
    }

    fn unreadable(&self, line: Option<Bytes>, position: u64, fault: &str) -> Event {
        let message = Message { topic: self.topic.clone(), key: None, value: line, headers: Vec::new() };
        let path = self.location.path.display();
        Event::Unreadable(Box::new(message), format!("the line at byte {position} of {path} {fault}"))
    }

    /// Gives the warning, if the connector goes on past gaps.
    fn admit_gap(&self, cause: &str) -> Step<String> {
        let news = format!("lines of {} may have been missed: {cause}", self.location.path.display());
        if !self.passes_gaps {
            let advice = format!("To go on, set on.gap=warn. To read the present file from its start, {RESET_ADVICE}");
            return Err(Fault::Task(Error::Fatal(format!("{news}. {advice}"))));
        }
        tracing::warn!("{news}");
        Ok(news)
    }
}

impl Fault {
    fn for_task(self, location: &Location) -> Error {
        match self {
            Self::Disk(error) => location.fault(error),
            Self::Task(error) => error,
        }
    }
}
