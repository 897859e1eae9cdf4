//! Pairs the two sides' records, and says where they differ.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Map, Value};

use crate::known::Known;
use crate::record::{Outcome, Record};

const SHOWN_CHARACTERS: usize = 300;
/// Of one case.
const SHOWN_DIFFERENCES: usize = 400;
/// Of the text that two long strings start with.
const CONTEXT_CHARACTERS: usize = 40;

/// Takes each case's outcomes in turn, the original's first. Says whether every difference is known.
pub fn report(outcomes: &[Outcome], known: &Known) -> bool {
    let mut unknown = 0;
    for [original, ours] in outcomes.as_chunks().0 {
        let mut findings = Findings {
            case: &ours.case,
            allowed: known,
            subject: String::new(),
            known: BTreeMap::new(),
            unknown: Vec::new(),
        };
        findings.compare_outcomes(original, ours);
        let verdict = if findings.unknown.is_empty() { "ok  " } else { "DIFF" };
        println!(
            "{verdict} {}: {} from the original, {} from Lockgate",
            ours.case,
            original.records.len(),
            ours.records.len()
        );
        findings.known.iter().for_each(|(reason, count)| println!("       known ({count}): {reason}"));
        for Difference { what, first_in, repeats } in findings.unknown.iter().take(SHOWN_DIFFERENCES) {
            let more = if *repeats > 0 { format!(" (and in {repeats} more)") } else { String::new() };
            println!("     {first_in:.SHOWN_CHARACTERS$}{more}");
            what.lines().for_each(|line| println!("       {line:.SHOWN_CHARACTERS$}"));
        }
        unknown += findings.unknown.len();
    }
    println!("\n{} cases; {unknown} differences that are not known", outcomes.len() / 2);
    unknown == 0
}

struct Findings<'a> {
    case: &'a str,
    allowed: &'a Known,
    /// The record that is being compared.
    subject: String,
    known: BTreeMap<&'a str, usize>,
    unknown: Vec<Difference>,
}

struct Difference {
    what: String,
    first_in: String,
    repeats: usize,
}

impl Findings<'_> {
    fn note(&mut self, what: String) {
        if let Some(reason) = self.allowed.row(self.case, &format!("{} {}", self.subject, what.replace('\n', " "))) {
            *self.known.entry(reason).or_default() += 1;
        } else if let Some(same) = self.unknown.iter_mut().take(SHOWN_DIFFERENCES).find(|earlier| earlier.what == what)
        {
            same.repeats += 1;
        } else {
            self.unknown.push(Difference { what, first_in: self.subject.clone(), repeats: 0 });
        }
    }

    fn note_both(&mut self, path: &str, original: &str, ours: &str) {
        self.note(format!("{path}\noriginal: {original}\nlockgate: {ours}"));
    }

    fn turn_to(&mut self, record: &Record) {
        self.subject = format!("{} {}", record.place, record.key);
    }

    fn compare_outcomes(&mut self, original: &Outcome, ours: &Outcome) {
        for (side, outcome) in [("the original", original), ("Lockgate", ours)] {
            if let Some(failure) =
                outcome.failure.as_deref().or(outcome.records.is_empty().then_some("it wrote nothing"))
            {
                let lines = failure.replace(" Caused by", "\nCaused by");
                self.unknown.push(Difference { what: lines, first_in: format!("{side} failed"), repeats: 0 });
            }
        }
        if self.unknown.is_empty() {
            self.compare_records(&original.records, &ours.records);
        }
    }

    /// Pairs the records of one key in their order.
    fn compare_records(&mut self, originals: &[Record], ours: &[Record]) {
        let mut unpaired = BTreeMap::<_, VecDeque<_>>::new();
        for (position, record) in ours.iter().enumerate() {
            unpaired.entry((&record.place, record.key.clone())).or_default().push_back(position);
        }
        let mut latest = BTreeMap::new();
        for record in originals {
            self.turn_to(record);
            let keys = [record.key.clone(), self.allowed.respell(&record.key).0];
            let Some(position) = keys.into_iter().find_map(|key| unpaired.get_mut(&(&record.place, key))?.pop_front())
            else {
                self.note(format!("only from the original: {}", record.summary()));
                continue;
            };
            if record.ordered && latest.insert(&record.place, position) > Some(position) {
                self.note("comes earlier from Lockgate".to_owned());
            }
            self.compare_objects("", &record.parts, &ours[position].parts);
        }
        for record in unpaired.into_values().flatten().map(|position| &ours[position]) {
            self.turn_to(record);
            self.note(format!("only from Lockgate: {}", record.summary()));
        }
    }

    fn compare(&mut self, path: &str, original: Option<&Value>, ours: Option<&Value>) {
        let show = |value: Option<&Value>| value.map_or("absent".to_owned(), Value::to_string);
        match (original, ours) {
            (Some(Value::Object(original)), Some(Value::Object(ours))) => self.compare_objects(path, original, ours),
            (Some(Value::Array(original)), Some(Value::Array(ours))) => match (by_name(original), by_name(ours)) {
                (Some(original), Some(ours)) => self.compare_objects(path, &original, &ours),
                _ => (0..original.len().max(ours.len()))
                    .for_each(|at| self.compare(&format!("{path}/{at}"), original.get(at), ours.get(at))),
            },
            (Some(Value::String(original)), Some(Value::String(ours))) if original != ours => {
                self.compare_texts(path, original, ours)
            }
            // As text, since zero equals minus zero.
            _ if show(original) != show(ours) => self.note_both(path, &show(original), &show(ours)),
            _ => {}
        }
    }

    fn compare_objects(&mut self, path: &str, original: &Map<String, Value>, ours: &Map<String, Value>) {
        let shared = |of: &Map<_, _>, with: &Map<_, _>| {
            of.keys().filter(|&name| with.contains_key(name)).cloned().collect::<Vec<String>>()
        };
        let (original_order, our_order) = (shared(original, ours), shared(ours, original));
        if original_order != our_order {
            self.note_both(&format!("{path} (order)"), &original_order.join(", "), &our_order.join(", "));
        }
        for name in original.keys().chain(ours.keys().filter(|&name| !original.contains_key(name))) {
            self.compare(&format!("{path}/{name}"), original.get(name), ours.get(name));
        }
    }

    fn compare_texts(&mut self, path: &str, original: &str, ours: &str) {
        let (respelt, reasons) = self.allowed.respell(original);
        if respelt == ours {
            reasons.into_iter().for_each(|reason| *self.known.entry(reason).or_default() += 1);
            return;
        }
        let alike = original.chars().zip(ours.chars()).take_while(|(a, b)| a == b).count();
        let from = alike.saturating_sub(CONTEXT_CHARACTERS);
        let rest = |text: &str| {
            format!("\"{}{}\"", if from > 0 { "…" } else { "" }, text.chars().skip(from).collect::<String>())
        };
        self.note_both(path, &rest(original), &rest(ours));
    }
}

/// The fields of a schema, Connect's or Avro's, so that one that is missing does not shift the others.
fn by_name(items: &[Value]) -> Option<Map<String, Value>> {
    let named = |item: &Value| {
        let name = item.get("field").or(item.get("name")).filter(|_| item.get("type").is_some())?;
        Some((name.as_str()?.to_owned(), item.clone()))
    };
    items.iter().map(named).collect()
}
