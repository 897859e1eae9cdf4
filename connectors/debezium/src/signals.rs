//! Debezium's signals: rows of `signal.data.collection` and records of a topic, which steer re-reads.

use lockgate_connector::{Kind, Needs, OptionSpec, Options, Selection, Signal};
use serde_json::Value as Json;

use crate::patterns::{Case, whole_name};

pub const OPTION: &str = "signal.data.collection";
const CHANNELS: &str = "signal.enabled.channels";
const TOPIC: &str = "signal.kafka.topic";
const MAX_DATA_BYTES: usize = 256 << 10;
/// Each is compiled, while the stream waits.
const MAX_PATTERNS: usize = 1000;

pub(crate) const SPECS: [OptionSpec; 4] = [
    OptionSpec::new(OPTION, Kind::Text, "The table or collection whose rows ask for snapshots."),
    OptionSpec::new(CHANNELS, Kind::List, "Where signals come from: source (that table), kafka, or both.")
        .default("source"),
    OptionSpec::new(TOPIC, Kind::Text, "The topic of the kafka channel. Unset, it is <topic.prefix>-signal."),
    OptionSpec {
        help: "Accepted, with no effect: the topic of signals is in the worker's own cluster.",
        ..OptionSpec::tuning("signal.kafka.bootstrap.servers")
    },
];

fn listens_to(options: &Options, channel: &str) -> bool {
    options.list(CHANNELS).iter().any(|given| given.eq_ignore_ascii_case(channel))
}

/// That of the `kafka` channel, if it is on.
pub(crate) fn topic(options: &Options, topic_prefix: &str) -> Option<String> {
    for channel in options.list(CHANNELS) {
        if !channel.eq_ignore_ascii_case("source") && !channel.eq_ignore_ascii_case("kafka") {
            options
                .reject(CHANNELS, format!("\"{channel}\" is neither source nor kafka; `lockgate reread` does its job"));
        }
    }
    let topic = options.get(TOPIC).map_or_else(|| format!("{topic_prefix}-signal"), str::to_owned);
    listens_to(options, "kafka").then_some(topic)
}

/// The table or collection that holds signals. It is captured whatever the lists say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignalTable {
    pub namespace: String,
    pub name: String,
}

impl SignalTable {
    /// `form` says how the option is written, as in "schema.table".
    pub fn read(options: &Options, form: &str) -> Option<Self> {
        let text = options.get(OPTION).filter(|_| listens_to(options, "source"))?.replace('"', "");
        let parts = text.split_once('.').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
        let Some((namespace, name)) = parts.filter(|_| !text.contains(',')) else {
            options.reject(OPTION, format!("must be one name, written as {form}"));
            return None;
        };
        Some(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }

    pub fn is(&self, namespace: &str, name: &str) -> bool {
        self.name == name && self.namespace == namespace
    }

    /// Why signals would do nothing for these outputs, if so.
    pub fn fault(&self, needs: &Needs) -> Option<String> {
        (!needs.raw).then(|| {
            format!(
                "{OPTION} asks for rows in raw topics, and this source writes none; set contracts.raw=true, or remove \
                 it and use `lockgate contract backfill`"
            )
        })
    }
}

/// What a signal of this `kind` asks. `tables` are the captured ones, each as `namespace.name` with its topic.
pub fn interpret(kind: &str, data: &str, tables: &[(String, String)]) -> Option<Signal> {
    let signal = match kind.trim() {
        "execute-snapshot" => parse(data).and_then(|data| execute(&data, tables)),
        "stop-snapshot" => parse(data).and_then(|data| {
            let patterns = collections(&data, tables)?;
            let names = matching(&patterns, tables).map(|(_, (name, _))| name.clone());
            Ok(Signal::Cancel((!patterns.is_empty()).then(|| names.collect())))
        }),
        "pause-snapshot" => Ok(Signal::Pause),
        "resume-snapshot" => Ok(Signal::Resume),
        // A Debezium connector that shares the table writes these.
        "snapshot-window-open" | "snapshot-window-close" => return None,
        "log" => match parse(data).ok().as_ref().and_then(|data| data["message"].as_str()) {
            Some(message) => {
                tracing::info!("a signal says {message:?}");
                return None;
            }
            None => Err("its data has no \"message\"".to_owned()),
        },
        _ => Err("the types are execute-snapshot, stop-snapshot, pause-snapshot, resume-snapshot and log".to_owned()),
    };
    Some(
        signal.unwrap_or_else(|cause| {
            Signal::Refused(format!("a signal of type \"{kind:.60}\" was ignored: {cause:.500}"))
        }),
    )
}

/// The same for a record's value, which is `{"type": …, "data": {…}}`.
pub(crate) fn interpret_record(value: &[u8], tables: &[(String, String)]) -> Option<Signal> {
    let record = match parse(&String::from_utf8_lossy(value)) {
        Ok(record) => record,
        Err(cause) => return Some(Signal::Refused(format!("a record of the signal topic was ignored: {cause:.500}"))),
    };
    let data = match &record["data"] {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        data => data.to_string(),
    };
    interpret(record["type"].as_str().unwrap_or_default(), &data, tables)
}

fn parse(data: &str) -> Result<Json, String> {
    if data.len() > MAX_DATA_BYTES {
        return Err(format!("its data has more than {MAX_DATA_BYTES} bytes"));
    }
    match serde_json::from_str(if data.trim().is_empty() { "{}" } else { data }) {
        Ok(object @ Json::Object(_)) => Ok(object),
        Ok(_) => Err("its data is no JSON object".to_owned()),
        Err(error) => Err(format!("its data is not JSON: {error}")),
    }
}

fn list<'a>(data: &'a Json, field: &str) -> Result<&'a [Json], String> {
    match &data[field] {
        Json::Null => Ok(&[]),
        Json::Array(items) if items.len() <= MAX_PATTERNS => Ok(items),
        _ => Err(format!("\"{field}\" must be an array of at most {MAX_PATTERNS} items")),
    }
}

