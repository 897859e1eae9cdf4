//! Apache Kafka's transforms and predicates, configured as a worker does it.

mod fields;
mod fixtures;
mod java;
mod nulls;
mod records;
mod values;
