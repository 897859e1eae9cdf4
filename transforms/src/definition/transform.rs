//! The step `transform`: one of Kafka's transforms, by the options that it has in a connector.

use lockgate_connector::{Config, Options};
use serde_json::{Map, Value as Json};

use super::{Problems, scalar};
use crate::edit::{Edit, Inserted, Operation, Path};
use crate::kafka::{EDITING, PACKAGE};
use crate::suggest::{did_you_mean, excerpt};

const FILTER: &str = "Filter";

#[derive(Debug)]
pub struct TransformStep {
    /// The class, without its package.
    class: String,
    config: Config,
    /// `None` for `Filter`, which drops the row.
    pub edits: Option<Vec<Edit>>,
    /// The names that it brings in.
    pub targets: Vec<Path>,
}

impl TransformStep {
    pub fn read(place: &str, object: &Map<String, Json>, has_when: bool, problems: &mut Problems) -> Option<Self> {
        let mut config = Config::new();
        for (option, value) in object.iter().filter(|(_, value)| !value.is_null()) {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let items = items.iter().map(scalar).collect::<Result<Vec<_>, _>>();
            config.insert(option.clone(), problems.check(&format!("{place} `{}`", excerpt(option)), items)?.join(","));
        }
        let class =
            problems.check(place, config.remove("type").ok_or("needs a `type`, such as Cast$Value".to_owned()))?;
        let class = class.trim().strip_prefix(PACKAGE).unwrap_or(class.trim());
        let name = class.strip_suffix("$Value").unwrap_or(class);
        let editing = EDITING.iter().find(|editing| editing.name == name);
        if let Some(reason) = refusal(name, editing.is_some(), has_when) {
            problems.add(place, reason);
            return None;
        }
        let options = Options::new(editing.map_or(&[], |editing| editing.options), &config);
        let edits = editing.map(|editing| (editing.read)(&options));
        let mut faults = options.into_problems();
        let specs = editing.iter().flat_map(|editing| editing.options);
        for option in config.keys().filter(|option| !specs.clone().any(|spec| spec.covers(option))) {
            if faults.iter().all(|fault| fault.option != *option) {
                let is_condition = matches!(option.as_str(), "predicate" | "negate");
                let message = if is_condition { "write the step's `when` in its place" } else { "unknown option" };
                faults.push(lockgate_connector::Problem { option: option.clone(), message: message.to_owned() });
            }
        }
        faults.iter().for_each(|fault| problems.add(place, format!("{}: {}", excerpt(&fault.option), fault.message)));
        let unsound = edits.iter().flatten().find_map(|edit| unsound(edit, has_when)).filter(|_| faults.is_empty());
        unsound.iter().for_each(|reason| problems.add(place, *reason));
        let targets = edits.iter().flatten().flat_map(targets).collect();
        let class = if editing.is_some() { format!("{name}$Value") } else { FILTER.to_owned() };
        (faults.is_empty() && unsound.is_none()).then_some(Self { class, config, edits, targets })
    }

    pub fn to_json(&self) -> Json {
        let options = self.config.iter().map(|(option, value)| (option.as_str(), value.as_str()));
        [("type", self.class.as_str())].into_iter().chain(options).collect()
    }

    /// How it makes a top-level field that was made in the ways `before`; `None` if it leaves that field alone.
    pub fn spelling_of(&self, field: &str, before: &[String]) -> Option<String> {
        let how = || format!("{}({})", self.to_json(), before.join(" or "));
        self.edits.iter().flatten().find_map(|edit| match (edit.path.first(), &edit.operation) {
            (Some(first), _) => (first == field).then(how),
            (None, Operation::Select(selection)) => {
                selection.renames.iter().find(|(_, to)| *to == field).map(|(from, _)| format!("row.{from}"))
            }
            (None, Operation::Insert { name, .. }) => (name == field).then(how),
            (None, _) => Some(how()),
        })
    }
}

/// Why a class has no place in a contract.
fn refusal(name: &str, edits_values: bool, has_when: bool) -> Option<String> {
    let reason = match name.rsplit('.').next().unwrap_or(name) {
        _ if edits_values || (name == FILTER && has_when) => return None,
        FILTER => "would drop every row; give the step a `when`",
        "InsertHeader" | "DropHeaders" | "HeaderFrom" | "HeaderFrom$Key" => {
            "changes headers, and a contract promises only its schema's fields"
        }
        key if key == "ValueToKey" || key.ends_with("$Key") => {
            "changes the key, which must stay one-to-one with the row's; name its fields in `key`, and edit them in \
             the value"
        }
        router if router.ends_with("Router") => "changes the topic, and a version has one; set `topic`",
        _ if name.starts_with("io.debezium.") => {
            "works on Debezium's envelope, and a contract's `row` is the row itself"
        }
        _ => {
            let known = EDITING.iter().map(|editing| editing.name).chain([FILTER]);
            let hint = did_you_mean(name, known);
            return Some(format!("`{}` is not one of Apache Kafka's transforms{hint}", excerpt(name)));
        }
    };
    Some(format!("`{}` {reason}", excerpt(name)))
}

fn unsound(edit: &Edit, has_when: bool) -> Option<&'static str> {
    let reshapes = match &edit.operation {
        Operation::Label { .. } => return Some("the contract's `schema` has the name and the version; set them there"),
        Operation::FillDefaults { .. } => {
            return Some("a default never replaces a null in a contract; `set` the field to `has(x) ? x : …`");
        }
        Operation::Insert { value: Inserted::Given(_), .. } => {
            return Some("a row has no topic, partition, offset or timestamp yet; `set` the field from `source`");
        }
        Operation::Convert(_) if edit.path.is_empty() => return Some("a row cannot be converted whole; name a field"),
        Operation::Select(selection) => selection.include.is_some(),
        Operation::Hoist(_) | Operation::Extract(_) | Operation::Flatten(_) => true,
        Operation::Insert { .. } | Operation::Convert(_) => false,
    };
    (reshapes && has_when)
        .then_some("it reshapes the whole row, so the step takes no `when`; give it a chain of its own")
}

fn targets(edit: &Edit) -> Vec<Path> {
    let names = match &edit.operation {
        Operation::Select(selection) => selection.renames.values().collect(),
        Operation::Insert { name, .. } => vec![name],
        _ => Vec::new(),
    };
    names.into_iter().map(|name| [&edit.path[..], std::slice::from_ref(name)].concat()).collect()
}
