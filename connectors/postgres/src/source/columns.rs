//! The options that single columns out: masks, and `message.key.columns`.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::masks::Masks;
use lockgate_debezium::patterns::Patterns;

use super::table_info::{ColumnInfo, TableInfo};

const KEYS: &str = "message.key.columns";
/// As `format_type` names them.
const TEXT_TYPES: [&str; 5] = ["text", "character varying", "bpchar", "\"char\"", "name"];

pub(super) struct Columns {
    pub masks: Masks,
    /// One for each column of a key, in order.
    keys: Vec<Patterns>,
}

impl Columns {
    pub const KEYS_SPEC: OptionSpec = OptionSpec::new(
        KEYS,
        Kind::Text,
        "Keys for raw topics in place of primary keys, as schema.table:column,column;schema.table:column. Each name is \
         a pattern.",
    );

    pub fn read(options: &Options) -> Self {
        let mut keys = Vec::new();
        for entry in options.text(KEYS).split(';').map(str::trim).filter(|entry| !entry.is_empty()) {
            let parts = entry.rsplit_once(':').filter(|(table, columns)| !table.is_empty() && !columns.is_empty());
            let Some((table, columns)) = parts else {
                options.reject(KEYS, format!("\"{entry}\" is not schema.table:column,column"));
                continue;
            };
            let pattern = |column: &str| vec![format!("(?:{})\\.(?:{})", table.trim(), column.trim())];
            keys.extend(columns.split(',').map(|column| Patterns::compile(options, KEYS, pattern(column))));
        }
        Self { masks: Masks::read(options), keys }
    }

    /// The places of the key's columns among these whole `names`; `None` if the primary key serves.
    pub fn message_key(&self, names: &[String]) -> Option<Vec<usize>> {
        let mut key = Vec::new();
        for pattern in &self.keys {
            let found: Vec<_> =
                (0..names.len()).filter(|at| pattern.matches(&names[*at]) && !key.contains(at)).collect();
            key.extend(found);
        }
        (!key.is_empty()).then_some(key)
    }

    /// Why these options cannot be followed for `table`.
    pub fn faults(&self, table: &TableInfo) -> Vec<String> {
        let is_key = |column: &ColumnInfo| {
            table.row_key().into_iter().chain(table.primary_key()).any(|key| key.numbers.contains(&column.number))
        };
        let is_text =
            |column: &ColumnInfo| TEXT_TYPES.contains(&&*column.base_type) || column.base_type.ends_with(".citext");
        let fault = |column: &ColumnInfo| {
            let name = &column.name;
            if !column.shown && self.keys.iter().any(|key| key.matches(&table.name_of(column))) {
                Some(format!("{KEYS} names {name} of {table}, which the column lists leave out; mend one of them"))
            } else if column.hidden && is_key(column) {
                Some(format!(
                    "a mask covers {name}, which is in the key of {table} and so would show in offsets; narrow the \
                     mask, or leave the table out"
                ))
            } else if column.hidden && !is_text(column) {
                Some(format!(
                    "a mask covers {name} of {table}, which is {} and not text; put it in column.exclude.list, or \
                     narrow the mask",
                    column.base_type
                ))
            } else {
                None
            }
        };
        table.columns.iter().filter_map(fault).collect()
    }

    /// Of patterns that match no column, since a slip in one shows a secret or changes a key.
    pub fn warnings(&self, tables: &[TableInfo]) -> Vec<String> {
        if self.masks.is_empty() && self.keys.is_empty() {
            return Vec::new();
        }
        let names: Vec<_> = tables.iter().flat_map(|table| table.columns.iter().map(|it| table.name_of(it))).collect();
        let masks = self.masks.secrets().flat_map(|patterns| patterns.unmatched(&names)).map(|text| ("a mask", text));
        let keys = self.keys.iter().flat_map(|pattern| pattern.unmatched(&names)).map(|text| (KEYS, text));
        let warn = |(what, text)| format!("the pattern {text} of {what} matches no captured schema.table.column");
        masks.chain(keys).map(warn).collect()
    }
}
