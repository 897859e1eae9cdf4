//! Why one write cannot be made. The server's own words may quote the document, so they are cut.

use lockgate_connector::{Error, Result};
use lockgate_schemas::bson::fields;
use lockgate_schemas::{Bson, ValueError, clip_to};

use crate::connection::{can_pass, unquoted};
use crate::sink::raw::ID;
use crate::sink::write::{Namespace, Write};

const DUPLICATE_KEY: i32 = 11000;
const VALIDATION_FAILURE: i32 = 121;
const IMMUTABLE_FIELD: i32 = 66;

#[derive(Debug)]
pub enum Fault {
    /// In the unique index over these fields.
    Duplicate(String),
    /// A field holds the placeholder, and nothing is stored for it.
    NothingToKeep(String),
    /// The statement may change a shard key, which it can only do alone.
    NeedsOwnCommand(String),
    Other(String),
}

impl From<ValueError> for Fault {
    fn from(error: ValueError) -> Self {
        Self::Other(error.to_string())
    }
}

impl Fault {
    /// For the codes that blame a whole command's BSON: too deep, malformed or too large.
    pub fn of_command(code: i32) -> Option<Self> {
        let text = "the document is malformed, or beyond MongoDB's 16 MiB or 180 levels";
        matches!(code, 15 | 22 | 10334).then(|| Self::Other(format!("{text} (MongoDB error {code})")))
    }

    /// An error if the record is not to blame.
    pub fn of_statement(code: i32, failure: &Bson) -> Result<Self> {
        let part = |name| failure.get(name).ok().flatten();
        let message = part("errmsg");
        let message = message.as_ref().and_then(Bson::as_str).unwrap_or_default();
        let text = format!("{} (MongoDB error {code})", clip_to(unquoted(message), 200));
        let about_shard_key = matches!(code, 20 | IMMUTABLE_FIELD | 72) && message.contains("shard key");
        match code {
            _ if can_pass(code) => Err(Error::Transient(text)),
            _ if about_shard_key => Ok(Self::NeedsOwnCommand(text)),
            DUPLICATE_KEY => {
                let names =
                    |index: Bson| fields(index.bytes()).flatten().map(|field| field.0).collect::<Vec<_>>().join(", ");
                Ok(Self::Duplicate(part("keyPattern").map(names).unwrap_or_default()))
            }
            VALIDATION_FAILURE => {
                Ok(Self::Other("the collection's validator refuses the document; relax it".to_owned()))
            }
            // A bad value, type, depth, path or name, an `_id` that would change, or keys that an index cannot make.
            2 | 9 | 14 | 15 | 22 | 28 | 40 | 52..=57 | IMMUTABLE_FIELD | 171 | 201 => Ok(Self::Other(text)),
            // A document that is too large, or that a geospatial, hashed or text index cannot take.
            10003 | 10334 | 13026..=13068 | 16746 | 16755 | 16766 | 17261 | 17262 | 17280 | 17419 | 17420 => {
                Ok(Self::Other(text))
            }
            _ => Err(Error::Fatal(text)),
        }
    }

    /// Whether another write of the batch may take the cause away.
    pub fn may_mend(&self) -> bool {
        matches!(self, Self::Duplicate(_) | Self::NothingToKeep(_))
    }

    pub fn describe(&self, namespace: &Namespace, write: &Write) -> String {
        let cause = match self {
            Self::Duplicate(names) if names == ID => {
                "another document has this `_id`; to replace it, leave writemodel.strategy at its default"
            }
            Self::Duplicate(names) => &format!(
                "another document has the same ({names}) in a unique index. If the source has that index too, the \
                 records came out of order or again; make the copy's index a plain one"
            ),
            Self::NothingToKeep(name) => &format!(
                "field `{name}`: the source left this unchanged value out, and the collection has none to keep; with \
                 REPLICA IDENTITY FULL the source sends it"
            ),
            Self::NeedsOwnCommand(cause) | Self::Other(cause) => cause,
        };
        match write.selector.as_id() {
            Some(id) => format!("{namespace}, _id {}: {cause}", id.describe()),
            None => format!("{namespace}: {cause}"),
        }
    }
}
