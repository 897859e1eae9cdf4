//! Contracts through their public interface: a definition, a table and changes in, records out.

mod chains;
mod definition;
mod derived;
mod documents;
mod events;
mod examples;
mod expressions;
mod fixtures;
mod fuzz;
mod keys;
mod layers;
mod transforms;
mod types;
mod verdicts;
