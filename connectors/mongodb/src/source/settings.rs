//! What the capture is asked to do, whichever dialect asks.

use std::sync::Arc;

use lockgate_connector::{RawView, Result};
use lockgate_debezium::Common;
use lockgate_debezium::signals::SignalTable;
use lockgate_schemas::Table;
use mongodb::bson::{Document, Timestamp};
use serde_json::Value as Json;

pub use super::original_offset::OffsetShape;
use crate::connection::Connection;

pub struct Settings {
    pub connection: Connection,
    pub watch: Watch,
    /// The user's stages. They see whole change events, and may drop or reshape them.
    pub pipeline: Vec<Document>,
    /// What raw topics need with an update. The capture asks for more where a contract needs it.
    pub full_document: FullDocument,
    pub pre_images: PreImages,
    pub expanded_events: ExpandedEvents,
    pub copy: CopyMode,
    /// Where a first start without a copy begins; otherwise now.
    pub start_at: Option<Timestamp>,
    /// How many ranges are copied at once, if the user says.
    pub copy_readers: Option<usize>,
    pub dialect: Box<dyn Dialect>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Watch {
    Deployment,
    Database(String),
    Collection(String, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FullDocument {
    Off,
    /// The document as it is when the event is read.
    Lookup,
    /// The post-image, or null.
    WhenAvailable,
    Required,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PreImages {
    Off,
    WhenAvailable,
    Required,
}

/// The server's `showExpandedEvents`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExpandedEvents {
    Off,
    /// Only for an update's `disambiguatedPaths`, and so only from the first path with a dot on. The
    /// view gets no further kinds of event, but must leave out the further fields.
    ForPaths,
    On,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyMode {
    /// Raw topics get no existing documents. Contracts are backfilled all the same.
    Never,
    Initial,
    /// Copies, and streams nothing.
    Only,
    /// At each start.
    Always,
    /// At first, and whenever the stored position is no longer in the oplog.
    WhenNeeded,
}

/// How a dialect's user would ask for something, for errors that name the way out.
#[derive(Debug, Clone, Copy)]
pub struct Wording {
    /// The name of the option behind [`Settings::pipeline`].
    pub pipeline: &'static str,
    /// As in "set capture.scope=database and capture.target".
    pub watch_one_database: &'static str,
    /// As in "set snapshot.mode=when_needed".
    pub copy_when_needed: &'static str,
}

pub trait Dialect: Send + Sync {
    /// Connect's source partition. It never depends on the hosts.
    fn partition(&self) -> Json;

    fn offset_shape(&self) -> OffsetShape;

    fn wording(&self) -> Wording;

    /// Asked only about what [`Watch`] covers, and never about the server's own collections.
    /// `collection` is empty for an event about a whole database.
    fn captures(&self, database: &str, collection: &str) -> bool;

    /// A `$match` filter on change events that lets the server leave out what is not captured. It
    /// may let more through than [`Self::captures`] does, never less. The capture adds what it must
    /// see itself, such as a rename into a captured collection.
    fn server_filter(&self) -> Option<Document> {
        None
    }

    /// `collection` is empty for an event about a whole database.
    fn topic(&self, database: &str, collection: &str) -> String;

    /// Whether the user has asked for several collections in one topic. Otherwise that is an
    /// accident of their names, and refused.
    fn shares_topics(&self) -> bool {
        false
    }

    /// The stages that a captured collection's existing documents pass on their way to its raw
    /// topic; `None` if they are not copied there. Contracts get every document as it is.
    fn copy_pipeline(&self, database: &str, collection: &str) -> Option<Vec<Document>>;

    /// Refuses a collection whose documents may not be read whole, as contracts and samples read them.
    fn admits_contracts(&self, _database: &str, _collection: &str) -> Result<()> {
        Ok(())
    }

    /// Refuses to read a collection into its raw topic on request, which passes no stages.
    fn admits_rereads(&self, _database: &str, _collection: &str) -> Result<()> {
        Ok(())
    }

    /// For heartbeats and the topic of signals.
    fn debezium(&self) -> Option<&Common> {
        None
    }

    fn signals(&self) -> Option<&SignalTable> {
        None
    }

    /// The view gets each [`lockgate_schemas::Change`] with these parts:
    ///
    /// | From | `op` | `after` | `before` | `event` |
    /// |---|---|---|---|---|
    /// | a copy | `Read` | the document | | empty |
    /// | insert | `Create` | the document | | the event |
    /// | a move between shards that ended with its delete | `Create` | the document | | empty |
    /// | update, replace | `Update` | the document, if there is one | the pre-image, if there is one | the event |
    /// | delete | `Delete` | | the pre-image, if there is one | the event |
    /// | drop, rename | `Truncate` | | | the event |
    /// | any other event | `Read` | | | the event |
    ///
    /// `event` is whole, with the resume token of its last fragment and no `splitEvent`. It and the
    /// rows may hold documents that only a contract asked for, which the view must leave out. After
    /// a user's pipeline any of its fields but `_id` may be missing; without `ns`, the table's
    /// database and name are empty. A copy marks only its very last document, as Debezium does.
    fn raw_view(&self, table: &Arc<Table>) -> Result<Box<dyn RawView>>;
}
