//! Statements that change any table, made from its catalog entry.
//!
//! Each returns a row for every change that it made: the `op` and the key that a consumer must see.

use lockgate_tests::{Database, quote_identifier};

/// Keys alternate in sign, so that they land on both sides of a half-read table's cursor.
const FRESH_KEY: &str = "
    create sequence fresh_keys start 10000000;
    create function fresh_key() returns int language sql
        as $$ select (case n % 2 when 0 then n else -n end)::int from nextval('fresh_keys') n $$";

const ROWS_A_STATEMENT: u64 = 3;

struct Column {
    name: String,
    base_type: String,
    in_key: bool,
    in_unique_index: bool,
}

impl Column {
    fn is_integer(&self) -> bool {
        matches!(self.base_type.as_str(), "integer" | "bigint")
    }

    /// A value for it in a row that is modelled on the row `donor`.
    fn new_value(&self) -> String {
        let donated = format!("donor.{}", quote_identifier(&self.name));
        match (self.in_unique_index, self.base_type.as_str()) {
            (true, _) if self.is_integer() => "fresh_key()".to_owned(),
            (false, "text") => format!("fresh_key() || ' ' || right({donated}, 30)"),
            (false, "timestamp with time zone") => "clock_timestamp()".to_owned(),
            _ => donated,
        }
    }
}

pub struct Table {
    pub name: String,
    /// As written in SQL.
    pub quoted: String,
    /// Before any write.
    pub rows: u64,
    columns: Vec<Column>,
}

impl Table {
    /// The tables of the schema `public`, a partitioned one as a whole.
    pub async fn prepare_all(database: &Database) -> Vec<Table> {
        database.execute(FRESH_KEY).await;
        let names = "select relname from pg_class where relnamespace = 'public'::regnamespace
                     and relkind in ('r', 'p') and not relispartition order by 1";
        let mut tables = Vec::new();
        for name in database.lines(names).await {
            tables.push(Table::describe(database, name).await);
        }
        tables
    }

    async fn describe(database: &Database, name: String) -> Table {
        let query = "
            select attname::text, coalesce(nullif(typbasetype, 0), atttypid)::regtype::text,
                bool_or(indisprimary) is true, bool_or(indisunique) is true
            from pg_attribute join pg_type on pg_type.oid = atttypid
                left join pg_index on indrelid = attrelid and attnum = any(indkey)
            where attrelid = $1::text::regclass and attnum > 0 and attgenerated = ''
            group by attnum, 1, 2 order by attnum";
        let quoted = quote_identifier(&name);
        let columns = database.connect().await.query(query, &[&quoted]).await.unwrap();
        let columns = columns.iter().map(|row| Column {
            name: row.get(0),
            base_type: row.get(1),
            in_key: row.get(2),
            in_unique_index: row.get(3),
        });
        let table = Table { rows: database.count(&quoted).await, columns: columns.collect(), name, quoted };
        assert!(table.integer_key().next().is_some(), "{} needs an integer in its primary key", table.name);
        table
    }

    /// The key columns by which changes are told apart: those that read alike in SQL and on a topic.
    pub fn integer_key(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.in_key && column.is_integer()).map(|column| column.name.as_str())
    }

    fn key(&self) -> Vec<&Column> {
        self.columns.iter().filter(|column| column.in_key).collect()
    }

    fn key_text(&self, row: &str) -> String {
        format!("concat_ws(',', {})", list(self.integer_key(), |name| format!("{row}.{}", quote_identifier(name))))
    }

    /// An insert, a change of key, a delete and, unless the table is all key, two updates.
    pub fn small_changes(&self) -> Vec<String> {
        let mut statements = vec![self.insert(ROWS_A_STATEMENT), self.change_key(), self.delete()];
        let plain: Vec<_> = self.columns.iter().filter(|column| !column.in_unique_index).collect();
        if !plain.is_empty() {
            // The first leaves large values alone, so that Postgres does not send them.
            statements.extend([&plain[..1], &plain].map(|columns| self.update(columns, "('u', new_key)")));
        }
        statements
    }

    pub fn insert(&self, rows: u64) -> String {
        format!(
            "insert into {table} as changed ({}) select {} from {table} donor order by random() limit {rows}
             returning 'c', {}",
            list(&self.columns, |column| quote_identifier(&column.name)),
            list(&self.columns, Column::new_value),
            self.key_text("changed"),
            table = self.quoted,
        )
    }

    /// The rest of the key is another row's, which moves rows between partitions.
    fn change_key(&self) -> String {
        self.update(&self.key(), "('d', old_key), ('c', new_key)")
    }

    fn update(&self, columns: &[&Column], changes: &str) -> String {
        format!(
            "with {}, donor as (select * from {table} order by random() limit 1),
             done (old_key, new_key) as (
                 update {table} changed set {} from chosen, donor where {} returning {}, {})
             select op, key from done, lateral (values {changes}) change (op, key)",
            self.chosen(),
            list(columns, |column| format!("{} = {}", quote_identifier(&column.name), column.new_value())),
            self.is_chosen(),
            self.key_text("chosen"),
            self.key_text("changed"),
            table = self.quoted,
        )
    }

    fn delete(&self) -> String {
        format!(
            "with {} delete from {table} changed using chosen
             where {} and (select count(*) from {table}) > 4 * {ROWS_A_STATEMENT} returning 'd', {}",
            self.chosen(),
            self.is_chosen(),
            self.key_text("changed"),
            table = self.quoted,
        )
    }

    /// Writers that skip each other's rows cannot deadlock.
    fn chosen(&self) -> String {
        format!(
            "chosen as (select * from {} order by random() limit {ROWS_A_STATEMENT} for update skip locked)",
            self.quoted
        )
    }

    fn is_chosen(&self) -> String {
        let key_of = |row| list(self.key(), |column| format!("{row}.{}", quote_identifier(&column.name)));
        format!("({}) = ({})", key_of("changed"), key_of("chosen"))
    }
}

fn list<T>(items: impl IntoIterator<Item = T>, write: impl Fn(T) -> String) -> String {
    items.into_iter().map(write).collect::<Vec<_>>().join(", ")
}
