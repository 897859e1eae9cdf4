//! End-to-end tests: the `lockgate` binary, used as a user would, on real servers.

mod brokers;
mod capture;
mod chains;
mod cli;
mod cluster;
mod compare;
mod console;
mod contracts;
mod crashes;
mod demo;
mod deploy;
mod draft;
mod harness;
mod log;
mod mongo;
mod monitoring;
mod plugins;
mod registry;
mod rest;
mod security;
mod sink;
mod soak;
mod takeover;
mod types;
mod worker_file;
