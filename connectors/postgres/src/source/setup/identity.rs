//! `replica.identity.autoset.values`.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::patterns::Patterns;

use crate::connection::quote_identifier;
use crate::source::table_info::{Identity, TableInfo};

const OPTION: &str = "replica.identity.autoset.values";

struct Rule {
    tables: Patterns,
    identity: Identity,
    /// As SQL.
    clause: String,
    index: String,
}

pub(in crate::source) struct Identities(Vec<Rule>);

impl Identities {
    pub const SPEC: OptionSpec = OptionSpec::new(
        OPTION,
        Kind::List,
        "The replica identities to give tables, each as <pattern for schema.table>:DEFAULT, FULL, NOTHING or INDEX <name>.",
    );

    pub fn read(options: &Options) -> Self {
        let rule = |entry: &str| {
            let (tables, wanted) = entry.rsplit_once(':')?;
            let (kind, index) = wanted.trim().split_once(' ').unwrap_or((wanted.trim(), ""));
            let (kind, index) = (kind.to_ascii_uppercase(), index.trim().replace('"', ""));
            let identity = match (kind.as_str(), index.is_empty()) {
                ("DEFAULT", true) => Identity::PrimaryKey,
                ("FULL", true) => Identity::Full,
                ("NOTHING", true) => Identity::Nothing,
                ("INDEX", false) => Identity::Index,
                _ => return None,
            };
            let clause = if index.is_empty() { kind } else { format!("USING INDEX {}", quote_identifier(&index)) };
            let tables = Patterns::compile(options, OPTION, vec![tables.trim().to_owned()]);
            Some(Rule { tables, identity, clause, index })
        };
        let checked = |entry: &str| {
            let rule = rule(entry);
            if rule.is_none() {
                options
                    .reject(OPTION, format!("\"{entry}\" is not schema.table:DEFAULT, FULL, NOTHING or INDEX <name>"));
            }
            rule
        };
        Self(options.list(OPTION).into_iter().filter_map(checked).collect())
    }

    /// The statements that give `table` its identity, which it is then described as having; or why they cannot.
    pub(super) fn plan(&self, table: &mut TableInfo) -> Result<Vec<String>, String> {
        let name = format!("{}.{}", table.namespace, table.name);
        let mut rules = self.0.iter().filter(|rule| rule.tables.matches(&name));
        let Some(Rule { identity, clause, index, .. }) = rules.next() else { return Ok(Vec::new()) };
        if rules.any(|other| other.clause != *clause) {
            return Err(format!("{OPTION} gives {table} two identities; narrow its patterns"));
        }
        if *identity == Identity::Index && table.indexes.iter().all(|own| own.name != *index) {
            return Err(format!("{OPTION} names {index}, which is no unique index over non-null columns of {table}"));
        }
        let is_set = table.identity == *identity
            && (*identity != Identity::Index || table.identity_index().is_some_and(|own| own.name == *index));
        // Partitions do not inherit the setting, and their indexes have other names.
        let leaves = table.leaves.iter().filter(|leaf| leaf.identity != *identity && *identity != Identity::Index);
        let names = (!is_set).then(|| table.sql_name()).into_iter().chain(leaves.map(|leaf| leaf.name.clone()));
        let statements: Vec<_> = names.map(|name| format!("ALTER TABLE {name} REPLICA IDENTITY {clause}")).collect();
        if !statements.is_empty() && !table.owned {
            return Err(format!("{OPTION} cannot be followed; as the table's owner, run {}", statements.join("; ")));
        }
        if !is_set {
            table.identity = *identity;
            for own in &mut table.indexes {
                own.identity = if *identity == Identity::PrimaryKey { own.primary } else { own.name == *index };
            }
        }
        if *identity != Identity::Index {
            table.leaves.iter_mut().for_each(|leaf| leaf.identity = *identity);
        }
        Ok(statements)
    }
}
