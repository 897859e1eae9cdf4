//! Makes the database's names fit for topics and for Avro.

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
