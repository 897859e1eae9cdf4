//! One table with a column of every type, and an array of each.

use lockgate_tests::{Database, amend, same_table};
use serde_json::{Value, json};

use super::{capture, with_schemas};

/// Built-in types whose values only the server itself can make.
const INTERNAL: [&str; 7] = [
    "gtsvector",
    "pg_brin_bloom_summary",
    "pg_brin_minmax_multi_summary",
    "pg_dependencies",
    "pg_mcv_list",
    "pg_ndistinct",
    "pg_node_tree",
];

const OWN_TYPES: &str = "
    create extension citext; create extension hstore; create extension ltree; create extension cube;
    create type mood as enum ('sad', 'so, so', 'NULL');
    create type pair as (n int, label text);
    create type floatrange as range (subtype = float8);
    create domain age as int check (value >= 0);
    create domain price as numeric(8, 3);
    create domain net_price as price;
    create domain prices as numeric(6, 1)[];
    create domain area as box;";

/// A type, a value of it, and what `lockgate tail` shows of that value's Avro.
pub fn samples() -> Vec<(&'static str, &'static str, Value)> {
    let as_text = [
        ("\"char\"", "x"),
        ("name", "a name"),
        ("text", "é \"q\" \\ {a,b}\t\n\\N"),
        ("varchar(9)", "NULL"),
        ("char(8)", "padded  "),
        ("citext", "MiXed"),
        ("json", "{\"a\":  1, \"a\": 2}"),
        ("jsonb", "{\"n\": 9007199254740993}"),
        ("jsonpath", "$.\"a\"[*]"),
        ("xml", "<a b=\"1\">c</a>"),
        ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("inet", "192.168.0.1/24"),
        ("cidr", "2001:db8::/32"),
        ("macaddr", "08:00:2b:01:02:03"),
        ("macaddr8", "08:00:2b:01:02:03:04:05"),
        ("tsvector", "'a':1 'b''c':2"),
        ("tsquery", "'a' & !'b'"),
        ("int4range", "[1,5)"),
        ("int8range", "empty"),
        ("numrange", "(1.50,)"),
        ("daterange", "[2024-01-02,2024-03-04)"),
        ("tsrange", "[\"2024-01-02 03:04:05\",infinity)"),
        ("tstzrange", "[\"2024-01-02 03:04:05+00\",)"),
        ("int4multirange", "{[1,3),[5,7)}"),
        ("int8multirange", "{}"),
        ("nummultirange", "{[1.0,2.0]}"),
        ("datemultirange", "{[2024-01-02,2024-03-04)}"),
        ("tsmultirange", "{[\"2024-01-02 03:04:05\",)}"),
        ("tstzmultirange", "{[\"2024-01-02 03:04:05+00\",)}"),
        ("int2vector", "1 2"),
        ("oidvector", "3 4"),
        ("tid", "(1,2)"),
        ("xid", "4294967295"),
        ("xid8", "18446744073709551615"),
        ("cid", "7"),
        ("pg_lsn", "16/B374D848"),
        ("pg_snapshot", "10:20:14,15"),
        ("txid_snapshot", "10:20:"),
        ("aclitem", "postgres=r/postgres"),
        ("refcursor", "portal"),
        ("regclass", "pg_class"),
        ("regcollation", "\"C\""),
        ("regconfig", "english"),
        ("regdictionary", "simple"),
        ("regnamespace", "public"),
        ("regoper", "||/"),
        ("regoperator", "+(integer,integer)"),
        ("regproc", "now"),
        ("regprocedure", "abs(integer)"),
        ("regrole", "postgres"),
        ("regtype", "integer"),
        ("ltree", "a.b.c"),
        ("cube", "(1, 2),(3, 4)"),
        ("mood", "so, so"),
        ("pair", "(1,\"a b\")"),
        ("floatrange", "[1.5,2.5)"),
    ];
    let (segment, triangle) = (
        "AQIAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8=",
        "AQMAAAABAAAABAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAPA/AAAAAAAAAEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
    );
    let rectangle = "AQMAAAABAAAABQAAAAAAAAAAAPg/AAAAAAAA8D8AAAAAAAD4PwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAAD4PwAAAAAAAPA/";
    let geometry = |wkb: &str, extensions: Value| json!({"wkb": wkb, "srid": null, "extensions": extensions});
    let centre = json!({"x": 0.0, "y": 0.0, "wkb": "AQEAAAAAAAAAAAAAAAAAAAAAAAAA", "srid": null});
    let converted = [
        ("line", "{1,-1,0}", json!({"a": 1.0, "b": -1.0, "c": 0.0})),
        ("circle", "<(0,0),0.30000000000000004>", json!({"center": centre, "radius": 0.30000000000000004})),
        ("lseg", "[(0,0),(1,1)]", geometry(segment, json!({"type": "lseg"}))),
        ("path", "[(0,0),(1,1)]", geometry(segment, json!({"type": "path", "closed": "false"}))),
        ("polygon", "((0,0),(1,1),(2,0))", geometry(triangle, json!({"type": "polygon"}))),
        ("box", "(1.5,1),(0,0)", geometry(rectangle, json!({"type": "box"}))),
        ("area", "(1.5,1),(0,0)", geometry(rectangle, json!({"type": "box"}))),
        ("bool", "t", json!(true)),
        ("int2", "-32768", json!(-32768)),
        ("int4", "2147483647", json!(2147483647)),
        ("int8", "9007199254740993", json!(9007199254740993_i64)),
        ("oid", "4294967295", json!(4294967295_i64)),
        ("float4", "1.25", json!(1.25)),
        ("float8", "0.30000000000000004", json!(0.30000000000000004)),
        ("numeric(12, 0)", "123456789012", json!(123456789012_i64)),
        ("numeric(12, 2)", "-0.05", json!(-0.05)),
        ("numeric(3, -2)", "12300", json!(12300)),
        ("numeric(2, 5)", "0.00012", json!(0.00012)),
        ("numeric", "1.5", json!({"scale": 1, "value": "Dw=="})),
        ("money", "-1234.56", json!(-1234.56)),
        ("bytea", "\\x005c22ff", json!("AFwi/w==")),
        ("bit(1)", "1", json!(true)),
        ("bit(12)", "000100000010", json!("AgE=")),
        ("varbit", "101", json!("BQ==")),
        ("date", "2024-02-03", json!(19756)),
        ("time", "24:00:00", json!(86_400_000_000_i64)),
        ("time(3)", "00:00:01.5", json!(1500)),
        ("timetz", "01:02:03.4+00", json!("01:02:03.4Z")),
        ("timestamp", "1969-12-31 23:59:59.999999", json!(-1)),
        ("timestamp(3)", "1970-01-02 00:00:00.001", json!(86_400_001)),
        ("timestamptz", "2024-02-03 04:05:06.7+05:30", json!("2024-02-02T22:35:06.700000Z")),
        ("timestamptz(0)", "1900-01-01 00:00:00+00", json!("1900-01-01T00:00:00Z")),
        ("interval", "-01:00:00.5", json!(-3_600_500_000_i64)),
        ("point", "(0.5,-2.5)", json!({"x": 0.5, "y": -2.5, "wkb": "AQEAAAAAAAAAAADgPwAAAAAAAATA", "srid": null})),
        ("hstore", "a=>\"q\\\"\", b=>NULL", json!("{\"a\":\"q\\\"\",\"b\":null}")),
        ("age", "42", json!(42)),
        ("net_price", "1.125", json!(1.125)),
        ("prices", "{1.5,NULL}", json!([1.5, null])),
    ];
    as_text.into_iter().map(|(ty, text)| (ty, text, json!(text))).chain(converted).collect()
}

