//! The change data capture handlers. An event's whole document is preferred to its list of changes.

use lockgate_connector::{Error, Options, Result};
use lockgate_schemas::bson::{fields, read_json};
use lockgate_schemas::{Bson, clip_to};

use super::Intent;
use super::ids::object_id;
use super::input::{Event, Input, embedded};
use super::origins::Origin;
use super::placeholder::Placeholder;
use crate::sink::description::Description;
use crate::sink::options::reject_unused;
use crate::sink::raw::{self, Checked, ID, Push, has_fields, present, refuse};
use crate::sink::write::{Action, Selector};

const OPTION: &str = "change.data.capture.handler";
const KEYLESS_OPTION: &str = "change.data.capture.handler.keyless.changes";

/// Events of a change stream that change no document. A dropped database's collections have events of their own.
const NOTICES: [&str; 9] = [
    "create",
    "createIndexes",
    "dropIndexes",
    "modify",
    "shardCollection",
    "reshardCollection",
    "refineCollectionShardKey",
    "dropDatabase",
    "invalidate",
];

pub struct Handler {
    dialect: Dialect,
    removes_nulls: bool,
    changes_keyless_rows: bool,
    minds_order: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    ChangeStream,
    DebeziumDocuments,
    DebeziumRows,
}

fn needed<T>(part: Option<T>, name: &str) -> Checked<T> {
    part.map_or_else(|| refuse(format!("the event has no `{name}`; check that {OPTION} suits the topic")), Ok)
}

fn unknown(operation: &str) -> Checked<Intent> {
    refuse(format!("the event's operation `{}` is not known", clip_to(operation, 40)))
}

impl Handler {
    /// A change stream's event names its document in the value, whatever the record's key is.
    pub fn goes_by_key(&self) -> bool {
        self.dialect != Dialect::ChangeStream
    }

    pub fn read(options: &Options) -> Option<Self> {
        let Some(class) = options.get(OPTION) else {
            reject_unused(options, &[OPTION], &format!("without {OPTION}"));
            return None;
        };
        let shaping = [
            "post.processor.",
            "field.renamer.",
            "key.projection.",
            "value.projection.",
            "document.id.",
            "writemodel.",
            "delete.writemodel.",
            "timeseries.",
        ];
        reject_unused(options, &shaping, &format!("with {OPTION}"));
        let dialect = match class {
            _ if class.contains(".rdbms.") => Dialect::DebeziumRows,
            _ if class.contains(".debezium.") => Dialect::DebeziumDocuments,
            _ => Dialect::ChangeStream,
        };
        Some(Self {
            dialect,
            changes_keyless_rows: options.flag(KEYLESS_OPTION),
            removes_nulls: options.flag("change.data.capture.handler.remove.null.values"),
            minds_order: options.flag("bulk.write.ordered"),
        })
    }

    pub(super) fn event(&self, input: &Input, placeholder: &Placeholder) -> Checked<Intent> {
        let event = input.event()?;
        if self.dialect == Dialect::ChangeStream {
            return self.change(&event);
        }
        match event.text("op")? {
            None if event.has("ddl")? => Ok(Intent::Nothing),
            Some("t") if self.dialect == Dialect::DebeziumRows => Ok(Intent::Empty("truncate")),
            Some("t") => Ok(Intent::Empty("drop or rename")),
            op if self.dialect == Dialect::DebeziumRows => self.row(needed(op, "op")?, &event, input, placeholder),
            op => self.document(needed(op, "op")?, &event, input),
        }
    }

