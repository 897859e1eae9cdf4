//! Writes a draft for people to edit. A name from the database stays text, in YAML, in CEL and on a terminal.

use serde_json::Value as Json;

use super::avro::is_name;
use super::file_name;
use super::outline::Outline;

const YAML_WORDS: [&str; 12] = ["true", "false", "null", "y", "n", "yes", "no", "on", "off", "nan", "inf", "infinity"];
const CEL_WORDS: &str = "true false null in as break const continue else for function if import let loop package \
                         namespace return var void while";

pub fn is_printable(letter: char) -> bool {
    !letter.is_control() && !matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A literal that YAML, CEL and JSON all read alike.
fn quoted(text: &str) -> String {
    let escaped = |letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if is_printable(letter) => letter.to_string(),
        _ => format!("\\u{:04x}", u32::from(letter)),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

/// `reactions."+1"`, for reports.
pub fn path(parent: &str, name: &str) -> String {
    let name = if is_name(name) { name.to_owned() } else { quoted(name) };
    if parent.is_empty() { name } else { format!("{parent}.{name}") }
}

/// The expression that reads a column, or a document's own field.
pub fn column(name: &str) -> String {
    match is_name(name) && !CEL_WORDS.split(' ').any(|word| word == name) {
        true => format!("row.{name}"),
        false => format!("row[{}]", quoted(name)),
    }
}

fn scalar(text: &str) -> String {
    let is_plain = text.trim_start_matches('_').starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-()".contains(letter))
        && !YAML_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    match text {
        _ if is_plain => text.to_owned(),
        _ if text.chars().all(is_printable) => format!("'{}'", text.replace('\'', "''")),
        _ => quoted(text),
    }
}

pub fn yaml(outline: &Outline) -> String {
    let key: Vec<String> = outline.key.iter().map(|field| scalar(field)).collect();
    let mut lines = vec![
        "# Every field of the schema is public. Take out there, and in any step here, what must stay private."
            .to_owned(),
        format!("name: {}", scalar(&outline.name)),
        format!("version: {}", outline.version),
        format!("from: {}", scalar(&outline.from)),
        format!("key: [{}]", key.join(", ")),
        format!("schema: {}", scalar(&file_name(&outline.name, outline.version, "avsc"))),
    ];
    lines.extend(outline.steps().next().map(|_| "chains:\n  - steps:".to_owned()));
    for (action, entries) in outline.steps() {
        lines.push(format!("      - {action}:"));
        lines.extend(entries.iter().map(|(left, right)| format!("          {}: {}", scalar(left), scalar(right))));
    }
    lines.join("\n") + "\n"
}

/// With a line for each field, so that one is easy to take out.
pub fn schema_text(schema: &Json) -> String {
    laid_out(schema, "") + "\n"
}

fn laid_out(json: &Json, indent: &str) -> String {
    let join = |parts: &mut dyn Iterator<Item = String>, separator: &str| parts.collect::<Vec<_>>().join(separator);
    match json {
        Json::Array(items) => format!("[{}]", join(&mut items.iter().map(|item| laid_out(item, indent)), ", ")),
        Json::Object(members) => {
            let member = |(name, value): (&String, &Json)| format!("\"{name}\": {}", laid_out(value, indent));
            let mut members = members.iter().filter(|(name, _)| *name != "fields").map(member);
            let Some(fields) = json["fields"].as_array() else { return format!("{{{}}}", join(&mut members, ", ")) };
            let (head, inner) = (join(&mut members, &format!(",\n{indent}  ")), format!("{indent}    "));
            let fields = join(&mut fields.iter().map(|field| laid_out(field, &inner)), &format!(",\n{inner}"));
            format!("{{\n{indent}  {head},\n{indent}  \"fields\": [\n{inner}{fields}\n{indent}  ]\n{indent}}}")
        }
        Json::String(text) => quoted(text),
        other => other.to_string(),
    }
}
