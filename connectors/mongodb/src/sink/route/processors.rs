//! The steps of `post.processor.chain`, other than the one that adds the `_id`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use lockgate_connector::Options;
use lockgate_debezium::patterns::{Case, whole_name};
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields, read_option_json, write_document};
use lockgate_schemas::{Bson, clip_to};
use regex::Regex;

use super::input::{Input, Side};
use super::projection::Projection;
use crate::sink::options::reject_unused;
use crate::sink::raw::{self, Checked, ID, refuse};

const CHAIN: &str = "post.processor.chain";
const PACKAGE: &str = "com.mongodb.kafka.connect.sink.processor.";

pub struct Chain {
    pub before_id: Vec<Processor>,
    pub after_id: Vec<Processor>,
}

pub enum Processor {
    Project(Side, Projection),
    Rename(Renamer),
    AddPosition,
    RemoveNulls,
}

impl Chain {
    /// `partial` is the side whose projection options the id strategy may read.
    pub fn read(options: &Options, partial: Option<Side>) -> Self {
        let project = |side, allows| {
            Processor::Project(side, Projection::new(allows, options.list(&format!("{side}.projection.list"))))
        };
        let (mut steps, mut id_place) = (Vec::new(), 0);
        for class in options.list(CHAIN) {
            steps.push(match class.strip_prefix(PACKAGE).unwrap_or_default() {
                "DocumentIdAdder" => {
                    id_place = steps.len();
                    continue;
                }
                "AllowListKeyProjector" | "WhitelistKeyProjector" => project(Side::Key, true),
                "BlockListKeyProjector" | "BlacklistKeyProjector" => project(Side::Key, false),
                "AllowListValueProjector" | "WhitelistValueProjector" => project(Side::Value, true),
                "BlockListValueProjector" | "BlacklistValueProjector" => project(Side::Value, false),
                "field.renaming.RenameByMapping" => Processor::Rename(Renamer::by_mapping(options)),
                "field.renaming.RenameByRegExp" => Processor::Rename(Renamer::by_patterns(options)),
                "KafkaMetaAdder" => Processor::AddPosition,
                "NullFieldValueRemover" => Processor::RemoveNulls,
                _ => {
                    let advice = "check its spelling and package, or reshape the records in a contract";
                    options.reject(CHAIN, format!("{class} is not one of mongo-kafka's own post processors; {advice}"));
                    continue;
                }
            });
        }
        let needs = |option: &str, is_its_step: &dyn Fn(&Processor) -> bool| {
            if !steps.iter().any(is_its_step) {
                reject_unused(options, &[option], &format!("unless {CHAIN} has the step that reads it"));
            }
        };
        needs("field.renamer.mapping", &|step| matches!(step, Processor::Rename(Renamer::Mapping(_))));
        needs("field.renamer.regexp", &|step| matches!(step, Processor::Rename(Renamer::Patterns(_))));
        for side in [Side::Key, Side::Value].into_iter().filter(|side| partial != Some(*side)) {
            needs(&format!("{side}.projection.list"), &|step| matches!(step, Processor::Project(of, _) if *of == side));
        }
        let mut after_id = steps.split_off(id_place);
        for step in &mut after_id {
            if let Processor::Project(Side::Value, projection) = step {
                projection.spare(ID);
            }
        }
        Self { before_id: steps, after_id }
    }
}

pub fn process(steps: &[Processor], side: Side, document: Bson, input: &Input) -> Checked<Bson> {
    steps.iter().try_fold(document, |document, step| match (step, side) {
        (Processor::Project(of, projection), _) if *of == side => projection.apply(&document),
        (Processor::Rename(renamer), _) => {
            raw::document(document.bytes().len(), |new| renamer.rename(&side.to_string(), document.bytes(), new))
        }
        (Processor::RemoveNulls, Side::Value) => raw::without_nulls(&document),
        (Processor::AddPosition, Side::Value) => {
            let placed = raw::with_field(&document, "topic-partition-offset", &raw::text(&input.position('-')))?;
            raw::with_field(&placed, "CREATE_TIME", &raw::long(ElementType::Int64, input.record.timestamp_ms))
        }
        _ => Ok(document),
    })
}

