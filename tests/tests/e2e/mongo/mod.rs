//! MongoDB: its sources, its sink, and contracts over documents.

mod connections;
mod capture;
mod contracts;
mod debezium;
mod mongo_kafka;
mod round_trip;
mod sink;
