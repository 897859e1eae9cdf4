//! Contracts on a real Postgres, as their users meet them.

mod backfill;
mod misfits;
mod publishing;
mod reread;
mod revisions;
pub mod shop;
