//! The worker's own log: its levels, under Kafka Connect's logger names, and its way to standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tracing::Metadata;
use tracing_subscriber::filter::{FilterFn, LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::config::scrub;

const ROOT: &str = "root";
const MAX_LOGGERS: usize = 1000;
const MAX_NAME_BYTES: usize = 256;
/// Below this, libraries log statements, their parameters and a server's notices.
const LIBRARY_LEVEL: LevelFilter = LevelFilter::WARN;
/// It logs an error for each queue that is looked for in vain, and a warning for each returned message.
const AMQP_CLIENT: &str = "lapin";

/// Each logger, and how the paths of the modules that it stands for begin.
const MODULES: [(&str, &str); 9] = [
    (ROOT, "lockgate"),
    ("org.apache.kafka.connect", "lockgate::"),
    ("org.apache.kafka.clients", "lockgate_log"),
    ("org.apache.kafka.clients", "lockgate_kafka"),
    ("io.confluent.kafka.schemaregistry", "lockgate_registry"),
    ("io.debezium.connector.postgresql", "lockgate_postgres"),
    ("io.debezium.connector.jdbc", "lockgate_postgres::sink"),
    ("io.debezium.connector.mongodb", "lockgate_mongodb"),
    ("com.mongodb.kafka.connect.sink", "lockgate_mongodb::sink"),
];

type Filter = FilterFn<Box<dyn Fn(&Metadata<'_>) -> bool + Send + Sync>>;
type Loggers = BTreeMap<String, Logger>;

/// The crates of outside plugins, each its own logger.
static OUTSIDE: Mutex<Vec<&str>> = Mutex::new(Vec::new());
static FILTER: OnceLock<reload::Handle<Filter, Registry>> = OnceLock::new();
static LOGGERS: LazyLock<Mutex<Loggers>> = LazyLock::new(|| {
    Mutex::new(MODULES.map(|(name, _)| (name.to_owned(), Logger { level: Level::Info, last_modified: None })).into())
});

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Log4j's levels.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Off,
    Fatal,
    Error,
    Warn,
    Info,
    Debug,
    Trace,
    All,
}

impl Level {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_value(text.trim().to_ascii_uppercase().into()).ok()
    }

    fn filter(self) -> LevelFilter {
        match self {
            Self::Off | Self::Fatal => LevelFilter::OFF,
            Self::Error => LevelFilter::ERROR,
            Self::Warn => LevelFilter::WARN,
            Self::Info => LevelFilter::INFO,
            Self::Debug => LevelFilter::DEBUG,
            Self::Trace | Self::All => LevelFilter::TRACE,
        }
    }
}

#[derive(Clone, Copy, Serialize, utoipa::ToSchema)]
pub struct Logger {
    level: Level,
    /// In milliseconds since 1970, if the API has changed it.
    last_modified: Option<u64>,
}

/// Makes each of these crates a logger of that name, at `INFO`. Call it before [`crate::main`]. Of any other crate,
/// only warnings and errors are logged.
pub fn add_loggers(crates: &[&'static str]) {
    lock().extend(crates.iter().map(|name| (name.to_string(), Logger { level: Level::Info, last_modified: None })));
    OUTSIDE.lock().unwrap_or_else(PoisonError::into_inner).extend(crates);
}

/// `LOCKGATE_LOG` is a level, or a list such as `warn,io.debezium=debug`.
pub fn start(format: Format) -> anyhow::Result<()> {
    for item in std::env::var("LOCKGATE_LOG").unwrap_or_default().split(',').filter(|item| !item.trim().is_empty()) {
        let (name, level) = item.split_once('=').unwrap_or((ROOT, item));
        let level = Level::parse(level).context("LOCKGATE_LOG must be like `debug` or `warn,io.debezium=debug`")?;
        change(name.trim(), Logger { level, last_modified: None }).map_err(anyhow::Error::msg)?;
    }
    let (filter, handle) = reload::Layer::new(filter(&lock()));
    FILTER.get_or_init(|| handle);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || ScrubbedStderr(format));
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(lines).init();
    std::panic::set_hook(Box::new(move |panic| {
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let trace = trace.map(|trace| trace.to_string()).unwrap_or_default();
        let message = format!("{panic}\n{trace}");
        let event = match format {
            Format::Text => message,
            Format::Json => json!({"level": "ERROR", "message": message}).to_string(),
        };
        _ = ScrubbedStderr(format).write_all(event.as_bytes());
    }));
    Ok(())
}

