//! Gives each path of a [`Census`] the plainest Avro type that holds all its values exactly.

use lockgate_schemas::avro::AvroField;
use serde_json::{Value as Json, json};

use super::avro::{self, Names};
use super::census::{Census, Member, Place};
use super::outline::Outline;
use super::{Disagreement, text};

const ID: &str = "_id";
const MAX_BRANCHES: usize = 3;
/// What most warehouses take, and what the others do.
const DECIMAL_PRECISIONS: [u32; 2] = [38, 76];

const EMPTY: &str = "The collection is empty, so the draft has only `_id`, taken to be an ObjectId. Add fields by hand, or \
                     draft again once there are documents";
const LEFT_OUT: &str = "Some of the documents' own fields are left out: they are too many, or their names too long";
const ID_AS_JSON: &str = "The key is `_id` as canonical Extended JSON, since no one Avro type tells all of them apart. Equal \
                          numbers are written alike, whatever their types";
const UNKNOWN: &str = "JSON text, which takes whatever comes, since the sample shows only null or nothing here";
const EXOTIC: &str = "Extended JSON text, since no Avro type holds these values";
const TOO_LARGE: &str = "Extended JSON text, since the schema would otherwise be too deep or too large";
const MAP: &str = "A map, since the names in it look like data";
const DECIMAL: &str = "A decimal with as many places as the sample shows. Raise its scale if there can be more";

/// One type that a field can have.
struct Branch {
    /// For people.
    label: String,
    ty: Json,
}

fn primitive(name: &str) -> Branch {
    Branch { label: name.to_owned(), ty: json!(name) }
}

fn labelled(label: impl Into<String>, ty: Json) -> Branch {
    Branch { label: label.into(), ty }
}

/// Where in the documents and in the schema a type is wanted.
#[derive(Clone, Copy)]
struct Site<'a> {
    path: &'a str,
    record: &'a str,
    field: &'a str,
}

pub fn outline(census: Census, outline: &mut Outline) {
    let documents = census.documents();
    let (top, left_out) = census.finish();
    let (members, record) = (top.members(), outline.record.clone());
    outline.key = vec![ID.to_owned()];
    match members.iter().find(|(name, _)| *name == ID) {
        Some((_, id)) => add_key(&id.place, outline),
        None => outline.add(ID, ID, json!("string"), None),
    }
    for (original, name, member) in named(members).filter(|(original, ..)| *original != ID) {
        let site = Site { path: &text::path("", original), record: &record, field: &name };
        let ty = type_of(&member.place, member.present < documents, site, outline);
        outline.add(original, &name, ty, None);
    }
    for (_, message) in [(documents == 0, EMPTY), (left_out, LEFT_OUT)].into_iter().filter(|(applies, _)| *applies) {
        outline.note(message, None);
    }
}

fn named<'a>(members: Vec<(&'a str, &'a Member)>) -> impl Iterator<Item = (&'a str, String, &'a Member)> {
    let names = Names::of_fields(&members.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    members.into_iter().zip(names).map(|((original, member), name)| (original, name, member))
}

/// Equal numbers are one `_id` whatever their types, but an ObjectId and its text are two.
fn add_key(id: &Place, outline: &mut Outline) {
    let is_plain = |name| ["null", "object", "array"].iter().all(|other| *other != name);
    let texts = ["string", "objectId", "uuid"].iter().filter(|name| id.count(name) > 0).count();
    let branches = scalars(id).filter(|_| texts <= 1 && id.types.iter().all(|seen| is_plain(seen.name.as_str())));
    match branches.and_then(|branches| <[Branch; 1]>::try_from(branches).ok()) {
        Some([only]) => {
            report(id, ID, &only.label, outline);
            outline.add(ID, ID, only.ty, None);
        }
        None => {
            report(id, ID, "canonical Extended JSON text", outline);
            outline.add(ID, ID, json!("string"), Some(format!("toCanonicalJson({})", text::column(ID))));
            outline.note(ID_AS_JSON, None);
        }
    }
}

