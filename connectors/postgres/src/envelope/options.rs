//! The options that shape the envelope.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::names::Adjustment;
use lockgate_debezium::options::EnvelopeOptions;
use lockgate_debezium::patterns::Patterns;
use lockgate_debezium::placeholder::{DEFAULT_PLACEHOLDER, PLACEHOLDER, read_placeholder};
use lockgate_schemas::Bytes;

const DECIMALS: &str = "decimal.handling.mode";
const TIMES: &str = "time.precision.mode";
const BINARIES: &str = "binary.handling.mode";
const INTERVALS: &str = "interval.handling.mode";
const HSTORES: &str = "hstore.handling.mode";
const FIELD_NAMES: &str = "field.name.adjustment.mode";
const UNKNOWN_TYPES: &str = "include.unknown.datatypes";
const MONEY_DIGITS: &str = "money.fraction.digits";
const LAPSES: &str = "event.converting.failure.handling.mode";
const TYPED_COLUMNS: &str = "column.propagate.source.type";
const TYPED_TYPES: &str = "datatype.propagate.source.type";
const IDLE_UPDATES: &str = "skip.messages.without.change";

/// What becomes of a value that its form cannot hold. All but the first send null.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lapse {
    Fail,
    Warn,
    Skip,
}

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

pub(crate) struct ViewOptions {
    pub(super) decimals: DecimalMode,
    pub(super) times: TimeMode,
    pub(super) binaries: BinaryMode,
    pub(super) intervals_as_text: bool,
    pub(super) hstores_as_maps: bool,
    pub(super) placeholder: Bytes,
    pub(super) envelope: EnvelopeOptions,
    pub(super) field_names: Adjustment,
    /// Whether they travel as bytes or not at all; `None` is as text.
    pub(super) unknown_types: Option<bool>,
    pub(super) money_digits: Option<i32>,
    pub(super) lapse: Lapse,
    pub(super) typed_columns: Patterns,
    pub(super) typed_types: Patterns,
    pub(super) skips_idle_updates: bool,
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
            Adjustment::spec(FIELD_NAMES, "Whether `_`, or an escape such as `_u00f6`, replaces what Avro forbids in field names."),
            OptionSpec::new(
                UNKNOWN_TYPES,
                Kind::Bool,
                "Whether a type that Debezium has no form for travels as bytes, or is left out. Unset, it travels as text.",
            ),
            OptionSpec::new(MONEY_DIGITS, Kind::Int { min: 0, max: 18 }, "The scale of money. Unset, it is the database's own."),
            choice(
                LAPSES,
                &["fail", "warn", "skip"],
                "A value that its form cannot hold is an error, or becomes null in a nullable column: with a warning, or without.",
            ),
            OptionSpec::new(
                TYPED_COLUMNS,
                Kind::List,
                "Patterns for the schema.table.column names whose schemas tell their type in the database.",
            ),
            OptionSpec::new(TYPED_TYPES, Kind::List, "The same, by schema.table.type."),
            OptionSpec::new(
                IDLE_UPDATES,
                Kind::Bool,
                "Whether raw topics lack the updates that change no captured column. It takes REPLICA IDENTITY FULL to tell.",
            )
            .default("false"),
            OptionSpec::refused("include.schema.comments").default("false"),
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
            field_names: Adjustment::read(options, FIELD_NAMES),
            unknown_types: options.get(UNKNOWN_TYPES).map(|_| options.flag(UNKNOWN_TYPES)),
            money_digits: options.get(MONEY_DIGITS).map(|_| options.int(MONEY_DIGITS) as i32),
            lapse: match options.text(LAPSES) {
                "warn" => Lapse::Warn,
                "skip" => Lapse::Skip,
                _ => Lapse::Fail,
            },
            typed_columns: Patterns::read(options, TYPED_COLUMNS),
            typed_types: Patterns::read(options, TYPED_TYPES),
            skips_idle_updates: options.flag(IDLE_UPDATES),
        }
    }
}
