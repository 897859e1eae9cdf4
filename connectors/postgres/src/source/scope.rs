//! Which tables and columns are captured, and which of those an output uses.

use std::sync::Arc;

use lockgate_connector::Needs;
use lockgate_debezium::masks::Mask;

use super::config::Config;
use crate::connection::Settings;

/// The Postgres sink's own table. Capturing it would make every write cause another.
const SINK_OFFSETS_TABLE: &str = "lockgate_offsets";

pub(super) struct Scope {
    pub config: Arc<Config>,
    pub needs: Needs,
    /// To the host that was found to be the primary, under the task's own name.
    pub connection: Settings,
}

impl Scope {
    pub fn topic(&self, namespace: &str, table: &str) -> String {
        self.config.common.topics.of(namespace, table)
    }

    pub fn captures(&self, namespace: &str, table: &str) -> bool {
        let is_listed =
            self.config.schemas.admits(namespace) && self.config.tables.admits(&format!("{namespace}.{table}"));
        table != SINK_OFFSETS_TABLE && (is_listed || self.holds_signals(namespace, table))
    }

    pub fn holds_signals(&self, namespace: &str, table: &str) -> bool {
        self.config.signals.as_ref().is_some_and(|signals| signals.is(namespace, table))
    }

    pub fn uses(&self, namespace: &str, table: &str) -> bool {
        self.captures(namespace, table) && self.needs.uses_table(&self.topic(namespace, table))
    }

    /// That of a column which goes by any of these `names`.
    pub fn mask(&self, namespace: &str, table: &str, names: &[&str]) -> Option<&Mask> {
        let masks = Some(&self.config.special_columns.masks).filter(|masks| !masks.is_empty())?;
        let names: Vec<_> = names.iter().map(|name| format!("{namespace}.{table}.{name}")).collect();
        masks.of(&names).filter(|_| !self.holds_signals(namespace, table))
    }

    pub fn shows(&self, namespace: &str, table: &str, column: &str) -> bool {
        self.holds_signals(namespace, table) || self.config.columns.admits(&format!("{namespace}.{table}.{column}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::config::tests::read;
    use super::*;

    #[test]
    fn patterns_cover_whole_names_in_any_case() {
        let (config, problems) = read(&[
            ("table.include.list", r"public.orders, public\.log_\d{1,2},public.a\,b,.*offsets"),
            ("table.exclude.list", "public.log_13"),
        ]);
        assert_eq!(problems, []);
        let scope = Scope { connection: config.connection.clone(), config: Arc::new(config), needs: Needs::default() };
        for table in ["Orders", "log_12", "a,b"] {
            assert!(scope.captures("public", table), "{table}");
        }
        for table in ["orders_old", "log_13", "log_123", SINK_OFFSETS_TABLE] {
            assert!(!scope.captures("public", table), "{table}");
        }
        assert_eq!(scope.topic("my schema", "größe"), "shop.my_schema.gr__e");
    }
}