fn type_of(place: &Place, is_sometimes_absent: bool, site: Site<'_>, outline: &mut Outline) -> Json {
    let nullable = is_sometimes_absent || place.count("null") > 0 || place.types.is_empty();
    let containers = ["object", "array"].iter().filter(|name| place.count(name) > 0).count();
    let fitting = scalars(place).filter(|scalars| (1..=MAX_BRANCHES).contains(&(scalars.len() + containers)));
    let Some(mut branches) = fitting.filter(|_| !place.too_large) else {
        let is_unknown = place.types.iter().all(|seen| seen.name == "null");
        let reason = match () {
            () if place.too_large => TOO_LARGE,
            () if is_unknown => UNKNOWN,
            () => EXOTIC,
        };
        outline.note(reason, Some(site.path.to_owned()));
        report(place, site.path, "Extended JSON text", outline);
        return avro::either(nullable, [avro::json_text()]);
    };
    if place.count("decimal") > 0 {
        outline.note(DECIMAL, Some(site.path.to_owned()));
    }
    if place.count("object") > 0 {
        branches.push(object(place, site, outline));
    }
    if place.count("array") > 0 {
        let items = inside(place.items.as_deref(), "[]", site, outline);
        branches.push(labelled("array", avro::array(items)));
    }
    let labels = branches.iter().map(|branch| branch.label.as_str()).collect::<Vec<_>>().join(" and ");
    report(place, site.path, &if branches.len() > 1 { format!("a union of {labels}") } else { labels }, outline);
    avro::either(nullable, branches.into_iter().map(|branch| branch.ty))
}

/// The type of an array's items or a map's values, of which the sample may have none.
fn inside(place: Option<&Place>, suffix: &str, site: Site<'_>, outline: &mut Outline) -> Json {
    let path = format!("{}{suffix}", site.path);
    type_of(place.unwrap_or(&Place::default()), false, Site { path: &path, ..site }, outline)
}

fn object(place: &Place, site: Site<'_>, outline: &mut Outline) -> Branch {
    let members = place.members();
    if members.is_empty() {
        if place.entries.is_some() {
            outline.note(MAP, Some(site.path.to_owned()));
        }
        return labelled(
            "map",
            json!({"type": "map", "values": inside(place.entries.as_deref(), ".*", site, outline)}),
        );
    }
    let record = outline.record_names.of_record(site.record, site.field);
    let field = |(original, name, member): (&str, String, &Member)| {
        let path = text::path(site.path, original);
        let site = Site { path: &path, record: &record, field: &name };
        let mut field =
            avro::field(&name, type_of(&member.place, member.present < place.count("object"), site, outline));
        // Unlike a step, this also reaches into arrays and maps.
        if name != original {
            field[AvroField::ORIGINAL_NAME] = original.into();
        }
        outline.note_if_renamed(&path, original, &name);
        field
    };
    let fields: Json = named(members).map(field).collect();
    labelled("record", json!({"type": "record", "name": record, "fields": fields}))
}

/// The branches for all but null, objects and arrays; `None` if Avro has none that would do. A value with no branch of
/// its own type takes the first that holds it, so the order matters.
fn scalars(place: &Place) -> Option<Vec<Branch>> {
    let has = |name| place.count(name) > 0;
    // Drivers choose an integer's width by its value, so an `int` today may be a `long` tomorrow.
    let needs_long = (has("int") || has("long")) && !has("decimal") && (!has("double") || place.has_large_integer);
    let needs_string = has("string") || has("objectId");
    // A union holds each of Avro's types once, whatever its logical type.
    if place.has_exotic || (needs_long && has("date")) || (has("decimal") && has("binData")) {
        return None;
    }
    let mut branches = Vec::new();
    if has("decimal") {
        let (whole, scale) = place.digits;
        let precision = DECIMAL_PRECISIONS.into_iter().find(|precision| whole + scale <= *precision)?;
        branches.push(labelled(format!("decimal({precision}, {scale})"), avro::decimal(precision, scale)));
    }
    let others = [
        (needs_long, primitive("long")),
        (has("double"), primitive("double")),
        (needs_string, primitive("string")),
        (has("uuid") && !needs_string, labelled("uuid", avro::logical("string", "uuid"))),
        (has("date"), labelled("timestamp", avro::logical("long", "timestamp-millis"))),
        (has("bool"), primitive("boolean")),
        (has("binData"), primitive("bytes")),
    ];
    branches.extend(others.into_iter().filter_map(|(is_needed, branch)| is_needed.then_some(branch)));
    Some(branches)
}

fn report(place: &Place, path: &str, drafted_as: &str, outline: &mut Outline) {
    let mut types: Vec<_> = place.types.iter().filter(|seen| seen.name != "null").cloned().collect();
    if types.len() > 1 {
        types.sort_by(|left, right| (right.count, &left.name).cmp(&(left.count, &right.name)));
        outline.disagreements.push(Disagreement { path: path.to_owned(), types, drafted_as: drafted_as.to_owned() });
    }
}
