//! How a sink that takes bytes gets them.

use std::sync::Arc;

use lockgate_connector::{Config, Kind, OptionSpec, Options};
use lockgate_registry::{Converter, Registry, Side};

pub(super) const FORMAT: OptionSpec = OptionSpec::new(
    "payload.format",
    Kind::Choice(&["json", "connect-json", "avro"]),
    "For a sink that passes messages on: the form of keys and values that are neither bytes nor text. Unset, it is \
     `json`, and a topic's bytes are read only if `contracts` or a converter is named.",
);

#[derive(Clone)]
pub enum PayloadFormat {
    PlainJson,
    /// For keys, and for values.
    Converted(Box<[Converter; 2]>),
}

impl PayloadFormat {
    /// `None` for a sink that takes structured records.
    pub(super) fn read(options: &Options, takes_bytes: bool, registry: &Arc<Registry>) -> Option<Self> {
        if !takes_bytes && options.is_set(FORMAT.name) {
            options.reject(FORMAT.name, "is only for a sink that passes messages on, as to a broker; remove it");
        }
        let converted = |class| Self::Converted([Side::Key, Side::Value].map(|it| bare(class, it, registry)).into());
        takes_bytes.then(|| match options.text(FORMAT.name) {
            "connect-json" => converted("JsonConverter"),
            "avro" => converted("AvroConverter"),
            _ => Self::PlainJson,
        })
    }
}

/// A converter with its default settings.
pub(super) fn bare(class: &str, side: Side, registry: &Arc<Registry>) -> Converter {
    let config = Config::from([(format!("{side}.converter"), class.to_owned())]);
    Converter::configure(&Options::new(&lockgate_registry::converter_options(), &config), side, &config, registry)
}
