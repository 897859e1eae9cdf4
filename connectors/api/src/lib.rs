//! What a Lockgate source, sink or transform implements.
//!
//! A connector knows nothing of the log, REST or the cluster. Retries, back-off and the storing
//! of offsets belong to the runtime: a connector only says, by its [`Error`], whether a fault can pass.

pub mod advice;
mod error;
mod files;
mod ledger;
mod options;
mod plugin;
mod prepared;
mod reread;
mod share;
mod sink;
mod source;
pub mod transform;

pub use async_trait::async_trait;
pub use error::{Error, Result};
pub use files::{AllowedPaths, Files, read_capped};
pub use ledger::Ledger;
pub use lockgate_schemas as schemas;
pub use lockgate_schemas::nearest;
pub use options::{Config, Kind, OptionSpec, Options, Problem, Support};
pub use plugin::{AnyPlugin, Connector, Plugin, Role};
pub use reread::{Reread, RereadChunk, Rewrite, Selection, Signal, Throttle};
pub use share::Share;
pub use sink::{
    Completion, Demand, Outcome, Overwrites, Sink, SinkBatch, SinkConnector, SinkContext, SinkOffsets, SinkRecord,
    SinkTopic,
};
pub use source::{
    Adopted, Backlog, Destination, Event, FailedEvent, Header, Message, Needs, Origin, Place, RawOutput, RawView,
    Receipt, Source, SourceBatch, SourceConnector, SourceContext, TableNeeds, Tenure,
};
