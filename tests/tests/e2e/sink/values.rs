//! Values arrive as they left, whatever the source's modes and whoever made the table.

use lockgate_tests::{LogKind, amend, same_rows};
use serde_json::{Value, json};

use super::{NOTES_VERB, Pipeline};

const TYPES: &str = "create type mood as enum ('sad', 'so, \"so\"'); create domain short as varchar(5);
    create domain feeling as mood; create type pair as (a int, b text); create extension hstore";

/// A type, and values that every mode can hold.
const COLUMNS: &[(&str, &[&str])] = &[
    ("bool", &["t", "f"]),
    ("smallint", &["-32768"]),
    ("bigint", &["9007199254740993"]),
    ("real", &["0.1", "NaN", "-Infinity", "1e-45"]),
    ("double precision", &["0.1", "-0", "Infinity", "1.7976931348623157e308"]),
    ("numeric(12,2)", &["-1234567890.12"]),
    ("numeric", &["123456789012345678901234567890.000000001"]),
    ("text", &["", "NULL", "tab\t\\ \"é\" 😀", "__debezium_unavailable_value"]),
    ("char(8)", &["pad"]),
    ("bytea", &["\\x00ff5c", ""]),
    ("uuid", &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("json", &["{\"a\":  1, \"a\": 2}"]),
    ("jsonb", &["null", "{\"n\": 9007199254740993}", "\"text\""]),
    ("date", &["0044-03-15 BC", "20231-01-01", "infinity", "-infinity"]),
    ("time", &["24:00:00", "01:02:03.000004"]),
    ("time(3)", &["01:02:03.004"]),
    ("timetz", &["01:02:03.5+00"]),
    ("timestamp", &["0044-03-15 01:02:03.000004 BC", "20231-01-01", "infinity", "-infinity"]),
    ("timestamp(3)", &["1969-12-31 23:59:59.999", "-infinity"]),
    ("timestamptz", &["0001-12-31 23:59:59.5+00 BC", "20231-01-01 00:00+02", "infinity", "-infinity"]),
    ("interval", &["-100:00:00.000001"]),
    ("bit(10)", &["0000000101", "1000000000"]),
    ("varbit", &["101"]),
    ("point", &["(1.5,-2)"]),
    ("xml", &["<a>b</a>"]),
    ("tsvector", &["'it''s':1A b:2"]),
    ("inet", &["10.0.0.1/8"]),
    ("tstzrange", &["[2024-01-01,)"]),
    ("mood", &["so, \"so\""]),
    ("feeling", &["sad"]),
    ("short", &["äöüäö"]),
    ("pair", &["(1,\"a b\")"]),
    ("int[]", &["{}", "{1,NULL}"]),
    ("text[]", &["{NULL,\"NULL\",\"a\\\\\\\"\"}"]),
    ("mood[]", &["{sad}"]),
    ("short[]", &["{abc}"]),
    ("bytea[]", &["{\"\\\\x00\"}"]),
    ("numeric[]", &["{1.5}"]),
    ("jsonb[]", &["{null,\"null\"}"]),
    ("timestamp[]", &["{\"0044-03-15 BC\",infinity}"]),
];

/// Types that keep their own text only in a column of their own type.
const NATIVE_COLUMNS: &[(&str, &[&str])] = &[
    ("bit(1)", &["1"]),
    ("money", &["-92233720368547758.08"]),
    ("hstore", &["a=>\"\\\"\", b=>NULL", ""]),
    ("box[]", &["{(1,1),(0,0);(2,2),(0,0)}"]),
];

/// The table `things`, and the statement that fills it.
fn things(columns: &[(&str, &[&str])], key: &str) -> (String, String) {
    let definitions: Vec<_> = columns.iter().enumerate().map(|(at, (ty, _))| format!("c{at} {ty}")).collect();
    let rows = (0..5).map(|row| {
        let literal =
            |values: &[&str]| values.get(row).map_or("null".into(), |text| format!("'{}'", text.replace('\'', "''")));
        format!("({row}, {})", columns.iter().map(|(_, values)| literal(values)).collect::<Vec<_>>().join(", "))
    });
    (
        format!("create table things (id int {key}, {})", definitions.join(", ")),
        format!("insert into things values {}", rows.collect::<Vec<_>>().join(", ")),
    )
}

#[tokio::test]
async fn a_table_that_the_sink_creates_holds_every_type() {
    let (table, rows) = things(COLUMNS, "primary key");
    let p = Pipeline::capturing(&format!("{TYPES}; {table}; {rows}")).await;
    p.sink(&["things"], json!({})).await;
    p.ends_equal("things").await;
}

#[tokio::test]
async fn a_default_of_any_type_fills_the_rows_from_before_its_column() {
    let p = Pipeline::capturing(&format!(
        "{TYPES}; create table things (id int primary key); insert into things values (1)"
    ))
    .await;
    p.sink(&["things"], json!({})).await;
    p.ends_equal("things").await;
    let additions: Vec<_> = COLUMNS
        .iter()
        .enumerate()
        .map(|(at, (ty, values))| format!("add c{at} {ty} default '{}'", values[0].replace('\'', "''")))
        .collect();
    p.write(&format!("alter table things {}; insert into things values (2)", additions.join(", "))).await;
    p.ends_equal("things").await;
}

async fn reach_columns_of_their_own_type(key: &str, source: Value, sink: Value, more: &[(&str, &[&str])]) {
    let (table, rows) = things(&[COLUMNS, NATIVE_COLUMNS, more].concat(), key);
    let setup = format!("{TYPES}; {table}; alter table things replica identity full; {rows}");
    let p = Pipeline::capturing_with(LogKind::Embedded, &setup, source).await;
    p.copy.execute(&format!("{TYPES}; {table}")).await;
    p.sink(&["things"], sink).await;
    p.ends_equal("things").await;
    p.write("update things set id = id + 10; delete from things where id = 10").await;
    p.ends_equal("things").await;
}

#[tokio::test]
async fn whole_rows_of_every_type_are_found_in_a_keyless_table() {
    reach_columns_of_their_own_type("", json!({}), json!({"schema.evolution": "none"}), &[]).await;
}

#[tokio::test]
async fn the_string_modes_and_json_come_back_too() {
    let json = "org.apache.kafka.connect.json.JsonConverter";
    let converters = json!({"key.converter": json, "value.converter": json});
    let modes = json!({
        "decimal.handling.mode": "string", "time.precision.mode": "isostring",
        "interval.handling.mode": "string", "hstore.handling.mode": "map",
    });
    let more: &[(&str, &[&str])] = &[
        ("numeric", &["NaN", "Infinity", "-Infinity", "1.500"]),
        ("interval", &["1 year -2 mons 3 days -04:05:06.78", "infinity"]),
    ];
    let source = amend(modes, converters.clone());
    reach_columns_of_their_own_type("primary key", source, converters, more).await;
}

#[tokio::test]
async fn the_counting_modes_come_back_too() {
    for mode in ["connect", "nanoseconds"] {
        let setup = "create table times (id int primary key, d date, t time(3), ts timestamp(3), n numeric(6,2));
            insert into times values (1, '1969-12-31', '23:59:59.999', '1969-12-31 23:59:59.999', 0.1),
                                     (2, 'infinity', null, '-infinity', 1234.56)";
        let modes = json!({"time.precision.mode": mode, "decimal.handling.mode": "double"});
        let p = Pipeline::capturing_with(LogKind::Embedded, setup, modes).await;
        p.sink(&["times"], json!({})).await;
        let query = "select id, d, t, ts, n::numeric(6,2) from times";
        p.worker.eventually(mode, async || same_rows(&p.shop, query, &p.copy, query).await).await;
    }
}

#[tokio::test]
async fn strings_are_read_as_the_target_s_types() {
    let p = Pipeline::capturing(
        r#"create table loose (id text primary key, doc text, feeling text, ids text[], at text, label text default 'none');
        insert into loose values ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b":1}', 'sad', '{1,2}', '2024-01-01 12:00+02', null)"#,
    )
    .await;
    let table = "create table loose (id uuid, doc jsonb, feeling feeling, ids int[], at timestamp, \
                 label text default 'none', primary key (id, feeling))";
    p.copy.execute(&format!("{TYPES}; {table}; create unique index on loose (id)")).await;
    p.sink(&["loose"], json!({})).await;
    let row = r#"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|{"b": 1}|sad|{1,2}|2024-01-01 10:00:00|NULL"#;
    p.shows("select * from loose", &[row]).await;
    p.write("delete from loose").await;
    p.shows("select * from loose", &[]).await;
}

#[tokio::test]
async fn many_new_rows_of_every_type_are_copied() {
    let texts: &[(&str, &[&str])] = &[("text", &["\\.", "\\N", "a\r\nb\n\\.\n", "\t"]), ("bit(1)", &["1"])];
    let (table, rows) = things(&[COLUMNS, texts].concat(), "primary key");
    let more = "create temp table more as select things.*, n from things, generate_series(1, 20) n;
        update more set id = id + 10 * n; alter table more drop n; insert into things table more";
    let p = Pipeline::capturing(&format!("{TYPES}; {table}; {rows}; {more}")).await;
    p.copy.execute(&format!("{TYPES}; {table}; alter table things add {NOTES_VERB}")).await;
    p.sink(&["things"], json!({})).await;
    p.shows("select verb, count(*) from things group by 1", &["COPY|105"]).await;
    p.copy.execute("alter table things drop verb").await;
    p.ends_equal("things").await;
}
