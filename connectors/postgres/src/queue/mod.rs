//! Queues in a table, for a system that has no broker.

mod claims;
mod row;
mod sink;
mod source;
mod table;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![source::plugin().into(), sink::plugin().into()]
}
