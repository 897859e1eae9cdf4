//! The collection that every run reads, as documents and as a backlog in the oplog.

use lockgate_tests::{Mongo, MongoDatabase, MongoOptions};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{DateTime, Decimal128, RawArrayBuf, RawDocumentBuf, Timestamp, cstr, doc, rawdoc};
use serde_json::{Value, json};

pub const ORDERS: &str = "orders";

const SERVER: &[&str] = &["--wiredTigerCacheSizeGB=4", "--oplogSize=8192", "--syncdelay=60"];
const STATUSES: [&str; 4] = ["placed", "paid", "packed", "shipped"];
const INSERTED_AT_ONCE: usize = 100;
/// A little more than an item takes.
const ITEM_BYTES: usize = 240;
const BATCH_BYTES: usize = 8 << 20;

pub struct Workload {
    pub database: MongoDatabase,
    pub documents: Vec<RawDocumentBuf>,
    pub kilobytes: usize,
    /// Just before the first insert.
    pub start: Timestamp,
}

impl Workload {
    /// On a server of its own, since a change stream reads past whatever else is in the oplog.
    pub async fn create(kilobytes: usize, depth: u8, count: u64) -> Self {
        eprintln!("inserting {count} orders of {kilobytes} KB");
        let mongo = Mongo::start(MongoOptions { arguments: SERVER, ..MongoOptions::default() }).await;
        let database = mongo.database().await;
        let created = database.run_command(doc! {"create": ORDERS}).await.expect("a new collection");
        let created = created.get_timestamp("operationTime").expect("a replica set tells the time");
        let documents: Vec<_> = (0..count).map(|number| order(number, kilobytes << 10, depth)).collect();
        for some in documents.chunks(INSERTED_AT_ONCE) {
            database.insert_raw(ORDERS, some.to_vec()).await;
        }
        let workload =
            Self { database, documents, kilobytes, start: Timestamp { increment: created.increment + 1, ..created } };
        workload.checkpoint().await;
        workload
    }

    pub fn count(&self) -> u64 {
        self.documents.len() as u64
    }

    /// How many documents make a batch, for those who must be told.
    pub fn batch(&self) -> u64 {
        (BATCH_BYTES / (self.kilobytes << 10)) as u64
    }

    /// So that no run pays for what was written before it.
    pub async fn checkpoint(&self) {
        self.database.client().database("admin").run_command(doc! {"fsync": 1}).await.expect("a checkpoint");
    }
}

/// An order with a history that nests `depth` levels, and as many items as bring it to about `bytes`.
fn order(number: u64, bytes: usize, depth: u8) -> RawDocumentBuf {
    let mut dice = Dice(number);
    let mut id = [0x65; 12];
    id[4..].copy_from_slice(&number.to_be_bytes());
    let (first, last) = (dice.words(1), dice.words(1));
    let mut order = rawdoc! {
        "_id": ObjectId::from_bytes(id),
        "number": 10_000_000_000 + number as i64,
        "status": STATUSES[dice.below(4) as usize],
        "placed_at": DateTime::from_millis(1_700_000_000_000 + 1013 * number as i64),
        "gift": dice.below(10) == 0,
        "total": format!("{}.{:02}", dice.below(2000), dice.below(100)).parse::<Decimal128>().expect("a decimal"),
        "customer": {"id": dice.below(1_000_000), "name": format!("{first} {last}"), "email": format!("{first}.{last}@example.com")},
        "address": {"street": format!("{} {}", dice.words(2), dice.below(200)), "city": dice.words(1), "zip": format!("{:05}", dice.below(100_000))},
    };
    if depth > 0 {
        let history = (1..depth).fold(rawdoc! {}, |before, _| rawdoc! {"by": dice.below(1000), "before": before});
        order.append(cstr!("history"), history);
    }
    let mut items = RawArrayBuf::new();
    while order.as_bytes().len() + items.as_bytes().len() + ITEM_BYTES / 2 < bytes {
        items.push(rawdoc! {
            "sku": format!("SKU-{:07}", dice.below(10_000_000)),
            "title": dice.words(3),
            "quantity": 1 + dice.below(5),
            "price": f64::from(dice.below(50_000)) / 100.0,
            "tags": [dice.words(1), dice.words(1)],
            "description": dice.words(12),
        });
    }
    order.append(cstr!("items"), items);
    order
}

/// SplitMix64, so that every run has the same documents.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> i32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit) as i32
    }

    /// From a vocabulary of 4,096, which compresses much as prose does.
    fn words(&mut self, count: usize) -> String {
        const SYLLABLES: [&str; 16] =
            ["an", "bel", "co", "dri", "e", "fa", "gon", "hi", "ka", "lu", "mer", "no", "pra", "ri", "sto", "ü"];
        let mut word = |_| [(); 3].map(|()| SYLLABLES[self.below(16) as usize]).concat();
        (0..count).map(&mut word).collect::<Vec<_>>().join(" ")
    }
}

/// Two versions of the whole order: one by name, and one with a rename and the address in a list.
pub fn contracts(name: &str, from: &str, backfill: bool) -> [Value; 2] {
    let record = |name: &str, fields: &[(&str, Value)]| {
        let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
        json!({"type": "record", "name": name, "fields": fields})
    };
    let (text, list) = (|name| (name, json!("string")), |items: Value| json!({"type": "array", "items": items}));
    let address = record("Address", &["street", "city", "zip"].map(text));
    let item = [
        text("sku"),
        text("title"),
        ("quantity", json!("int")),
        ("price", json!("double")),
        ("tags", list(json!("string"))),
        text("description"),
    ];
    let version = |version: u32, total: &'static str, place: (&'static str, Value), steps: Value| {
        let fields = [
            text("_id"),
            ("number", json!("long")),
            text("status"),
            ("placed_at", json!({"type": "long", "logicalType": "timestamp-millis"})),
            ("gift", json!("boolean")),
            (total, json!({"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2})),
            ("customer", record("Customer", &[("id", json!("int")), text("name"), text("email")])),
            place,
            ("items", list(record("Item", &item))),
        ];
        json!({
            "name": name, "version": version, "from": from, "key": ["_id"], "backfill": backfill,
            "schema": record("Order", &fields), "chains": [{"steps": steps}],
        })
    };
    let steps = json!([{"rename": {"total": "amount"}}, {"set": {"addresses": "[row.address]"}}]);
    [
        version(2, "total", ("address", address.clone()), json!([])),
        version(3, "amount", ("addresses", list(address)), steps),
    ]
}