pub async fn create_table(database: &Database) {
    let columns = samples().into_iter().enumerate().map(|(n, (ty, ..))| format!(", v{n} {ty}, a{n} {ty}[]"));
    database.execute(OWN_TYPES).await;
    database.execute(&format!("create table things (id int primary key{})", columns.collect::<String>())).await;
}

pub async fn insert(database: &Database, id: u32) {
    let values = samples()
        .into_iter()
        .map(|(ty, text, _)| format!(", $v${text}$v$, array[$v${text}$v$::{ty}, null]::{ty}[]"))
        .collect::<String>();
    // The constructor would take a vector for another dimension.
    let values = values.replace("array[$v$1 2$v$::int2vector, null]", "'{\"1 2\",NULL}'");
    let values = values.replace("array[$v$3 4$v$::oidvector, null]", "'{\"3 4\",NULL}'");
    database.execute(&format!("insert into things values ({id}{values})")).await;
}

/// Defaults under which the server writes and reads other text than it usually does.
async fn make_hostile(database: &Database) {
    for setting in [
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Kathmandu'",
        "IntervalStyle = 'sql_standard'",
        "extra_float_digits = -10",
        "bytea_output = 'escape'",
        "client_encoding = 'SJIS'",
        "standard_conforming_strings = off",
        "array_nulls = off",
        "quote_all_identifiers = on",
        "xmloption = document",
    ] {
        database.execute(&format!("alter database {} set {setting}", database.name())).await;
    }
}