/// Whether a pattern matches each captured table. Compiled, a short pattern can take megabytes, so none is kept.
type Matches = Vec<bool>;

fn pattern(text: &Json, tables: &[(String, String)]) -> Result<Matches, String> {
    let text = text.as_str().ok_or("a data collection must be a string")?.trim();
    // Quotes make a name literal.
    let literal = text.contains('"').then(|| regex::escape(&text.replace('"', "")));
    let whole = whole_name(literal.as_deref().unwrap_or(text), Case::Any)?;
    Ok(tables.iter().map(|(name, _)| whole.is_match(name)).collect())
}

fn collections(data: &Json, tables: &[(String, String)]) -> Result<Vec<Matches>, String> {
    list(data, "data-collections")?.iter().map(|text| pattern(text, tables)).collect()
}

/// Each with its place among `tables`.
fn matching<'a>(
    patterns: &[Matches],
    tables: &'a [(String, String)],
) -> impl Iterator<Item = (usize, &'a (String, String))> {
    tables.iter().enumerate().filter(|(at, _)| patterns.iter().any(|matches| matches[*at]))
}

/// MongoDB's users also write the query as a document.
fn filter(condition: &Json) -> Result<Option<String>, String> {
    match condition {
        Json::String(text) => Ok(Some(text.clone()).filter(|text| !text.trim().is_empty())),
        Json::Object(_) => Ok(Some(condition.to_string())),
        _ => Err("a condition's filter must be a string".to_owned()),
    }
}

fn execute(data: &Json, tables: &[(String, String)]) -> Result<Signal, String> {
    let is_known = |kind: &str| kind.eq_ignore_ascii_case("incremental") || kind.eq_ignore_ascii_case("blocking");
    if !data["type"].is_null() && !data["type"].as_str().is_some_and(is_known) {
        return Err("its \"type\" is neither \"incremental\" nor \"blocking\"".to_owned());
    }
    let condition =
        |item: &Json| Ok::<_, String>((pattern(&item["data-collection"], tables)?, filter(&item["filter"])?));
    let conditions = list(data, "additional-conditions")?.iter().map(condition).collect::<Result<Vec<_>, _>>()?;
    // Debezium 2 had one filter for all.
    let for_all = data.get("additional-condition").map(filter).transpose()?.flatten();
    let select = |(at, (table, topic)): (usize, &(String, String))| {
        let own = conditions.iter().find(|(matches, _)| matches[at]);
        let filter = own.map_or(&for_all, |(_, filter)| filter).clone();
        (topic.clone(), Selection { table: table.clone(), filter })
    };
    let selected: Vec<_> = matching(&collections(data, tables)?, tables).map(select).collect();
    if selected.is_empty() {
        return Err("\"data-collections\" matches nothing that is captured; each pattern must match a whole name, \
                    with its schema or database"
            .to_owned());
    }
    Ok(Signal::Start(selected))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_signal_panics() {
        let tables = ["public.a", "public.b"].map(|name| (name.to_owned(), format!("shop.{name}")));
        let conditions = json!([{"data-collection": "public.a", "filter": "id > 7"}]);
        let data =
            json!({"type": "incremental", "data-collections": ["public.[ab]"], "additional-conditions": conditions});
        let samples = [
            json!({"type": "execute-snapshot", "data": data}),
            json!({"type": "stop-snapshot", "data": r#"{"data-collections": ["\"public\".\"b\""]}"#}),
            json!({"type": "log", "data": {"message": "é"}}),
        ];
        lockgate_fuzz::json(&samples, 2000, |record| {
            !matches!(interpret_record(record.to_string().as_bytes(), &tables), Some(Signal::Refused(_)))
        });
    }

    fn execute_snapshot(data: &str) -> Option<Signal> {
        interpret("execute-snapshot", data, &[("public.a".to_owned(), "shop.public.a".to_owned())])
    }

    fn ignored(cause: &str) -> Option<Signal> {
        Some(Signal::Refused(format!("a signal of type \"execute-snapshot\" was ignored: {cause}")))
    }

    #[test]
    fn a_signal_holds_256_kib() {
        let data = r#"{"data-collections": ["public.a"]}"#;
        let padded = |bytes: usize| execute_snapshot(&format!("{data}{}", " ".repeat(bytes - data.len())));
        assert!(matches!(padded(256 << 10), Some(Signal::Start(_))));
        assert_eq!(padded((256 << 10) + 1), ignored("its data has more than 262144 bytes"));
    }

    #[test]
    fn a_signal_holds_a_thousand_patterns() {
        let naming = |count: usize| execute_snapshot(&json!({"data-collections": vec!["public.a"; count]}).to_string());
        assert!(matches!(naming(1000), Some(Signal::Start(_))));
        assert_eq!(naming(1001), ignored("\"data-collections\" must be an array of at most 1000 items"));
    }
}
