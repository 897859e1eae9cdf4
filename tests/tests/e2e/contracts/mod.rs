//! Contracts on a real Postgres, as their users meet them.

mod backfill;
mod check;
mod cutover;
mod dead_letters;
mod derived;
mod events;
mod layers;
mod life;
mod misfits;
mod publishing;
mod reread;
mod revisions;
pub mod shop;
mod story;
