//! The changes that every source sees.
//!
//! No document changes after an update, so that looking it up gives the same answer whenever it is done.

use std::path::Path;

use lockgate_tests::{MongoDatabase, every_bson_type};
use mongodb::bson::{DateTime, Decimal128, Document, RawDocumentBuf, doc, oid::ObjectId};
use mongodb::error::Result;

/// Everyday documents and every kind of change, with pre- and post-images.
pub const ITEMS: &str = "items";
/// Inserts of every BSON type, with images too.
pub const TYPES: &str = "types";
/// The documents from the command line.
pub const GIVEN: &str = "given";

pub fn read_documents(file: &Path) -> Vec<Document> {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let parse = |(number, line)| {
        serde_json::from_str(line).unwrap_or_else(|error| panic!("line {number} of {}: {error}", file.display()))
    };
    lines.map(parse).collect()
}

fn item(id: i32) -> Document {
    doc! {
        "_id": id,
        "name": format!("item {id}"),
        "maker": ObjectId::from_bytes([id as u8; 12]),
        "price": "19.90".parse::<Decimal128>().expect("a decimal"),
        "weight": 0.25,
        "sold": 5_000_000_000_i64,
        "added": DateTime::from_millis(1_700_000_000_123),
        "secret": "hidden",
        "address": {"city": "Bern", "zip": 3000, "geo": {"lat": 46.9, "lon": 7.4}},
        "tags": ["a", "b", "c"],
        "parts": [{"name": "bolt", "count": 4}, {"name": "nut", "count": 8}],
        // Only an array that is long enough is logged as truncated, not as set anew.
        "history": (0..6).map(|at| format!("{at}: {}", "an entry of some length ".repeat(2))).collect::<Vec<_>>(),
        "note": null,
    }
}

fn updates() -> Vec<Document> {
    vec![
        doc! {"$set": {"name": "renamed", "secret": "changed"}},
        doc! {"$set": {"address.city": "Basel", "address.geo.lat": 47.5, "extra": {"made": DateTime::from_millis(1)}}},
        doc! {"$set": {"address": {"city": "Chur", "zip": 7000}}},
        doc! {"$set": {"weight": null, "parts.1.count": 9_i64}},
        doc! {"$unset": {"secret": 1, "address.zip": 1}},
        doc! {"$inc": {"sold": 1}, "$mul": {"price": 2}},
        doc! {"$rename": {"name": "title"}},
        doc! {"$push": {"tags": "d"}},
        doc! {"$pull": {"tags": "b"}},
    ]
}

/// What exists before the sources start.
pub async fn before(database: &MongoDatabase, given: &[Document]) -> Result<()> {
    for collection in [ITEMS, TYPES] {
        database.enable_images(collection).await;
    }
    database.documents(ITEMS).insert_many((1..=30).map(item)).await?;
    database.insert_raw("old_types", every_bson_type()).await;
    for collection in ["plain", "dropped", "renamed"] {
        database.documents(collection).insert_many((1..=2).map(item)).await?;
    }
    insert(database, &given[..given.len() / 2]).await
}

pub async fn make(database: &MongoDatabase, given: &[Document]) -> Result<()> {
    let items = database.documents(ITEMS);
    items.insert_many((31..=33).map(item)).await?;
    for (id, update) in (1..).zip(updates()) {
        items.update_one(doc! {"_id": id}, update).await?;
    }
    let shorten = doc! {"$set": {"history": {"$slice": ["$history", 4]}}};
    items.update_one(doc! {"_id": 20}, vec![shorten.clone()]).await?;
    items.update_one(doc! {"_id": 21}, vec![shorten, doc! {"$set": {"name": "shorter"}}]).await?;
    items.replace_one(doc! {"_id": 22}, doc! {"name": "replaced", "secret": "new"}).await?;
    items.update_one(doc! {"_id": 34}, doc! {"$set": {"name": "upserted"}}).upsert(true).await?;
    items.update_one(doc! {"_id": 31}, doc! {"$set": {"name": "new, then updated"}}).await?;
    items.delete_many(doc! {"_id": {"$in": [23, 32]}}).await?;

    let mut session = database.client().start_session().await?;
    session.start_transaction().await?;
    items.insert_one(item(35)).session(&mut session).await?;
    items.update_one(doc! {"_id": 24}, doc! {"$set": {"name": "in a transaction"}}).session(&mut session).await?;
    items.delete_one(doc! {"_id": 25}).session(&mut session).await?;
    session.commit_transaction().await?;

    change_every_type(database).await?;
    database.documents("plain").update_one(doc! {"_id": 1}, doc! {"$set": {"name": "no image"}}).await?;
    database.documents("plain").delete_one(doc! {"_id": 2}).await?;
    database.documents("dropped").drop().await?;
    let [from, to] = ["renamed", "arrived"].map(|collection| format!("{}.{collection}", database.name()));
    database.client().database("admin").run_command(doc! {"renameCollection": from, "to": to}).await?;
    insert(database, &given[given.len() / 2..]).await
}

/// Each type as a field that is inserted, as one that is updated, and as the `_id` of a delete.
async fn change_every_type(database: &MongoDatabase) -> Result<()> {
    database.insert_raw(TYPES, every_bson_type()).await;
    for (id, values) in (100..).zip(every_bson_type().iter().filter(|document| has_values(document))) {
        database.documents(TYPES).insert_one(doc! {"_id": id}).await?;
        let update = doc! {"$set": {"values": Document::try_from(values.as_ref())?}};
        database.documents(TYPES).update_one(doc! {"_id": id}, update).await?;
    }
    database.documents(TYPES).delete_many(doc! {"number": {"$exists": true}}).await?;
    Ok(())
}

fn has_values(document: &RawDocumentBuf) -> bool {
    document.get("v0").is_ok_and(|value| value.is_some())
}

async fn insert(database: &MongoDatabase, given: &[Document]) -> Result<()> {
    if !given.is_empty() {
        database.documents(GIVEN).insert_many(given).await?;
    }
    Ok(())
}
