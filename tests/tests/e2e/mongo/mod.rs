//! MongoDB: its sources, its sink, and contracts over documents.

mod contracts;
mod debezium;
mod mongo_kafka;
mod sink;
