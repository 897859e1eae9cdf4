//! The transforms that do nothing but edit a key or a value. Each is a reading of its options as [`Edit`]s.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_connector::transform::{Side, Transform};
use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_schemas::{Schema, Type, Value};

use super::class;
use super::edits::{Edits, METADATA};
use super::options::{NULL_AS_DEFAULT, SYNTAX, checked, maybe_empty, path, paths, split_last};
use crate::edit::{Conversion, Edit, Inserted, Operation, Path, Selection, TimeConversion, TimeForm};
use crate::java::DateFormat;

type Configure = fn(&Options) -> Box<dyn Transform>;

pub struct Editing {
    pub name: &'static str,
    pub options: &'static [OptionSpec],
    pub read: fn(&Options) -> Vec<Edit>,
    /// The classes `$Key` and `$Value`.
    pub sides: [(&'static str, Configure); 2],
}

macro_rules! editing {
    ($name:literal, $options:ident, $read:ident) => {
        Editing {
            name: $name,
            options: $options,
            read: $read,
            sides: [
                (class!($name, "$Key"), |options| Edits::boxed(Side::Key, $read(options))),
                (class!($name, "$Value"), |options| Edits::boxed(Side::Value, $read(options))),
            ],
        }
    };
}

pub static EDITING: [Editing; 9] = [
    editing!("Cast", CAST, cast),
    editing!("ExtractField", EXTRACT, extract),
    editing!("Flatten", FLATTEN, flatten),
    editing!("HoistField", HOIST, hoist),
    editing!("InsertField", INSERT, insert),
    editing!("MaskField", MASK, mask),
    editing!("ReplaceField", REPLACE, replace),
    editing!("SetSchemaMetadata", LABEL, label),
    editing!("TimestampConverter", TIME, time),
];

/// Under `replace.null.with.default`, Connect fills in every field of each struct that it copies.
pub fn with_defaults(options: &Options, edits: Vec<Edit>) -> Vec<Edit> {
    if !options.flag(NULL_AS_DEFAULT.name) {
        return edits;
    }
    let mut structs = BTreeSet::from([Path::new()]);
    for edit in &edits {
        let (path, depth) = match &edit.operation {
            Operation::Extract(field) => (field, field.len()),
            Operation::Convert(_) => (&edit.path, edit.path.len()),
            _ => (&edit.path, edit.path.len() + 1),
        };
        structs.extend((1..depth).map(|length| path[..length].to_vec()));
    }
    let nested_too = edits.iter().any(|edit| matches!(edit.operation, Operation::Flatten(_)));
    structs.into_iter().map(|path| Edit::new(path, Operation::FillDefaults { nested_too })).chain(edits).collect()
}

const CAST: &[OptionSpec] = &[
    OptionSpec::new(
        "spec",
        Kind::List,
        "Pairs of field:type, or one type for the whole. The types are int8, int16, int32, int64, float32, float64, \
         boolean and string.",
    )
    .required(),
    SYNTAX,
    NULL_AS_DEFAULT,
];

fn cast(options: &Options) -> Vec<Edit> {
    let (entries, mut casts) = (options.list("spec"), BTreeMap::new());
    for entry in &entries {
        let (field, name) = entry.rsplit_once(':').unzip();
        let ty = match name.unwrap_or(entry).trim().to_ascii_lowercase().as_str() {
            "int8" => Type::Int8,
            "int16" => Type::Int16,
            "int32" => Type::Int32,
            "int64" => Type::Int64,
            "float32" => Type::Float32,
            "float64" => Type::Float64,
            "boolean" => Type::Bool,
            "string" => Type::String,
            _ => {
                let types = "int8, int16, int32, int64, float32, float64, boolean or string";
                options.reject("spec", format!("\"{entry}\" must end with a type: {types}"));
                continue;
            }
        };
        if field.is_none() && entries.len() > 1 {
            options.reject("spec", format!("\"{entry}\" casts the whole, so it must stand alone; or write field:type"));
        }
        casts.insert(field.map(|field| path(options, "spec", field.trim())).unwrap_or_default(), ty);
    }
    let edits = casts.into_iter().map(|(path, ty)| Edit::new(path, Operation::Convert(Conversion::Cast(ty))));
    with_defaults(options, edits.collect())
}

const EXTRACT: &[OptionSpec] = &[
    OptionSpec::new("field", Kind::Text, "The field that takes the whole's place.").required(),
    SYNTAX,
    NULL_AS_DEFAULT,
];

fn extract(options: &Options) -> Vec<Edit> {
    with_defaults(options, vec![Edit::of_whole(Operation::Extract(path(options, "field", options.text("field"))))])
}

const FLATTEN: &[OptionSpec] =
    &[OptionSpec::new("delimiter", Kind::Text, "Joins the names of nested fields.").default("."), NULL_AS_DEFAULT];

fn flatten(options: &Options) -> Vec<Edit> {
    let delimiter = maybe_empty(options, "delimiter").unwrap_or_else(|| options.text("delimiter").to_owned());
    with_defaults(options, vec![Edit::of_whole(Operation::Flatten(delimiter))])
}

const HOIST: &[OptionSpec] =
    &[OptionSpec::new("field", Kind::Text, "The field to wrap the whole in.").required(), SYNTAX];

fn hoist(options: &Options) -> Vec<Edit> {
    path(options, "field", options.text("field")).into_iter().rev().map(Operation::Hoist).map(Edit::of_whole).collect()
}

const INSERT: &[OptionSpec] = &[
    OptionSpec::new("topic.field", Kind::Text, "A field for the topic. It is optional unless its name ends with `!`."),
    OptionSpec::new("partition.field", Kind::Text, "A field for the partition, named as in topic.field."),
    OptionSpec::new("offset.field", Kind::Text, "A field for the offset, named as in topic.field. Only in a sink."),
    OptionSpec::new("timestamp.field", Kind::Text, "A field for the record's timestamp, named as in topic.field."),
    OptionSpec::new("static.field", Kind::Text, "A field for static.value, named as in topic.field."),
    OptionSpec::new("static.value", Kind::Text, "The string that static.field holds."),
    SYNTAX,
    NULL_AS_DEFAULT,
];

fn insert(options: &Options) -> Vec<Edit> {
    let constant = maybe_empty(options, "static.value");
    if options.is_set("static.field") && constant.is_none() {
        options.reject("static.value", "is required with static.field");
    }
    let constant = ("static.field", Type::String, Inserted::Constant(Value::text(constant.unwrap_or_default())));
    let metadata = METADATA.into_iter().enumerate().map(|(at, (option, ty))| (option, ty, Inserted::Given(at)));
    let edit = |(option, ty, value): (&str, Type, Inserted)| {
        let field = options.get(option)?;
        let (path, name) = split_last(path(options, option, field.strip_suffix(['!', '?']).unwrap_or(field)));
        let schema = Schema { optional: !field.ends_with('!'), ..Schema::new(ty) };
        Some(Edit::new(path, Operation::Insert { name, schema, value }))
    };
    let edits: Vec<_> = metadata.chain([constant]).filter_map(edit).collect();
    if edits.is_empty() {
        options.reject("static.field", "set this, or topic.field, partition.field, offset.field or timestamp.field");
    }
    with_defaults(options, edits)
}

const MASK: &[OptionSpec] = &[
    OptionSpec::new("fields", Kind::List, "The fields to mask.").required(),
    OptionSpec::new(
        "replacement",
        Kind::Text,
        "What strings and numbers become, in place of their type's empty value.",
    ),
    SYNTAX,
    NULL_AS_DEFAULT,
];

fn mask(options: &Options) -> Vec<Edit> {
    let mask = || Operation::Convert(Conversion::Mask(options.get("replacement").map(str::to_owned)));
    with_defaults(options, paths(options, "fields").into_iter().map(|path| Edit::new(path, mask())).collect())
}

const REPLACE: &[OptionSpec] = &[
    OptionSpec::new("include", Kind::List, "The only fields to keep.").aliases(&["whitelist"]),
    OptionSpec::new("exclude", Kind::List, "Fields to drop, even if they are included.").aliases(&["blacklist"]),
    OptionSpec::new("renames", Kind::List, "Pairs of old:new. A nested field stays in its struct: a.old:new."),
    SYNTAX,
    NULL_AS_DEFAULT,
];

fn replace(options: &Options) -> Vec<Edit> {
    let mut selections = BTreeMap::from([(Path::new(), Selection::default())]);
    let included: BTreeSet<_> = paths(options, "include").into_iter().collect();
    for path in &included {
        for depth in (0..path.len()).take_while(|depth| !included.contains(&path[..*depth])) {
            let selection = selections.entry(path[..depth].to_vec()).or_default();
            selection.include.get_or_insert_default().insert(path[depth].clone());
        }
    }
    for (path, name) in paths(options, "exclude").into_iter().map(split_last) {
        selections.entry(path).or_default().exclude.insert(name);
    }
    for pair in options.list("renames") {
        match pair.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [old, new] if !old.is_empty() && !new.is_empty() => {
                let (path, old) = split_last(path(options, "renames", old));
                selections.entry(path).or_default().renames.insert(old, new.to_owned());
            }
            _ => options.reject("renames", format!("\"{pair}\" is not a pair of old:new")),
        }
    }
    // Inner structs come first, while those around them still have their old names.
    let edits = selections.into_iter().rev().map(|(path, selection)| Edit::new(path, Operation::Select(selection)));
    with_defaults(options, edits.collect())
}

const LABEL: &[OptionSpec] = &[
    OptionSpec::new("schema.name", Kind::Text, "The schema's new name."),
    OptionSpec::new("schema.version", Kind::Int { min: i32::MIN as i64, max: i32::MAX as i64 }, "Its new version."),
    NULL_AS_DEFAULT,
];

fn label(options: &Options) -> Vec<Edit> {
    if !options.is_set("schema.name") && !options.is_set("schema.version") {
        options.reject("schema.name", "set this or schema.version");
    }
    let name = options.get("schema.name").map(str::to_owned);
    let version = options.get("schema.version").and_then(|version| version.parse().ok());
    with_defaults(options, vec![Edit::of_whole(Operation::Label { name, version })])
}

const TIME: &[OptionSpec] = &[
    OptionSpec::new(
        "target.type",
        Kind::Choice(&["string", "unix", "Date", "Time", "Timestamp"]),
        "The time's new form.",
    )
    .required(),
    OptionSpec::new("field", Kind::Text, "The field that holds the time. Without it, the whole key or value does."),
    OptionSpec::new("format", Kind::Text, "A SimpleDateFormat pattern, for reading and writing strings."),
    OptionSpec::new(
        "unix.precision",
        Kind::Choice(&["seconds", "milliseconds", "microseconds", "nanoseconds"]),
        "The unit of the integers that are read and written. Unset, one of Debezium's times is read in its own.",
    )
    .default("milliseconds"),
    SYNTAX,
    NULL_AS_DEFAULT,
];

fn time(options: &Options) -> Vec<Edit> {
    let target = match options.text("target.type") {
        "string" => TimeForm::Text,
        "unix" => TimeForm::Unix,
        "Date" => TimeForm::Date,
        "Time" => TimeForm::Time,
        _ => TimeForm::Timestamp,
    };
    if target == TimeForm::Text && !options.is_set("format") {
        options.reject("format", "is required with target.type=string");
    }
    let format = options.get("format").and_then(|pattern| checked(options, "format", DateFormat::new(pattern)));
    let units_per_second = options.is_set("unix.precision").then(|| match options.text("unix.precision") {
        "seconds" => 1,
        "microseconds" => 1_000_000,
        "nanoseconds" => 1_000_000_000,
        _ => 1000,
    });
    let conversion = Conversion::Time(TimeConversion { target, format, units_per_second });
    let field = options.get("field").map(|field| path(options, "field", field));
    with_defaults(options, vec![Edit::new(field.unwrap_or_default(), Operation::Convert(conversion))])
}
