use lockgate_connector::{Header, Options, Problem, RawOutput};
use lockgate_schemas::bson::read_option_json;
use lockgate_schemas::{Change, Op, Position, Schema, SnapshotMark, Value, json};
use mongodb::bson::Timestamp;

use super::*;
use crate::source::settings::{Settings, Watch};

fn read(extra: &[(&str, &str)]) -> (Settings, Vec<Problem>) {
    let base = [("topic.prefix", "p"), ("mongodb.connection.string", "mongodb://127.0.0.1")];
    let given = base.iter().chain(extra).map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let specs = options::specs();
    let options = Options::new(&specs, &given);
    (options::read(&options), options.into_problems())
}

fn accepted(extra: &[(&str, &str)]) -> Settings {
    let (settings, problems) = read(extra);
    assert_eq!(problems, []);
    settings
}

struct Envelopes(Arc<Schema>, Vec<Json>);

impl RawOutput for Envelopes {
    fn record(&mut self, _: Option<&Value>, value: Option<&Value>, _: &[Header<'_>]) -> Result<()> {
        let mut text = Vec::new();
        json::write_plain(Some(&self.0), value.unwrap(), &mut text).unwrap();
        self.1.push(serde_json::from_slice(&text).unwrap());
        Ok(())
    }
}

/// The envelope of an update of document 1 in `d.c`, whose event also has `fields`.
fn update(extra: &[(&str, &str)], fields: &str) -> Result<Json> {
    let table = Arc::new(Table::of_documents("p.d.c".into(), "d", "c", false));
    let mut view = accepted(extra).dialect.raw_view(&table)?;
    let event = format!("{{operationType: 'update', documentKey: {{_id: 1}}, {fields}}}");
    let mut change = Change {
        table,
        op: Op::Update,
        before: None,
        after: None,
        position: Position::default(),
        previous_commit: 0,
        transaction: 0,
        timestamp_us: 0,
        snapshot: SnapshotMark::Streamed,
        reread: false,
        event: read_option_json(&event).unwrap().bytes().clone(),
    };
    let mut output = Envelopes(view.value_schema().unwrap(), Vec::new());
    view.write(&mut change, &mut output)?;
    Ok(output.1.remove(0))
}

#[test]
fn each_option_is_declared_once() {
    let mut names: Vec<_> = options::specs().iter().map(|spec| spec.name).collect();
    names.sort_unstable();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}

#[test]
fn what_cannot_be_honoured_is_refused_with_the_way_out() {
    for (option, value, advice) in [
        ("mongodb.ssl.truststore", "/etc/trust.jks", "tlsCAFile"),
        ("mongodb.ssl.keystore.password", "secret", "tlsCertificateKeyFile"),
        ("cursor.oversize.handling.mode", "skip", "arrives whole"),
        ("cursor.pipeline", "{$match: {}}", "array of stages"),
        ("capture.target", "shop", "set capture.scope"),
        ("capture.start.op.time", "1700000000", "multiply"),
        ("capture.start.op.time", "7301444403200000001", "snapshot.mode=no_data"),
        ("snapshot.mode", "custom", "not one of"),
        ("snapshot.collection.filter.overrides", "d.c", "set snapshot.collection.filter.overrides.d.c"),
        ("snapshot.collection.filter.overrides.d.c", "{}", "until d.c is listed"),
        ("signal.data.collection", "signals", "database.collection"),
        ("signal.data.collection", "admin.signals", "outside what is watched"),
        ("signal.enabled.channels", "jmx", "neither source nor kafka"),
        ("topic.delimiter", "/", "may hold only"),
        ("collection.include.list", "d.(c", "regular expression"),
        ("field.exclude.list", "d.secret", "database.collection.path"),
        ("field.exclude.list", r"d\.c\.secret", "no pattern"),
        ("field.exclude.list", "d.c.secret*", "no pattern"),
        ("field.renames", "d.c.a", "path:name"),
        ("field.renames", "d.c.a:b.c", "without dots"),
    ] {
        let problems = read(&[(option, value)]).1;
        assert!(
            matches!(&problems[..], [only] if only.option == option && only.message.contains(advice)),
            "{problems:?}"
        );
    }
}

#[test]
fn a_target_and_a_start_are_read() {
    let settings = accepted(&[
        ("capture.scope", "collection"),
        ("capture.target", "d.fs.files"),
        ("snapshot.mode", "no_data"),
        ("capture.start.op.time", "7301444403200000001"),
    ]);
    assert_eq!(settings.watch, Watch::Collection("d".into(), "fs.files".into()));
    assert_eq!(settings.start_at, Some(Timestamp { time: 1_700_000_000, increment: 1 }));
}

#[test]
fn a_pipeline_may_change_the_namespace_only_before_the_lists() {
    let merge = [("collection.include.list", "d.log_.*"), ("cursor.pipeline", "[{$set: {'ns.coll': 'log_all'}}]")];
    assert!(read(&merge).1[0].message.contains("user_first"));
    let user_first = accepted(&[merge[0], merge[1], ("cursor.pipeline.order", "user_first")]);
    assert_eq!(user_first.dialect.server_filter(), None);
    accepted(&[merge[0], ("cursor.pipeline", "[{$project: {ns: 1, documentKey: true}}]")]);
}

#[test]
fn the_server_gets_only_the_plain_ends_of_patterns() {
    let like = |pattern: &str| doc! { "$regex": pattern, "$options": "i" };
    for (option, value, filter) in [
        ("database.include.list", "Shop,crm_.*", Some(doc! { "ns.db": like("^(?:crm_|shop)") })),
        (
            "collection.include.list",
            r"shop\.(orders|größe), crm.fs.files",
            Some(doc! { "ns.db": like("^(?:crm|shop)"), "ns.coll": like("(?:e|files|orders)$") }),
        ),
        ("collection.include.list", r"shop.orders,shop\.log_\d+", Some(doc! { "ns.db": like("^(?:shop)") })),
        ("collection.include.list", "shop.orders|.*", None),
        ("collection.exclude.list", "shop.orders", None),
    ] {
        assert_eq!(accepted(&[(option, value)]).dialect.server_filter(), filter, "{value}");
    }
}

#[test]
fn literal_lists_hold_names_and_topics_fit_kafka() {
    let dialect = accepted(&[("filters.match.mode", "literal"), ("collection.include.list", "d.a+, d.b.c")]).dialect;
    assert_eq!(
        ["a+", "B.c", "aa", "bxc", ""].map(|name| dialect.captures("d", name)),
        [true, true, false, false, false]
    );
    assert_eq!(dialect.topic("d", "a+ é😀"), "p.d.a_____");
    assert_eq!(dialect.topic("d", &"c".repeat(250)).len(), 249);
}

#[test]
fn documents_that_only_a_contract_asked_for_are_left_out() {
    let both = "fullDocument: {_id: 1}, fullDocumentBeforeChange: {_id: 1}";
    let envelope = update(&[("capture.mode", "change_streams")], both).unwrap();
    assert_eq!((&envelope["before"], &envelope["after"]), (&Json::Null, &Json::Null));
}

#[test]
fn an_excluded_field_survives_in_no_spelling() {
    for (path, document) in [
        ("a.b", "{a: {b: 'secret', kept: 1}}"),
        ("a.b", "{a: [[{b: 'secret'}], 2, {b: {c: 'secret'}, kept: 1}]}"),
        ("a.b", "{'a.b': 'secret', 'a.b.c': 'secret', a: {b: 'secret', b: 'secret'}, kept: 1}"),
        ("a.b.c", "{a: {'b.c': 'secret', b: [{c: 'secret'}]}, 'a.b': {c: 'secret', kept: 1}}"),
        ("a.0.b", "{a: [{'0': {b: 'secret'}, kept: 1}]}"),
    ] {
        let fields = format!(
            "fullDocument: {document}, fullDocumentBeforeChange: {document}, updateDescription: {{updatedFields: {document}}}"
        );
        let entry = format!("*.C.{path}");
        let options = [("field.exclude.list", &*entry), ("capture.mode", "change_streams_update_full_with_pre_image")];
        let envelope = update(&options, &fields).unwrap().to_string();
        assert_eq!((envelope.matches("secret").count(), envelope.matches("kept").count()), (0, 3), "{envelope}");
    }
    let paths = "updateDescription: {updatedFields: {'a.0': {b: 1}, 'a.1': {b: 2}, 'a.2.3.b': 3, 'a.4.b.5': 4, 'ab': 5, \
                 'n.0': {'0': {b: 6}}}, removedFields: ['a.6.b', 'b'], truncatedArrays: [{field: 'a.b', newSize: 1}]}";
    assert_eq!(
        update(&[("field.exclude.list", "d.c.a.b, d.c.n.0.b")], paths).unwrap()["updateDescription"],
        json!({
            "removedFields": ["b"],
            "updatedFields": r#"{"a.0": {}, "a.1": {}, "ab": 5, "n.0": {"0": {}}}"#,
            "truncatedArrays": null,
        })
    );
}

#[test]
fn a_collection_with_dots_can_be_named_in_a_field_list() {
    let dialect = accepted(&[("field.exclude.list", "d.fs.files.owner"), ("field.renames", "*.*.a:b")]).dialect;
    assert!(dialect.admits_contracts("d", "fs.files").is_err());
    assert_eq!(dialect.admits_contracts("d", "fs.chunks"), Ok(()));
}

#[test]
fn a_rename_never_overwrites_a_field() {
    let refusal = update(&[("field.renames", "d.c.a.b:c")], "fullDocument: {a: [{b: 'private', c: 2}]}").unwrap_err();
    let Error::Record(message) = refusal else { panic!("{refusal}") };
    assert!(
        message.contains("_id is 1") && message.contains("field.renames") && !message.contains("private"),
        "{message}"
    );
}

#[test]
fn an_event_that_a_pipeline_has_broken_is_refused() {
    for broken in ["documentKey: {}", "fullDocument: 1", "updateDescription: {truncatedArrays: [{field: 'a'}]}"] {
        assert!(update(&[], broken).unwrap_err().to_string().contains("cursor.pipeline"), "{broken}");
    }
}
