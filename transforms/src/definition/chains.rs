use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::transform::TransformStep;
use super::{Problems, given, scalar};
use crate::edit::{MAX_PATH, Path};
use crate::expression::Expression;
use crate::suggest::excerpt;

const MAX_CHAINS: usize = 64;
const MAX_STEPS: usize = 1024;
pub(super) const ACTIONS: [&str; 4] = ["rename", "set", "filter", "transform"];

#[derive(Debug, Default)]
pub struct Chain {
    pub when: Option<Expression>,
    pub steps: Vec<Step>,
}

impl Chain {
    /// The expressions that may be the last to give a top-level field its value, as they are written.
    pub fn spellings_of(&self, field: &str) -> Vec<String> {
        let mut spellings = vec![format!("row.{field}")];
        for step in &self.steps {
            let spelling = match &step.action {
                Action::Rename(names) => {
                    names.iter().find(|(_, to)| **to == [field]).map(|(from, _)| format!("row.{}", from.join(".")))
                }
                Action::Set(values) => {
                    values.iter().find(|(to, _)| **to == [field]).map(|(_, value)| value.text().to_owned())
                }
                Action::Transform(transform) => transform.spelling_of(field, &spellings),
                Action::Filter(_) => None,
            };
            if let Some(spelling) = spelling {
                if step.when.is_none() {
                    spellings.clear();
                }
                spellings.push(spelling);
            }
        }
        spellings
    }
}

#[derive(Debug)]
pub struct Step {
    pub when: Option<Expression>,
    pub action: Action,
}

/// The entries of one step all read the row as it was before it, so their order means nothing.
#[derive(Debug)]
pub enum Action {
    /// From, to.
    Rename(BTreeMap<Path, Path>),
    Set(BTreeMap<Path, Expression>),
    Filter(Expression),
    Transform(TransformStep),
}

impl Action {
    pub fn targets(&self) -> Vec<&Path> {
        match self {
            Self::Rename(names) => names.values().collect(),
            Self::Set(values) => values.keys().collect(),
            Self::Filter(_) => Vec::new(),
            Self::Transform(transform) => transform.targets.iter().collect(),
        }
    }
}

/// No chains are one chain without steps.
pub fn read(chains: Option<&Json>, problems: &mut Problems) -> Vec<Chain> {
    let chains = items("chains", chains, MAX_CHAINS, problems);
    if chains.is_empty() {
        return vec![Chain::default()];
    }
    let chain = |(at, chain): (usize, &Json)| {
        let place = format!("chain {}", at + 1);
        let object = problems.check(&place, chain.as_object().ok_or("must be a map with `steps`".to_owned()))?;
        problems.refuse_unknown(&place, object, &["when", "steps"]);
        let steps = items(&format!("{place}, steps"), given(object, "steps"), MAX_STEPS, problems).iter().enumerate();
        let steps = steps.map(|(at, step)| read_step(&format!("{place}, step {}", at + 1), step, problems));
        // A step that cannot be read keeps its number.
        let steps = steps.map(|step| step.unwrap_or(Step { when: None, action: Action::Set(BTreeMap::new()) }));
        Some(Chain { steps: steps.collect(), when: when(&place, object, problems) })
    };
    chains.iter().enumerate().map(chain).map(Option::unwrap_or_default).collect()
}

/// A lone map is a list of one.
fn items<'a>(place: &str, list: Option<&'a Json>, most: usize, problems: &mut Problems) -> &'a [Json] {
    match list {
        None => &[],
        Some(Json::Array(items)) if items.len() <= most => items,
        Some(one @ Json::Object(_)) => std::slice::from_ref(one),
        Some(_) => {
            problems.add(place, format!("must be a list of at most {most}"));
            &[]
        }
    }
}

/// An empty `when` is refused: YAML reads an unquoted `!has(row.x)` as a tag with no value.
fn when(place: &str, object: &Map<String, Json>, problems: &mut Problems) -> Option<Expression> {
    problems.check(&format!("{place}, when"), condition(object.get("when")?))
}

fn condition(value: &Json) -> Result<Expression, String> {
    match value {
        Json::Null => Err("is empty; in YAML, quote an expression that starts with `!`".to_owned()),
        _ => expression(value),
    }
}

