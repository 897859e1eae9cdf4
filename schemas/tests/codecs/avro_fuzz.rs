use std::sync::Arc;

use lockgate_schemas::Bytes;
use lockgate_schemas::avro::{AvroSchema, Compatibility, Decoder, Encoder};
use serde_json::{Value as Json, json};

/// What no Connect schema yields: a recursion, a general union, items of no size, and fixed numbers.
fn schema() -> Json {
    let price = json!({"type": "fixed", "name": "P", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2});
    json!({"type": "record", "name": "Node", "namespace": "a.b", "aliases": ["Old"], "fields": [
        {"name": "next", "type": ["null", "Node"], "default": null},
        {"name": "either", "type": ["long", "string", {"type": "map", "values": "double"}], "default": 1},
        {"name": "voids", "type": {"type": "array", "items": "null"}, "default": [null]},
        {"name": "price", "type": price, "default": "\u{0}\u{1}"},
        {"name": "exact", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 3}},
        {"name": "kind", "type": {"type": "enum", "name": "K", "symbols": ["A", "B"], "default": "A"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}, "aliases": ["when"]},
        {"name": "day", "type": {"type": "int", "logicalType": "date", "connect.version": 1}, "default": 0},
        {"name": "time", "type": {"type": "int", "logicalType": "time-millis"}},
    ]})
}

const LEAF: &[u8] = b"\0\x02\x02x\x04\0\0\x07\x02\x09\x02\x02\x02\x02";
const PARENT: &[u8] = b"\x02\0\x02\x02x\x04\0\0\x07\x02\x09\x02\x02\x02\x02\
                        \x04\x02\x02k\0\0\0\0\0\0\xf0\x3f\0\0\xff\xff\x02\x01\0\0\0\0";

#[test]
fn no_data_panics() {
    let decoder = Decoder::new(&AvroSchema::from_json(schema()).unwrap());
    lockgate_fuzz::bytes(&[LEAF, PARENT], 5000, |data| {
        let (data, mut plain) = (Bytes::copy_from_slice(data), Vec::new());
        if decoder.to_plain_json(&data, &mut plain).is_ok() {
            serde_json::from_slice::<serde::de::IgnoredAny>(&plain).unwrap();
        }
        decoder.decode(&data).is_ok()
    });
}

#[test]
fn no_schema_panics() {
    let history = [Arc::new(AvroSchema::from_json(schema()).unwrap())];
    let mut flat = schema();
    flat["fields"].as_array_mut().unwrap().remove(0);
    lockgate_fuzz::json(&[schema(), flat], 2000, |json| {
        let Ok(schema) = AvroSchema::from_json(json.clone()) else { return false };
        Compatibility::Full.check(&schema, &history);
        AvroSchema::from_json(schema.normalized()).unwrap();
        let _ = schema.to_connect().map(|connect| AvroSchema::from_connect(&connect));
        for data in [LEAF, &LEAF[1..]] {
            let _ =
                Decoder::new(&schema).decode(&data.into()).map(|it| Encoder::new(&schema).encode(&it, &mut Vec::new()));
        }
        true
    });
}
