//! Contracts through their public interface: a definition, a table and changes in, records out.

mod chains;
mod definition;
mod documents;
mod expressions;
mod fixtures;
mod keys;
mod types;
