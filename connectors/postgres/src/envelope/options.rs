//! The options that shape the envelope.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::options::EnvelopeOptions;
use lockgate_debezium::placeholder::{DEFAULT_PLACEHOLDER, PLACEHOLDER, read_placeholder};
use lockgate_schemas::Bytes;

const DECIMALS: &str = "decimal.handling.mode";
const TIMES: &str = "time.precision.mode";
const BINARIES: &str = "binary.handling.mode";
const INTERVALS: &str = "interval.handling.mode";
const HSTORES: &str = "hstore.handling.mode";
const FIELD_NAMES: &str = "field.name.adjustment.mode";
pub(super) const UNKNOWN_TYPES: &str = "include.unknown.datatypes";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DecimalMode {
    Precise,
    Double,
    String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeMode {
    Adaptive,
    AdaptiveTimeMicroseconds,
    Connect,
    Microseconds,
    Nanoseconds,
    IsoString,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BinaryMode {
    Bytes,
    Base64,
    Base64UrlSafe,
    Hex,
}

#[derive(Debug, Clone)]
pub(crate) struct ViewOptions {
    pub(super) decimals: DecimalMode,
    pub(super) times: TimeMode,
    pub(super) binaries: BinaryMode,
    pub(super) intervals_as_text: bool,
    pub(super) hstores_as_maps: bool,
    pub(super) placeholder: Bytes,
    pub(super) envelope: EnvelopeOptions,
    pub(super) adjusts_field_names: bool,
    pub(super) refuses_unknown_types: bool,
}

impl ViewOptions {
    pub fn specs() -> Vec<OptionSpec> {
        let choice = |name, choices: &'static [&'static str], help| {
            OptionSpec::new(name, Kind::Choice(choices), help).default(choices[0])
        };
        let own = [
            choice(DECIMALS, &["precise", "double", "string"], "The form of numeric and money values."),
            choice(
                TIMES,
                &["adaptive", "adaptive_time_microseconds", "connect", "microseconds", "nanoseconds", "isostring"],
                "The form of date, time and timestamp values. \"connect\" keeps only milliseconds.",
            ),
            choice(BINARIES, &["bytes", "base64", "base64-url-safe", "hex"], "The form of bytea values."),
            choice(INTERVALS, &["numeric", "string"], "Intervals as approximate microseconds, or as exact ISO text."),
            choice(HSTORES, &["json", "map"], "The form of hstore values."),
            OptionSpec::new(
                PLACEHOLDER,
                Kind::Text,
                "Stands for a large unchanged value whose row was gone when it was read again. \
                 After \"hex:\" come bytes in hexadecimal.",
            )
            .default(DEFAULT_PLACEHOLDER)
            .aliases(&["toasted.value.placeholder"]),
            choice(FIELD_NAMES, &["none", "avro"], "Whether `_` replaces what Avro forbids in field names."),
            OptionSpec::new(
                UNKNOWN_TYPES,
                Kind::Bool,
                "Leave it unset: a type without a form of its own travels as text. Set either way, it refuses a table \
                 with such a column, which Debezium would leave out or send as bytes.",
            ),
            OptionSpec::refused("money.fraction.digits").default("2"),
            OptionSpec::refused("include.schema.comments").default("false"),
            OptionSpec::refused("column.propagate.source.type"),
            OptionSpec::refused("datatype.propagate.source.type"),
            OptionSpec::refused("sourceinfo.struct.maker")
                .default("io.debezium.connector.postgresql.PostgresSourceInfoStructMaker"),
        ];
        [&own[..], &EnvelopeOptions::SPECS].concat()
    }

    pub fn read(options: &Options) -> Self {
        let placeholder = read_placeholder(options);
        Self {
            decimals: match options.text(DECIMALS) {
                "double" => DecimalMode::Double,
                "string" => DecimalMode::String,
                _ => DecimalMode::Precise,
            },
            times: match options.text(TIMES) {
                "adaptive_time_microseconds" => TimeMode::AdaptiveTimeMicroseconds,
                "connect" => TimeMode::Connect,
                "microseconds" => TimeMode::Microseconds,
                "nanoseconds" => TimeMode::Nanoseconds,
                "isostring" => TimeMode::IsoString,
                _ => TimeMode::Adaptive,
            },
            binaries: match options.text(BINARIES) {
                "base64" => BinaryMode::Base64,
                "base64-url-safe" => BinaryMode::Base64UrlSafe,
                "hex" => BinaryMode::Hex,
                _ => BinaryMode::Bytes,
            },
            intervals_as_text: options.text(INTERVALS) == "string",
            hstores_as_maps: options.text(HSTORES) == "map",
            placeholder,
            envelope: EnvelopeOptions::read(options),
            adjusts_field_names: options.text(FIELD_NAMES) == "avro",
            refuses_unknown_types: options.is_set(UNKNOWN_TYPES),
        }
    }
}
