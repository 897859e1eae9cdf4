//! What the offsets of Debezium's connectors have in common.

use serde_json::Value as Json;

/// It has written both booleans and text over the years.
pub fn is_true(value: &Json) -> bool {
    *value == true || *value == "true"
}

/// The tables or collections that an incremental snapshot has yet to finish. How far it is in the
/// first is stored as serialised Java objects, and so of no use.
pub fn unfinished_snapshot(offset: &Json) -> Vec<String> {
    let listed = offset["incremental_snapshot_collections"].as_str().unwrap_or_default();
    let name = |name: &str| name.trim().replace('"', "");
    match serde_json::from_str::<Vec<Json>>(listed) {
        Ok(all) => all.iter().filter_map(|one| one["incremental_snapshot_collections_id"].as_str()).map(name).collect(),
        Err(_) => listed.split(',').map(name).filter(|name| !name.is_empty()).collect(),
    }
}