    pub(super) fn origin<'a>(&self, input: &'a Input) -> Checked<Origin<'a>> {
        let event = input.event()?;
        let flat = |[database, name]: [Option<&'a str>; 2]| [database, None, name];
        let names = match self.dialect {
            Dialect::ChangeStream => flat(event.texts_within("ns", ["db", "coll"])),
            Dialect::DebeziumDocuments => flat(event.texts_within("source", ["db", "collection"])),
            Dialect::DebeziumRows => event.texts_within("source", ["db", "schema", "table"]),
        };
        let [database, schema, name] = names.map(Option::unwrap_or_default);
        Ok([&input.record.topic.original, database, schema, name])
    }

    /// The new name in a rename, whose documents are gone too if it had any.
    pub(super) fn replaced<'a>(&self, input: &'a Input) -> Checked<Option<Origin<'a>>> {
        let [database, name] = input.event()?.texts_within("to", ["db", "coll"]);
        Ok(database.zip(name).map(|(database, name)| [&input.record.topic.original, database, "", name]))
    }

    /// Stops at a key that may send the events of one document to several partitions, where an older one
    /// could overwrite or delete a newer. A copied document's key has no shard key, and a shard key can change.
    pub(super) fn check_order(&self, input: &Input) -> Result<()> {
        let partitions = input.record.topic.partitions;
        if partitions == 1 || self.dialect != Dialect::ChangeStream || !self.minds_order {
            return Ok(());
        }
        let Ok(Some(key)) = input.key() else { return Ok(()) };
        let Ok(Some(id)) = key.get(ID) else { return Ok(()) };
        let is_token = match id.as_str() {
            Some(json) => json.starts_with(r#"{"_data""#),
            None => raw::is_document(&id) && matches!(id.get("_data"), Ok(Some(_))),
        };
        let what = match fields(key.bytes()).nth(1) {
            _ if is_token => "is a resume token",
            Some(_) => "holds a shard key",
            None => return Ok(()),
        };
        Err(Error::Fatal(format!(
            "the topic has {partitions} partitions and the record's key {what}, so one document's events may be out \
             of order. Use one partition, or have output.schema.key hold only documentKey._id. If each document \
             stays in one partition anyway (nothing is copied, and no shard key changes), set bulk.write.ordered=false"
        )))
    }

    /// It follows a delete event, which compaction may have removed.
    pub(super) fn tombstone(&self, input: &Input) -> Checked<Intent> {
        let id = match (self.dialect, input.key()?) {
            (_, None) => return Ok(Intent::Nothing),
            (Dialect::ChangeStream, Some(key)) => needed(key.get(ID)?, "_id")?,
            (Dialect::DebeziumDocuments, _) => id_in_key(input)?,
            (Dialect::DebeziumRows, Some(key)) => key.clone(),
        };
        Ok(Intent::Write(Selector::id(id)?, Action::Delete))
    }

    fn change(&self, event: &Event) -> Checked<Intent> {
        let document_key = || needed(event.document("documentKey")?, "documentKey");
        let id = || needed(document_key()?.get(ID)?, "documentKey._id");
        let operation = needed(event.text("operationType")?, "operationType")?;
        match operation {
            "insert" | "replace" | "update" => match event.document("fullDocument")? {
                None if operation == "update" => self.amend(id()?, event),
                whole => {
                    let may_be_new = operation == "insert";
                    self.put(needed(whole, "fullDocument")?, id, may_be_new, event.document("documentKey")?)
                }
            },
            "delete" => Ok(Intent::Write(Selector::id(id()?)?, Action::Delete)),
            "drop" => Ok(Intent::Empty("drop")),
            "rename" => Ok(Intent::Empty("rename")),
            notice if NOTICES.contains(&notice) => {
                tracing::info!("a `{notice}` event changes no document, and is not applied");
                Ok(Intent::Nothing)
            }
            other => unknown(other),
        }
    }

    fn document(&self, op: &str, event: &Event, input: &Input) -> Checked<Intent> {
        let id = || id_in_key(input);
        match op {
            "c" | "r" | "u" => match event.document("after")? {
                None if op == "u" => match event.document("patch")? {
                    Some(patch) if patch.get(ID)?.is_some() => self.put(patch, id, false, None),
                    Some(patch) => self.amend_by(id()?, Description::of_operators(&patch)?),
                    None => self.amend(id()?, event),
                },
                after => self.put(needed(after, "after")?, id, op != "u", None),
            },
            "d" => Ok(Intent::Write(Selector::id(id()?)?, Action::Delete)),
            other => unknown(other),
        }
    }

    fn put(
        &self,
        document: Bson,
        id: impl FnOnce() -> Checked<Bson>,
        may_be_new: bool,
        document_key: Option<Bson>,
    ) -> Checked<Intent> {
        let (id, mut document) = match document.get(ID)? {
            Some(id) => (id, document),
            None => id().and_then(|id| Ok((id.clone(), raw::with_id(&id, &document)?)))?,
        };
        if self.removes_nulls {
            document = raw::with_id(&id, &raw::without_nulls(&document)?)?;
        }
        Ok(Intent::Write(Selector::id(id)?, Action::Put { document, may_be_new, document_key }))
    }

    fn amend(&self, id: Bson, event: &Event) -> Checked<Intent> {
        match event.document("updateDescription")? {
            Some(description) => self.amend_by(id, Description::read(&description, embedded)?),
            // The look-up found nothing, so a delete follows.
            None if event.has("fullDocument")? => Ok(Intent::Nothing),
            None => {
                refuse("the update event has neither the document nor `updateDescription`; have the source send one")
            }
        }
    }

    fn amend_by(&self, id: Bson, description: Description) -> Checked<Intent> {
        let description = if self.removes_nulls { description.without_nulls()? } else { description };
        Ok(Intent::Write(Selector::id(id)?, Action::Amend(description)))
    }

    fn row(&self, op: &str, event: &Event, input: &Input, placeholder: &Placeholder) -> Checked<Intent> {
        let key = input.key()?.filter(|key| has_fields(key));
        let id = match (key, op) {
            (_, other) if !matches!(other, "c" | "r" | "u" | "d") => return unknown(other),
            (None, "c" | "r") => Some(object_id(input)),
            _ => key.cloned(),
        };
        if id.is_none() && !self.changes_keyless_rows {
            return refuse(format!(
                "the table has no key, so after a crash this change could be applied again to another, equal row. \
                 Give the table a primary key, or set {KEYLESS_OPTION}=true if no two of its rows are ever equal"
            ));
        }
        let selector = id.clone().map_or_else(|| equal_row(event), Selector::id)?;
        if op == "d" {
            return Ok(Intent::Write(selector, Action::Delete));
        }
        let mut after = needed(event.document("after")?.filter(has_fields), "after")?;
        if self.removes_nulls {
            after = raw::without_nulls(&after)?;
        }
        let in_key = |name: &str| key.is_some_and(|key| fields(key.bytes()).flatten().any(|field| field.0 == name));
        let mut has_own_id = false;
        let document = raw::document(after.bytes().len() + 32, |document| {
            id.iter().try_for_each(|id| document.value(ID, id))?;
            document.fields_of(&after, |name| {
                let is_kept = !in_key(name);
                has_own_id |= is_kept && name == ID;
                is_kept
            })
        })?;
        if has_own_id {
            return refuse("the row has a column `_id` that is not in its key; rename it in a contract");
        }
        let action = match id {
            Some(_) if op == "r" => Action::put(document, true),
            Some(_) => placeholder.put(document, op == "c", input)?,
            None => Action::Replace(document),
        };
        Ok(Intent::Write(selector, action))
    }
}

/// Debezium's key holds `_id` as JSON text.
fn id_in_key(input: &Input) -> Checked<Bson> {
    let text = needed(input.key()?.map(|key| present(key, "id")).transpose()?.flatten(), "id")?;
    let text = needed(text.as_str(), "id")?;
    raw::build(text.len() + 8, |out| read_json(text.as_bytes(), out))
}

/// A table without a key has only its old row to find a document by.
fn equal_row(event: &Event) -> Checked<Selector> {
    let Some(before) = event.document("before")? else {
        return refuse(
            "the record has neither a key nor the old row to find its document by; set REPLICA IDENTITY FULL on the \
             source table, or give it a primary key",
        );
    };
    match fields(before.bytes()).flatten().find(|(name, ..)| name.contains('.')) {
        Some((name, ..)) => {
            refuse(format!("no document can be found by the column `{name}`; give the table a primary key"))
        }
        None => Selector::fields(before),
    }
}
