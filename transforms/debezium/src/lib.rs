//! Debezium's single-message transforms, under their Java class names.

mod document_state;
mod documents;
mod envelope;
mod inference;
mod logical_router;
mod metadata;
mod outbox;
mod record_state;
mod removal;
mod topics;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    let extractors = [record_state::plugin(), document_state::plugin()];
    extractors.into_iter().chain(logical_router::plugins()).chain(outbox::plugins()).map(AnyPlugin::from).collect()
}
