//! The options that say when a snapshot is taken, and of what.

use lockgate_connector::{Kind, OptionSpec, Options};

const MODE: &str = "snapshot.mode";
const DATA: &str = "snapshot.mode.configuration.based.snapshot.data";
const STREAM: &str = "snapshot.mode.configuration.based.start.stream";
pub const INCLUDED: &str = "snapshot.include.collection.list";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnapshotMode {
    Initial,
    NoData,
    WhenNeeded,
    InitialOnly,
    Always,
}

pub(crate) const SPECS: [OptionSpec; 7] = [
    OptionSpec::new(
        MODE,
        Kind::Choice(&["initial", "no_data", "never", "when_needed", "initial_only", "always", "configuration_based"]),
        "When what exists is read: on the first start, not at all (no_data, never), also when the position is lost, on \
         the first start with no stream after it, on every start, or as snapshot.mode.configuration.based.* say.",
    )
    .default("initial"),
    OptionSpec::new(DATA, Kind::Bool, "Under configuration_based, whether each start takes a snapshot.")
        .default("false"),
    OptionSpec::new(STREAM, Kind::Bool, "Under configuration_based, whether changes are streamed.").default("false"),
    OptionSpec::refused("snapshot.mode.configuration.based.snapshot.on.data.error")
        .default("false")
        .instead("set snapshot.mode=when_needed"),
    OptionSpec::tuning("snapshot.mode.configuration.based.snapshot.on.schema.error"),
    OptionSpec::tuning("snapshot.mode.configuration.based.snapshot.schema"),
    OptionSpec::new(INCLUDED, Kind::List, "Patterns for the tables or collections that a snapshot reads."),
];

impl SnapshotMode {
    pub fn read(options: &Options) -> Self {
        match (options.text(MODE), options.flag(DATA), options.flag(STREAM)) {
            ("no_data" | "never", ..) | ("configuration_based", false, true) => Self::NoData,
            ("initial_only", ..) | ("configuration_based", true, false) => Self::InitialOnly,
            ("always", ..) | ("configuration_based", true, true) => Self::Always,
            ("when_needed", ..) => Self::WhenNeeded,
            ("configuration_based", ..) => {
                options.reject(MODE, format!("would neither read nor stream; set {DATA} or {STREAM} to true"));
                Self::Initial
            }
            _ => Self::Initial,
        }
    }
}

/// Each name that the `list` option has, with the option that holds its query. `form` is as in "schema.table".
pub fn overrides<'a>(options: &Options<'a>, list: &str, form: &str) -> Vec<(&'a str, String)> {
    let listed = options.list(list);
    let option_of = |name: &str| format!("{list}.{name}");
    for name in options.with_prefix(&option_of("")).keys().filter(|given| !listed.contains(&given.as_str())) {
        options.reject(&option_of(name), format!("has no effect until {name} is listed in {list}"));
    }
    let with_option = |name: &'a str| {
        let option = option_of(name);
        if name.split_once('.').is_none_or(|(namespace, own)| namespace.is_empty() || own.is_empty()) {
            options.reject(list, format!("\"{name}\" is not {form}"));
        } else if !options.is_set(&option) {
            options.reject(list, format!("lists {name}, whose query is missing; set {option}"));
        }
        (name, option)
    };
    listed.iter().copied().map(with_option).collect()
}
