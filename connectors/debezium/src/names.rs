//! Makes the database's names fit for topics and for Avro.

use lockgate_connector::Options;
use lockgate_schemas::avro;

pub(crate) fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

pub fn topic(name: &str) -> String {
    name.replace(|character| !is_topic_character(character), "_")
}

/// Debezium writes `_` for each UTF-16 unit outside ASCII, where our own rule for Avro would spell it out.
pub fn ascii(name: &str) -> String {
    name.encode_utf16().map(|unit| if unit < 128 { char::from(unit as u8) } else { '_' }).collect()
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

    pub fn read(options: &Options, option: &str) -> Self {
        match options.text(option) {
            "avro" => Self::Avro,
            "avro_unicode" => Self::AvroUnicode,
            _ => Self::None,
        }
    }

    pub fn field_name(self, name: &str) -> String {
        let spell = |(place, unit): (usize, u16)| match u8::try_from(unit).map(char::from) {
            Ok(plain) if plain.is_ascii_alphabetic() || (place > 0 && plain.is_ascii_digit()) => plain.to_string(),
            _ => format!("_u{unit:04x}"),
        };
        match self {
            Self::None => name.to_owned(),
            Self::Avro => avro::adjust_name(&ascii(name)),
            Self::AvroUnicode => name.encode_utf16().enumerate().map(spell).collect(),
        }
    }

    /// Keeps the dots.
    pub fn schema_name(self, name: &str) -> String {
        name.split('.').map(|part| self.field_name(part)).collect::<Vec<_>>().join(".")
    }
}