pub enum Renamer {
    /// New names, by paths that start with `key.` or `value.`.
    Mapping(HashMap<String, String>),
    Patterns(Vec<Substitution>),
}

pub struct Substitution {
    path: Regex,
    pattern: Regex,
    replacement: String,
}

/// Reads an option that is an array of objects, each with these strings.
fn entries<const N: usize>(options: &Options, option: &str, names: [&str; N]) -> Vec<[String; N]> {
    let entry = |item: Checked<(&str, Bson)>| {
        let item = item.ok()?.1;
        let texts = names.iter().map(|name| Some(item.get(name).ok()??.as_str()?.to_owned()));
        texts.collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    let array = read_option_json(options.text(option)).ok().filter(|array| array.kind() == ElementType::Array);
    array.and_then(|array| array.elements().ok()?.map(entry).collect()).unwrap_or_else(|| {
        options.reject(option, format!("must be a JSON array of objects, each with the strings {}", names.join(", ")));
        Vec::new()
    })
}

/// Java's `$1` and `\$`, as the regex crate spells them.
fn replacement_of(java: &str) -> String {
    let (mut spelt, mut characters) = (String::new(), java.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next_if_eq(&'$').is_some() => spelt.push_str("$$"),
            '\\' => spelt.extend(characters.next()),
            '$' if let Some(group) = characters.next_if(char::is_ascii_digit) => spelt.extend(['$', '{', group, '}']),
            other => spelt.push(other),
        }
    }
    spelt
}

impl Renamer {
    fn by_mapping(options: &Options) -> Self {
        Self::Mapping(
            entries(options, "field.renamer.mapping", ["oldName", "newName"]).into_iter().map(Into::into).collect(),
        )
    }

    fn by_patterns(options: &Options) -> Self {
        const OPTION: &str = "field.renamer.regexp";
        let compile = |[path, pattern, replacement]: [String; 3]| {
            let whole =
                |pattern: &str| whole_name(pattern, Case::Exact).map_err(|fault| options.reject(OPTION, fault)).ok();
            let (path, pattern) = (whole(&path)?, whole(&pattern).and(Regex::new(&pattern).ok())?);
            Some(Substitution { path, pattern, replacement: replacement_of(&replacement) })
        };
        Self::Patterns(
            entries(options, OPTION, ["regexp", "pattern", "replace"]).into_iter().filter_map(compile).collect(),
        )
    }

    fn new_name<'a>(&'a self, path: &str, name: &'a str) -> Cow<'a, str> {
        match self {
            Self::Mapping(names) => names.get(path).map_or(name, String::as_str).into(),
            Self::Patterns(all) => all
                .iter()
                .filter(|each| each.path.is_match(path))
                .fold(name.into(), |name, each| each.pattern.replace_all(&name, &each.replacement).into_owned().into()),
        }
    }

    /// Renamed fields move to the end, a path goes on by its parent's new name, and arrays are left alone.
    fn rename(&self, parent: &str, old: &[u8], new: &mut DocumentWriter) -> Checked<()> {
        let (mut renamed, mut path) = (Vec::new(), format!("{parent}."));
        for field in fields(old) {
            let (name, kind, bytes) = field?;
            path.replace_range(parent.len() + 1.., name);
            let new_name = self.new_name(&path, name);
            renamed.push((new_name != name, new_name, kind, bytes));
        }
        renamed.sort_by_key(|(is_changed, ..)| *is_changed);
        let mut taken = renamed.last().is_some_and(|(is_changed, ..)| *is_changed).then(HashSet::new);
        for (_, name, kind, bytes) in &renamed {
            path.replace_range(parent.len() + 1.., name);
            if taken.as_mut().is_some_and(|taken| !taken.insert(name)) {
                return refuse(format!(
                    "two fields would be named `{}`; rename or block one of them",
                    clip_to(&path, 200)
                ));
            }
            match kind {
                ElementType::EmbeddedDocument => {
                    new.push_with(name, |out| write_document(out, |new| self.rename(&path, bytes, new)))
                }
                _ => new.push(name, *kind, bytes),
            }?;
        }
        Ok(())
    }
}
