//! Pairs the two sides' records, and says where they differ.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Map, Value};

use crate::known;
use crate::record::{Outcome, Record};

const SHOWN_CHARACTERS: usize = 200;
/// Of the text that two long strings start with.
const CONTEXT_CHARACTERS: usize = 40;

/// Takes each case's outcomes in turn, the original's first. Says whether every difference is known.
pub fn report(outcomes: &[Outcome]) -> bool {
    let mut unknown = 0;
    for [original, ours] in outcomes.as_chunks().0 {
        let (mut reasons, mut news) = (BTreeMap::<_, usize>::new(), Vec::<(Difference, usize)>::new());
        for difference in between(original, ours) {
            if let Some(reason) = known::reason(&original.case, &difference.to_string()) {
                *reasons.entry(reason).or_default() += 1;
            } else if let Some((_, more)) = news.iter_mut().find(|(first, _)| first.what == difference.what) {
                *more += 1;
            } else {
                news.push((difference, 0));
            }
        }
        let verdict = if news.is_empty() { "ok  " } else { "DIFF" };
        println!(
            "{verdict} {}: {} from the original, {} from Lockgate",
            ours.case,
            original.records.len(),
            ours.records.len()
        );
        reasons.iter().for_each(|(reason, count)| println!("       known ({count}): {reason}"));
        for (difference, more) in &news {
            let more = if *more > 0 { format!(" (and in {more} more)") } else { String::new() };
            println!("     {}{more}\n       {}", difference.record, difference.what.replace('\n', "\n         "));
        }
        unknown += news.len();
    }
    println!("\n{} cases; {unknown} differences that are not known", outcomes.len() / 2);
    unknown == 0
}

struct Difference {
    record: String,
    what: String,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.record, self.what.replace('\n', " "))
    }
}

fn between(original: &Outcome, ours: &Outcome) -> Vec<Difference> {
    let failed = |side, outcome: &Outcome| {
        let what = outcome.failure.clone().or_else(|| outcome.records.is_empty().then(|| "it wrote nothing".into()))?;
        Some(Difference { record: format!("{side} failed"), what })
    };
    let mut found: Vec<_> = failed("the original", original).into_iter().chain(failed("Lockgate", ours)).collect();
    if !found.is_empty() {
        return found;
    }
    let mut note = |record: &Record, what| {
        found.push(Difference { record: format!("{} {:.SHOWN_CHARACTERS$}", record.place, record.key), what })
    };
    let mut unpaired = BTreeMap::<_, VecDeque<_>>::new();
    for (position, record) in ours.records.iter().enumerate() {
        unpaired.entry((&record.place, &record.key)).or_default().push_back(position);
    }
    let mut latest = BTreeMap::new();
    for record in &original.records {
        let Some(position) = unpaired.get_mut(&(&record.place, &record.key)).and_then(VecDeque::pop_front) else {
            note(record, format!("only from the original: {}", summary(record)));
            continue;
        };
        if record.ordered && latest.insert(&record.place, position) > Some(position) {
            note(record, "comes earlier from Lockgate".to_owned());
        }
        compare_objects("", &record.parts, &ours.records[position].parts, &mut |what| note(record, what));
    }
    for record in unpaired.into_values().flatten().map(|position| &ours.records[position]) {
        note(record, format!("only from Lockgate: {}", summary(record)));
    }
    found
}

fn summary(record: &Record) -> String {
    let content = record.parts.get("value").or(record.parts.get("document")).unwrap_or(&Value::Null);
    format!("{:.SHOWN_CHARACTERS$}", content.get("payload").unwrap_or(content).to_string())
}

fn compare(path: &str, original: Option<&Value>, ours: Option<&Value>, note: &mut impl FnMut(String)) {
    match (original, ours) {
        (Some(Value::Object(original)), Some(Value::Object(ours))) => compare_objects(path, original, ours, note),
        (Some(Value::Array(original)), Some(Value::Array(ours))) => {
            for at in 0..original.len().max(ours.len()) {
                let field = original.get(at).and_then(|item| item["field"].as_str());
                let name = field.map_or(at.to_string(), str::to_owned);
                compare(&format!("{path}/{name}"), original.get(at), ours.get(at), note);
            }
        }
        (Some(Value::String(original)), Some(Value::String(ours))) if original != ours => {
            let alike = original.chars().zip(ours.chars()).take_while(|(a, b)| a == b).count();
            let from = alike.saturating_sub(CONTEXT_CHARACTERS);
            let rest = |text: &str| {
                format!("{}\"{}\"", if from > 0 { "…" } else { "" }, text.chars().skip(from).collect::<String>())
            };
            note(both(path, &rest(original), &rest(ours)));
        }
        // As text, since zero equals minus zero.
        _ if show(original) != show(ours) => note(both(path, &show(original), &show(ours))),
        _ => {}
    }
}

fn compare_objects(
    path: &str,
    original: &Map<String, Value>,
    ours: &Map<String, Value>,
    note: &mut impl FnMut(String),
) {
    let shared = |of: &Map<_, _>, with: &Map<_, _>| {
        of.keys().filter(|&name| with.contains_key(name)).cloned().collect::<Vec<String>>()
    };
    let (original_order, our_order) = (shared(original, ours), shared(ours, original));
    if original_order != our_order {
        note(both(&format!("{path} (order)"), &original_order.join(", "), &our_order.join(", ")));
    }
    for name in original.keys().chain(ours.keys().filter(|&name| !original.contains_key(name))) {
        compare(&format!("{path}/{name}"), original.get(name), ours.get(name), note);
    }
}

fn show(value: Option<&Value>) -> String {
    value.map_or("absent".to_owned(), Value::to_string)
}

fn both(path: &str, original: &str, ours: &str) -> String {
    format!("{path}\noriginal: {original:.SHOWN_CHARACTERS$}\nlockgate: {ours:.SHOWN_CHARACTERS$}")
}
