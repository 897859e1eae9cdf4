//! Apache Kafka's transforms, and contracts: public schemas, with the chains that fill them from private rows and
//! documents. No I/O.
//!
//! A [`Contract`] is checked once without a table, becomes a [`Plan`] for each shape of its table,
//! and the plan turns changes into records.

mod contract;
mod convert;
mod definition;
mod document;
pub mod edit;
mod examples;
mod expression;
pub mod java;
mod kafka;
mod layer;
mod lineage;
mod misfit;
mod particulars;
mod plan;
mod suggest;
mod targets;
pub mod values;
mod verdict;

pub use contract::Contract;
pub use definition::JSON_SCHEMA;
pub use examples::{ChainTrial, FailedExample, Preview, Yielded};
pub use kafka::plugins;
pub use layer::{Layer, Layered};
pub use lineage::{Contracts, link};
pub use misfit::Misfit;
pub use plan::{Applied, Fields, KeyHistory, Output, Plan};
pub use verdict::{Reason, Verdict};
