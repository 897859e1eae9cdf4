//! The webhook sink, and the form that a message's metadata has in HTTP.

mod endpoint;
pub mod headers;
mod options;
mod reply;
mod sink;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![sink::plugin().into()]
}
