//! MongoDB: its sources, its sink, and contracts over documents.

mod capture;
mod connections;
mod contracts;
mod debezium;
mod mongo_kafka;
mod round_trip;
mod sink;