fn expression(value: &Json) -> Result<Expression, String> {
    Expression::parse(&scalar(value).map_err(|_| "must be an expression; in YAML, put quotes around it")?)
}

fn read_step(place: &str, step: &Json, problems: &mut Problems) -> Option<Step> {
    let one_action = "must have exactly one of `rename`, `set`, `filter` and `transform`";
    let object = problems.check(place, step.as_object().ok_or(one_action.to_owned()))?;
    problems.refuse_unknown(place, object, &[&["when"], &ACTIONS[..]].concat());
    let when = when(place, object, problems);
    let actions: Vec<_> = object.iter().filter(|(key, _)| ACTIONS.contains(&key.as_str())).collect();
    let [(name, body)] = actions[..] else {
        problems.add(place, one_action);
        return None;
    };
    let place = format!("{place}, {name}");
    let action = match (name.as_str(), body) {
        ("filter", _) => condition(body).map(Action::Filter),
        ("rename", Json::Object(names)) => {
            let pair = |(from, to): (&String, &Json)| Ok((path(from)?, path(to.as_str().unwrap_or_default())?));
            names.iter().map(pair).collect::<Result<_, String>>().map(Action::Rename)
        }
        ("set", Json::Object(entries)) => {
            let mut values = BTreeMap::new();
            read_set(&place, "", entries, &mut values, problems);
            Ok(Action::Set(values))
        }
        ("transform", Json::Object(options)) => {
            Ok(Action::Transform(TransformStep::read(&place, options, when.is_some(), problems)?))
        }
        ("rename", _) => Err("must be a map from old names to new ones".to_owned()),
        ("set", _) => Err("must be a map from fields to expressions".to_owned()),
        _ => Err("must be a map of `type` and that transform's options".to_owned()),
    };
    let action = problems.check(&place, action)?;
    let mut targets = action.targets();
    targets.sort();
    if let Some(pair) = targets.windows(2).find(|pair| pair[0] == pair[1]) {
        problems.add(&place, format!("two names become `{}`", pair[0].join(".")));
    }
    Some(Step { when, action })
}

/// A map inside `set` spells dotted paths.
fn read_set(
    place: &str,
    prefix: &str,
    entries: &Map<String, Json>,
    values: &mut BTreeMap<Path, Expression>,
    problems: &mut Problems,
) {
    for (name, value) in entries {
        let name = format!("{prefix}{name}");
        let entry_place = format!("{place} `{}`", excerpt(&name));
        let Some(target) = problems.check(&entry_place, path(&name)) else { continue };
        match value {
            Json::Object(inner) if !inner.is_empty() => read_set(place, &format!("{name}."), inner, values, problems),
            _ => {
                let value = problems.check(&entry_place, expression(value));
                if value.and_then(|value| values.insert(target, value)).is_some() {
                    problems.add(&entry_place, "is set twice");
                }
            }
        }
    }
}

fn path(dotted: &str) -> Result<Path, String> {
    let path: Path = dotted.split('.').map(str::to_owned).collect();
    if path.len() > MAX_PATH || path.iter().any(String::is_empty) {
        return Err(format!("`{}` is not a name, or up to {MAX_PATH} names joined by dots", excerpt(dotted)));
    }
    Ok(path)
}

impl Chain {
    pub fn to_json(&self) -> Json {
        guarded(self.when.as_ref(), "steps", self.steps.iter().map(Step::to_json).collect())
    }
}

impl Step {
    fn to_json(&self) -> Json {
        let (name, body) = match &self.action {
            Action::Rename(names) => {
                ("rename", names.iter().map(|(from, to)| (from.join("."), to.join("."))).collect())
            }
            Action::Set(values) => ("set", values.iter().map(|(to, value)| (to.join("."), value.text())).collect()),
            Action::Filter(test) => ("filter", test.text().into()),
            Action::Transform(transform) => ("transform", transform.to_json()),
        };
        guarded(self.when.as_ref(), name, body)
    }
}

fn guarded(when: Option<&Expression>, name: &str, body: Json) -> Json {
    match when {
        Some(when) => json!({"when": when.text(), name: body}),
        None => json!({name: body}),
    }
}
