//! `PostgresOutboxSource`: a table as an outbox.

mod metadata;
mod sql;
mod store;
mod table;

use lockgate_connector::{Kind, OptionSpec, Options, Plugin, Result, Role, async_trait};
use lockgate_outbox::Database;

use crate::connection::Settings;
use store::{FirstSince, PostgresStore};

const SPECS: &[OptionSpec] = &[
    OptionSpec::new("table", Kind::Text, "The outbox, as table or schema.table, without quotes.").default("outbox"),
    OptionSpec::new(
        "key.field",
        Kind::Text,
        "An event's key: a column, a path such as metadata.tenant, or a field of the body.",
    )
    .default("key"),
];

pub fn plugin() -> Plugin {
    Plugin {
        class: "PostgresOutboxSource",
        role: Role::Source,
        options: lockgate_outbox::specs(&[Settings::SPECS, SPECS].concat()),
        configure: |options| lockgate_outbox::source(options, Outbox::read(options)),
    }
}

struct Outbox {
    settings: Settings,
    table: String,
    key: Vec<String>,
    has_own_key: bool,
    first_since: FirstSince,
}

impl Outbox {
    fn read(options: &Options) -> Self {
        for option in ["table", "key.field"] {
            if options.text(option).split('.').any(|name| name.is_empty() || name.contains('\0')) {
                options.reject(option, "must be a name, or names with dots between them");
            }
        }
        let path = options.text("key.field");
        // The same config then fits MongoDB's document.
        let path = path.strip_prefix("event.").filter(|rest| rest.contains('.')).unwrap_or(path);
        Self {
            settings: Settings::read(options),
            table: options.text("table").to_owned(),
            key: path.split('.').map(str::to_owned).collect(),
            has_own_key: options.is_set("key.field"),
            first_since: FirstSince::default(),
        }
    }
}

#[async_trait]
impl Database for Outbox {
    type Store = PostgresStore;

    fn name(&self) -> String {
        self.table.clone()
    }

    async fn connect(&self) -> Result<PostgresStore> {
        PostgresStore::open(self).await
    }
}
