//! Contracts: public schemas, and the chains that fill them from private rows. No I/O.
//!
//! A [`Contract`] is checked once without a table, becomes a [`Plan`] for each shape of its table,
//! and the plan turns changes into records.

mod contract;
mod convert;
mod definition;
mod expression;
mod misfit;
mod plan;
mod suggest;

pub use contract::Contract;
pub use misfit::Misfit;
pub use plan::{Applied, Fields, Output, Plan};
