//! Makes the database's names fit for topics and for Avro. Debezium works on UTF-16 units, and so does this.

use lockgate_connector::{Kind, OptionSpec, Options};

const DELIMITER: &str = "topic.delimiter";
const STRATEGY: &str = "topic.naming.strategy";
const HEARTBEAT_PREFIX: &str = "topic.heartbeat.prefix";
const HEARTBEAT_NAME: &str = "topic.heartbeat.name";
const TRANSACTIONS: &str = "topic.transaction";
/// Kafka's limit, at which Debezium cuts a name short.
const MAX_TOPIC_LENGTH: usize = 249;

fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

pub fn topic(name: &str) -> String {
    replace(name, false, |_, character| is_topic_character(character))
}

/// Writes `_`, or with `unicode` an escape such as `_u00f6`, for all that is not `allowed` at its index.
fn replace(name: &str, unicode: bool, allowed: impl Fn(usize, char) -> bool) -> String {
    let mut replaced = String::with_capacity(name.len());
    for (index, unit) in name.encode_utf16().enumerate() {
        match char::from_u32(unit.into()).filter(|character| allowed(index, *character)) {
            Some(character) if !(unicode && character == '_') => replaced.push(character),
            _ if unicode => replaced += &format!("_u{}{unit:x}", if unit < 0x100 { "00" } else { "" }),
            _ => replaced.push('_'),
        }
    }
    replaced
}

/// `schema.name.adjustment.mode` and `field.name.adjustment.mode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adjustment {
    None,
    Avro,
    AvroUnicode,
}

impl Adjustment {
    pub const MODES: &[&str] = &["none", "avro", "avro_unicode"];

    pub const fn spec(option: &'static str, help: &'static str) -> OptionSpec {
        OptionSpec::new(option, Kind::Choice(Self::MODES), help).default("none")
    }

    pub fn read(options: &Options, option: &str) -> Self {
        match options.text(option) {
            "avro" => Self::Avro,
            "avro_unicode" => Self::AvroUnicode,
            _ => Self::None,
        }
    }

    pub fn field_name(self, name: &str) -> String {
        self.apply(name, false)
    }

    pub fn schema_name(self, name: &str) -> String {
        self.apply(name, true)
    }

    fn apply(self, name: &str, dots: bool) -> String {
        let allowed = |index, character: char| match character {
            '0'..='9' => index > 0,
            '.' => index > 0 && dots,
            _ => character.is_ascii_alphabetic() || character == '_',
        };
        match self {
            Self::None => name.to_owned(),
            Self::Avro if name.starts_with(|first: char| first.is_ascii_digit()) => {
                replace(&format!("_{name}"), false, allowed)
            }
            _ => replace(name, self == Self::AvroUnicode, allowed),
        }
    }
}

pub struct Topics {
    pub prefix: String,
    delimiter: String,
    with_namespace: bool,
    unicode: bool,
    pub heartbeats: String,
    pub transactions: String,
}

impl Topics {
    /// The first of `strategies` is the connector's default, which puts the schema or database in each name.
    pub(crate) fn specs(strategies: &'static [&'static str]) -> [OptionSpec; 5] {
        let text = |name, help| OptionSpec::new(name, Kind::Text, help);
        let strategy = "Whether a topic's name has the schema, and whether it escapes as `_u00f6` what it cannot hold.";
        [
            text(DELIMITER, "Joins the parts of a topic's name.").default("."),
            OptionSpec::new(STRATEGY, Kind::Choice(strategies), strategy).default(strategies[0]),
            text(HEARTBEAT_PREFIX, "Comes before topic.prefix in the name of the topic of heartbeats.")
                .default("__debezium-heartbeat"),
            text(HEARTBEAT_NAME, "The whole name of the topic of heartbeats."),
            text(TRANSACTIONS, "Comes after topic.prefix in the name of the topic of transactions.")
                .default("transaction"),
        ]
    }

    pub(crate) fn read(options: &Options) -> Self {
        let part = |option| {
            let part = options.text(option);
            if !part.chars().all(is_topic_character) {
                options.reject(option, "may hold only letters, digits, '.', '_' and '-'");
            }
            part
        };
        let (prefix, delimiter, strategy) = (part("topic.prefix"), part(DELIMITER), options.text(STRATEGY));
        let heartbeats = [part(HEARTBEAT_PREFIX), prefix].join(delimiter);
        Self {
            prefix: prefix.to_owned(),
            delimiter: delimiter.to_owned(),
            with_namespace: options.spec_of(STRATEGY).and_then(|spec| spec.default)
                == Some(strategy.replace("Unicode", "").as_str()),
            unicode: strategy.contains("Unicode"),
            heartbeats: if options.is_set(HEARTBEAT_NAME) { part(HEARTBEAT_NAME).to_owned() } else { heartbeats },
            transactions: [prefix, part(TRANSACTIONS)].join(delimiter),
        }
    }

    pub fn of(&self, namespace: &str, name: &str) -> String {
        let whole = match self.with_namespace {
            true => [&self.prefix, namespace, name].join(&self.delimiter),
            false => [&self.prefix, name].join(&self.delimiter),
        };
        let mut topic = replace(&whole, self.unicode, |_, character| is_topic_character(character));
        topic.truncate(MAX_TOPIC_LENGTH);
        topic
    }
}
