//! The tables of which a snapshot reads only some rows, or none.

use lockgate_connector::{Kind, OptionSpec, Options, Result};
use lockgate_debezium::patterns::Patterns;
use lockgate_debezium::snapshots::{self, INCLUDED};

use super::catalog::Catalog;
use super::table_info::TableInfo;
use crate::connection::classify;

const OVERRIDES: &str = "snapshot.select.statement.overrides";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Portion<'a> {
    All,
    Nothing,
    /// The rows of this query.
    Chosen(&'a str),
}

pub(super) struct Portions {
    included: Patterns,
    /// Each `schema.table` with its query.
    overrides: Vec<(String, String)>,
}

impl Portions {
    pub const SPECS: [OptionSpec; 2] = [
        OptionSpec::new(OVERRIDES, Kind::List, "The schema.table names of which a snapshot reads only a part."),
        OptionSpec::new(
            "snapshot.select.statement.overrides.*",
            Kind::Text,
            "The SELECT for one of those tables. It must yield every captured column, by name.",
        ),
    ];

    pub fn read(options: &Options) -> Self {
        let overrides = snapshots::overrides(options, OVERRIDES, "schema.table").into_iter();
        Self {
            included: Patterns::read(options, INCLUDED),
            overrides: overrides.map(|(name, option)| (name.replace('"', ""), options.text(&option).into())).collect(),
        }
    }

    pub fn of(&self, table: &TableInfo) -> Portion<'_> {
        let name = format!("{}.{}", table.namespace, table.name);
        if !self.included.is_empty() && !self.included.matches(&name) {
            return Portion::Nothing;
        }
        let own = self.overrides.iter().find(|(listed, _)| listed.eq_ignore_ascii_case(&name));
        own.map_or(Portion::All, |(_, query)| Portion::Chosen(query))
    }

    pub fn contract_fault(&self, table: &TableInfo) -> Option<String> {
        let option = match self.of(table) {
            Portion::All => return None,
            Portion::Nothing => INCLUDED,
            Portion::Chosen(_) => OVERRIDES,
        };
        Some(format!(
            "a contract needs every row of {table}, and {option} leaves some out; mend that option, or publish the \
             contract from another connector"
        ))
    }

    pub fn warnings(&self, tables: &[TableInfo]) -> Vec<String> {
        let is_used = |query: &str| tables.iter().any(|table| self.of(table) == Portion::Chosen(query));
        let idle = self.overrides.iter().filter(|(_, query)| !is_used(query));
        idle.map(|(name, _)| format!("{OVERRIDES} names {name}, which no snapshot reads")).collect()
    }
}

/// A user's query as an item of `FROM`, named `chosen`.
///
/// The server prepares only single statements. Text that parses without brackets round it cannot close them, and so
/// cannot reach a COPY outside, whose target could be a file.
pub(super) async fn as_table(catalog: &Catalog, query: &str) -> Result<String> {
    let query = query.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
    catalog.session.prepare(query).await.map_err(|error| classify(error).context("it must be one SELECT"))?;
    Ok(format!("({query}\n) chosen"))
}
