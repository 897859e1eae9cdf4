//! One `insert`, `update` or `delete` command, and its reply.

use lockgate_connector::{Error, Result};
use lockgate_schemas::Bson;
use lockgate_schemas::bson::{ElementType, fields};

use super::deployment::unreadable;
use super::fault::Fault;
use super::target::Target;
use crate::connection::{can_pass, classify, code};
use crate::sink::raw::{self, Checked, Push};

/// Of a command that has several statements. It bounds memory, and keeps the reply within MongoDB's limit.
const USUAL_BYTES: usize = 2 << 20;
/// MongoDB takes 100,000.
pub const MAX_STATEMENTS: usize = 10_000;
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// A command may be 16 KiB larger than a document, and the rest of it fits in 2.
const MAX_STATEMENT_BYTES: usize = MAX_DOCUMENT_BYTES + (14 << 10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Delete,
    Insert,
    Update,
}

impl Verb {
    pub const COUNT: usize = 3;

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Delete => ("delete", "deletes"),
            Self::Insert => ("insert", "documents"),
            Self::Update => ("update", "updates"),
        }
    }
}

pub struct Command {
    verb: Verb,
    /// An array that is yet to get its length and its end.
    statements: Vec<u8>,
    count: usize,
    /// A document has `Timestamp(0, 0)` as a field, which MongoDB would replace with the time.
    pub has_empty_timestamp: bool,
}

#[derive(Default)]
pub struct Reply {
    /// Inserted, deleted, matched or upserted.
    pub affected: usize,
    pub upserted: usize,
    /// By the statements' places.
    pub faults: Vec<(usize, Fault)>,
}

impl Command {
    pub fn new(verb: Verb) -> Self {
        Self { verb, statements: vec![0; 4], count: 0, has_empty_timestamp: false }
    }

    /// Whether there was room for what `write` appends. A first statement always has room.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Checked<ElementType>) -> Checked<bool> {
        let (start, out) = (self.statements.len(), &mut self.statements);
        out.push(ElementType::EmbeddedDocument as u8);
        out.extend_from_slice(itoa::Buffer::new().format(self.count).as_bytes());
        out.push(0);
        let fits = write(out).and_then(|_| match out.len() {
            length if length - start > MAX_STATEMENT_BYTES => super::statement::too_large(),
            length => Ok(self.count == 0 || length <= USUAL_BYTES),
        });
        match fits {
            Ok(true) => self.count += 1,
            _ => out.truncate(start),
        }
        fits
    }

    /// The inner error is a fault in some statement, for which the server refused them all.
    pub async fn send(mut self, target: &Target, is_ordered: bool) -> Result<Result<Reply, Fault>> {
        self.statements.push(0);
        let length = self.statements.len();
        self.statements[..4].copy_from_slice(&(length as u32).to_le_bytes());
        let (verb, list) = self.verb.words();
        let command = target.deployment.command(length, |command| {
            command.value(verb, &raw::text(&target.namespace.collection))?;
            command.push(list, ElementType::Array, &self.statements)?;
            command.flag("ordered", is_ordered)?;
            command.value("writeConcern", &target.deployment.write_concern)?;
            if self.has_empty_timestamp {
                command.flag("bypassEmptyTsReplacement", true)?;
            }
            // mongos changes a shard key only in a retryable write of one statement.
            if target.deployment.is_sharded && self.count == 1 && self.verb == Verb::Update {
                command.push("txnNumber", ElementType::Int64, &target.deployment.next_write_number().to_le_bytes())?;
            }
            Ok(())
        })?;
        drop(self.statements);
        match target.database.run_raw_command(command).as_raw().await {
            Ok(reply) => read(&reply.into()).map_err(unreadable)?.map(Ok),
            Err(error) => match code(&error).and_then(Fault::of_command) {
                Some(fault) => Ok(Err(fault)),
                None => Err(classify(error)),
            },
        }
    }
}

fn read(reply: &Bson) -> Checked<Result<Reply>> {
    let number = |document: &Bson, name| Ok(document.get(name)?.and_then(|number| number.as_i64()).unwrap_or_default());
    let mut read = Reply { affected: number(reply, "n")? as usize, ..Reply::default() };
    if let Some(failure) = reply.get("writeConcernError")? {
        let (code, message) = (number(&failure, "code")? as i32, failure.get("errmsg")?);
        let text = message.as_ref().and_then(Bson::as_str).unwrap_or_default();
        let text = format!("too few members confirmed the write: {text} (MongoDB error {code})");
        return Ok(Err(match can_pass(code) {
            true => Error::Transient(text),
            false => Error::Fatal(format!("{text}; check `w` in connection.uri")),
        }));
    }
    read.upserted = reply.get("upserted")?.map_or(0, |upserted| fields(upserted.bytes()).count());
    if let Some(failures) = reply.get("writeErrors")? {
        for failure in failures.elements()? {
            let (_, failure) = failure?;
            match Fault::of_statement(number(&failure, "code")? as i32, &failure) {
                Ok(fault) => read.faults.push((number(&failure, "index")? as usize, fault)),
                Err(error) => return Ok(Err(error)),
            }
        }
    }
    Ok(Ok(read))
}