pub fn loggers() -> Loggers {
    lock().clone()
}

pub fn logger(name: &str) -> Option<Logger> {
    lock().get(canonical(name)).copied()
}

/// Sets `name` and every logger whose name starts with it, and returns their names. As in Connect, a name that
/// nothing logs under is kept too.
pub fn set_level(name: &str, level: Level) -> Result<Vec<String>, String> {
    change(name, Logger { level, last_modified: Some(lockgate_log::now_ms().cast_unsigned()) })
}

fn change(name: &str, new: Logger) -> Result<Vec<String>, String> {
    let (name, mut loggers) = (canonical(name), lock());
    if name.len() > MAX_NAME_BYTES || (loggers.len() >= MAX_LOGGERS && !loggers.contains_key(name)) {
        return Err(format!("A worker keeps up to {MAX_LOGGERS} loggers, with names of up to {MAX_NAME_BYTES} bytes"));
    }
    loggers.entry(name.to_owned()).or_insert(new);
    let mut names = Vec::new();
    for (known, logger) in loggers.iter_mut().filter(|(known, _)| name == ROOT || known.starts_with(name)) {
        if logger.level != new.level {
            *logger = new;
        }
        names.push(known.clone());
    }
    if let Some(handle) = FILTER.get() {
        handle.reload(filter(&loggers)).map_err(|error| error.to_string())?;
    }
    Ok(names)
}

fn lock() -> MutexGuard<'static, Loggers> {
    LOGGERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn canonical(name: &str) -> &str {
    if name.eq_ignore_ascii_case(ROOT) { ROOT } else { name }
}

fn filter(loggers: &Loggers) -> Filter {
    let outside = OUTSIDE.lock().unwrap_or_else(PoisonError::into_inner);
    let modules = MODULES.into_iter().chain(outside.iter().map(|name| (*name, *name)));
    let mut levels: Vec<_> = modules.map(|(name, module)| (module, loggers[name].level.filter())).collect();
    levels.push((AMQP_CLIENT, LevelFilter::OFF));
    let finest = levels.iter().map(|(_, level)| *level).fold(LevelFilter::INFO, Ord::max);
    let targets = Targets::new().with_targets(levels).with_default(loggers[ROOT].level.filter().min(LIBRARY_LEVEL));
    let is_enabled = move |it: &Metadata<'_>| {
        // A task's span names its connector in the lines of every level.
        let is_own_span = it.is_span() && it.target().starts_with("lockgate") && *it.level() <= LevelFilter::INFO;
        is_own_span || targets.would_enable(it.target(), it.level())
    };
    Filter::new(Box::new(is_enabled)).with_max_level_hint(finest)
}

/// It is given each event in one piece, so no secret is cut in two.
struct ScrubbedStderr(Format);

impl Write for ScrubbedStderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = match self.0 {
            Format::Text => scrub(&String::from_utf8_lossy(event)),
            Format::Json => format!("{}\n", scrub_values(serde_json::from_slice(event)?)),
        };
        io::stderr().write_all(text.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// One value at a time, so that escapes hide no secret and a mask breaks no syntax.
fn scrub_values(json: Json) -> Json {
    match json {
        Json::String(text) => scrub(&text).into(),
        Json::Object(fields) => fields.into_iter().map(|(name, value)| (name, scrub_values(value))).collect(),
        other => other,
    }
}
