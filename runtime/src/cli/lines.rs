//! Finds the file and the line that each objection is about.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::cli::files::{Origin, extension};
use crate::cli::read_text;
use crate::worker::finding::{Finding, Kind, Objection};

const MAX_DEPTH: usize = 1000;

static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bline:? ([0-9]+),? column").expect("a regex"));
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:the contract: unknown key `([^`]*)`|(chain|example) ([0-9]+)|([a-z_]+)[: ])").expect("a regex")
});

/// A YAML or JSON value. A map's children are its keys and values in turn.
#[derive(Default)]
struct Node {
    line: usize,
    text: String,
    is_map: bool,
    children: Vec<Node>,
}

impl Node {
    /// A file's documents, as far as they parse.
    fn read(file: &Path) -> Vec<Self> {
        // JSON may be indented with tabs, and YAML may not.
        let text = read_text(file).unwrap_or_default().replace('\t', " ");
        let mut open = vec![Self::default()];
        for (event, span) in Parser::new_from_str(&text).map_while(Result::ok) {
            let node = Self { line: span.start.line(), ..Self::default() };
            let done = match event {
                _ if open.len() > MAX_DEPTH => break,
                Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                    open.push(Self { is_map: matches!(event, Event::MappingStart { .. }), ..node });
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open.pop(),
                Event::Scalar { value, .. } => Some(Self { text: value.into_owned(), ..node }),
                Event::Alias { .. } => Some(node),
                _ => continue,
            };
            open.last_mut().into_iter().zip(done).for_each(|(parent, done)| parent.children.push(done));
        }
        open.into_iter().next().map(|file| file.children).unwrap_or_default()
    }

    fn entry(&self, key: &str) -> Option<&[Self; 2]> {
        self.children.as_chunks().0.iter().find(|[name, _]| self.is_map && name.text == key)
    }

    fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|[_, value]| value)
    }

    /// The line of a key, or of its item with that number from 1.
    fn line_of(&self, key: &str, number: Option<usize>) -> Option<usize> {
        let [name, value] = self.entry(key)?;
        Some(number.and_then(|number| value.children.get(number.checked_sub(1)?)).unwrap_or(name).line)
    }

    /// Of a type: the field with that name in the nearest records, whatever unions, arrays or maps hold them.
    fn field(&self, name: &str) -> Option<&Self> {
        let mut pending = VecDeque::from([self]);
        while let Some(node) = pending.pop_front() {
            let Some(fields) = node.get("fields") else {
                pending.extend(&node.children);
                continue;
            };
            let found = fields.children.iter().find(|field| field.get("name").is_some_and(|own| own.text == name));
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// Of a schema. A field that is gone, or is in another file, has the line of the nearest that holds it.
    fn line_of_field(&self, path: &str) -> usize {
        let mut nearest = self;
        for name in path.split('.').map(|name| name.trim_end_matches(['[', ']', '{', '}'])) {
            let Some(field) = nearest.field(name) else { break };
            nearest = field;
        }
        nearest.line
    }

    fn is_contract(&self, label: &str) -> bool {
        let text = |key| self.get(key).map_or("", |value| value.text.trim());
        label.split_once('@') == Some((text("name"), text("version")))
    }

    /// In the REST API's form, or in Strimzi's.
    fn is_connector(&self, name: &str) -> bool {
        let given = self.get("metadata").unwrap_or(self).get("name");
        self.get("from").is_none() && given.is_some_and(|given| given.text.trim() == name)
    }

    fn line_of_option(&self, option: &str) -> Option<usize> {
        self.get("spec").unwrap_or(self).get("config").unwrap_or(self).line_of(option, None)
    }
}

/// As in `shop.json:7`.
pub fn place(file: &Path, line: Option<usize>) -> String {
    format!("{}{}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
}

/// The line of the first option that a refusal lists and the file has.
fn of_connector(file: &Path, document: Option<&Node>, refusal: &str) -> Option<usize> {
    let mut options = refusal.split("\n  ").skip(1).filter_map(|problem| Some(problem.split_once(": ")?.0));
    if extension(file) != "properties" {
        return options.find_map(|option| document?.line_of_option(option));
    }
    let text = read_text(file).ok()?;
    let sets = |line: &str, option| line.trim_start().split(['=', ':', ' ', '\t']).next() == Some(option);
    options.find_map(|option| text.lines().position(|line| sets(line, option))).map(|index| index + 1)
}

pub fn locate(findings: &mut [Finding], origins: &[Origin]) {
    let origins: HashMap<_, _> = origins.iter().map(|origin| ((origin.kind, origin.name.as_str()), origin)).collect();
    for finding in findings {
        let Some(origin) = origins.get(&(finding.kind, finding.name.as_str())).copied() else { continue };
        finding.file = Some(origin.file.clone());
        if finding.reasons.is_empty() {
            continue;
        }
        let (documents, schemas) = (Node::read(&origin.file), origin.schema_file.as_deref().map(Node::read));
        let is_it = |document: &&Node| document.is_contract(&origin.name) || document.is_connector(&origin.name);
        let document = documents.iter().find(|document| documents.len() == 1 || is_it(document));
        for Objection { part, path, example, file, line, cause, .. } in &mut finding.reasons {
            let (place, schema) = match (&origin.schema_file, &schemas) {
                (Some(file), Some(schemas)) if path.is_some() => (file, schemas.first()),
                _ => (&origin.file, document.and_then(|document| document.get("schema"))),
            };
            *file = Some(place.clone());
            *line = match path {
                _ if origin.kind == Kind::Connector => of_connector(place, document, cause),
                Some(path) => schema.map(|schema| schema.line_of_field(path)),
                None => document.map(|it| part.as_ref().and_then(|key| it.line_of(key, *example)).unwrap_or(it.line)),
            };
        }
    }
}

/// For a file that did not load: the line that a parser's message gives, or that of the key which a problem starts with.
pub fn of_fault(file: &Path, message: &str) -> Option<usize> {
    // Such a line would be one of the schema's own file, or of its text.
    if let Some(found) = LINE.captures(message).filter(|_| !message.trim_start().starts_with("schema")) {
        return found[1].parse().ok();
    }
    let (found, documents) = (KEY.captures(message)?, Node::read(file));
    let contracts = documents.iter().filter(|it| documents.len() == 1 || it.get("from").or(it.get("schema")).is_some());
    let [document] = contracts.collect::<Vec<_>>()[..] else { return None };
    match found.get(2) {
        Some(list) => document.line_of(&format!("{}s", list.as_str()), found[3].parse().ok()),
        None => document.line_of(found.get(1).or(found.get(4))?.as_str(), None),
    }
}
