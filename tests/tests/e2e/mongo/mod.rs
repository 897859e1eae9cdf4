//! MongoDB: its sources, its sink, and contracts over documents.

mod debezium;
mod sink;
