//! Reads the options that hold JSON.

use lockgate_connector::Options;
use lockgate_schemas::Bson;
use lockgate_schemas::bson::{ElementType, read_option_json};
use mongodb::bson::Document;

/// Like mongo-kafka, it forgives backslashes that a properties file or a shell has halved.
pub(super) fn json(options: &Options, option: &str) -> Option<Bson> {
    let text = options.get(option)?;
    let read = read_option_json(text).or_else(|error| read_option_json(&text.replace('\\', r"\\")).or(Err(error)));
    read.map_err(|error| options.reject(option, format!("is not JSON: {error}"))).ok()
}

fn as_document(value: &Bson) -> Option<Document> {
    Document::try_from(value.as_raw_document().ok().filter(|_| value.kind() != ElementType::Array)?).ok()
}

pub(super) fn query(options: &Options, option: &str) -> Option<Document> {
    let query = as_document(&json(options, option)?);
    if query.is_none() {
        options.reject(option, r#"must be a query, as in {"status": "open"}"#);
    }
    query
}

pub(super) fn pipeline(options: &Options, option: &str) -> Vec<Document> {
    let Some(array) = json(options, option) else { return Vec::new() };
    let stages = || {
        let items = array.elements().ok().filter(|_| array.kind() == ElementType::Array)?;
        items.map(|item| as_document(&item.ok()?.1)).collect::<Option<_>>()
    };
    stages().unwrap_or_else(|| {
        options.reject(option, r#"must be an array of stages, as in [{"$match": {"operationType": "insert"}}]"#);
        Vec::new()
    })
}