#[tokio::test]
async fn snapshot_and_stream_agree_on_every_type_whatever_the_database_sets() {
    let shop = Database::new().await;
    create_table(&shop).await;
    for ty in INTERNAL {
        shop.execute(&format!("alter table things add {ty} {ty}")).await;
    }
    let untested = "select typname from pg_type
        where typnamespace = 'pg_catalog'::regnamespace and typtype not in ('c', 'p')
          and typoutput <> 'array_out'::regproc
          and oid not in (select atttypid from pg_attribute where attrelid = 'things'::regclass)";
    assert_eq!(shop.lines(untested).await, [""; 0]);
    insert(&shop, 1).await;
    make_hostile(&shop).await;

    let worker = capture(&shop, json!({})).await;
    worker.wait_for_records(&shop.topic("things"), 1).await;
    insert(&shop, 2).await;
    let records = worker.wait_for_records(&shop.topic("things"), 2).await;

    for (record, op) in records.iter().zip(["r", "c"]) {
        assert_eq!(record["value"]["op"], op);
        let row = &record["value"]["after"];
        for (n, (ty, _, expected)) in samples().into_iter().enumerate() {
            assert_eq!(row[format!("v{n}")], expected, "{ty} in {op}");
            assert_eq!(row[format!("a{n}")], json!([expected, null]), "{ty}[] in {op}");
        }
        assert!(INTERNAL.iter().all(|ty| row.get(ty) == Some(&Value::Null)));
    }
}

async fn round_trip(converters: Value, modes: Value) {
    let (shop, copy) = (Database::new().await, Database::new().await);
    for database in [&shop, &copy] {
        create_table(database).await;
        make_hostile(database).await;
    }
    insert(&shop, 1).await;
    let worker = capture(&shop, amend(converters.clone(), modes)).await;
    let sink = json!({"topics": shop.topic("things"), "schema.evolution": "none"});
    worker.create("sink", copy.sink_config(amend(converters, sink))).await;
    worker.wait_for_records(&shop.topic("things"), 1).await;
    insert(&shop, 2).await;
    shop.execute("insert into things values (3)").await;
    worker.eventually("the rows", async || copy.count("things").await == 3).await;
    for (n, (ty, ..)) in samples().into_iter().enumerate() {
        let query = format!("select v{n}, a{n} from things order by id");
        assert_eq!(copy.lines(&query).await, shop.lines(&query).await, "{ty}");
    }
    same_table(&shop, &copy, "things").await.unwrap();
}

#[tokio::test]
async fn every_type_reaches_an_identical_table() {
    round_trip(json!({}), json!({})).await;
}

#[tokio::test]
async fn every_type_reaches_an_identical_table_as_strings_in_json() {
    let modes = json!({
        "decimal.handling.mode": "string",
        "time.precision.mode": "isostring",
        "interval.handling.mode": "string",
        "hstore.handling.mode": "map",
    });
    round_trip(with_schemas(json!({})), modes).await;
}
