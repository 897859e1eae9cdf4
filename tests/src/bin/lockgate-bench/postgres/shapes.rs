//! Tables and loads that differ from the reference workload, each in one way.

use clap::ValueEnum;

const ORDERS: &str = include_str!("orders.sql");
/// The many tables take turns, with a transaction of this many rows each.
pub const ROWS_A_TURN: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    /// The reference workload
    Orders,
    Narrow,
    Wide,
    Large,
    Nested,
    Updates,
    Deletes,
    FullIdentity,
    OneRowTransactions,
    OneTransaction,
    /// A tenth of the many tables, and of their rows
    SomeTables,
    ManyTables,
}

/// Each change of `load` is to another row. All go to `orders`, and in the many tables to those named like it.
pub struct Script {
    pub schema: String,
    /// What is there before the slot is made.
    pub seed: String,
    /// One statement, which may commit.
    pub load: String,
    pub changes: u64,
    pub tables: Vec<String>,
}

impl Script {
    pub fn has_many_tables(&self) -> bool {
        self.tables.len() > 1
    }
}

impl Shape {
    pub fn title(self) -> &'static str {
        match self {
            Self::Orders => "12 columns",
            Self::Narrow => "3 columns",
            Self::Wide => "200 columns",
            Self::Large => "1 MB values",
            Self::Nested => "Arrays and JSON",
            Self::Updates => "Updates",
            Self::Deletes => "Deletes",
            Self::FullIdentity => "Updates, full identity",
            Self::OneRowTransactions => "One-row transactions",
            Self::OneTransaction => "One transaction",
            Self::SomeTables => "200 tables",
            Self::ManyTables => "2,000 tables",
        }
    }

    /// Whether a snapshot of it differs from that of the reference workload.
    pub fn has_own_rows(self) -> bool {
        matches!(self, Self::Narrow | Self::Wide | Self::Large | Self::Nested)
    }

    /// About as much work as `rows` of the reference workload.
    pub fn script(self, rows: u64) -> Script {
        let table_count = if self == Self::SomeTables { 200 } else { 2000 };
        let changes = match self {
            Self::Narrow | Self::Deletes => 2 * rows,
            Self::Wide => rows / 8,
            Self::Large => rows / 1000,
            Self::Nested | Self::OneRowTransactions | Self::FullIdentity => rows / 2,
            Self::SomeTables | Self::ManyTables => table_count * (rows / 4000).next_multiple_of(ROWS_A_TURN),
            Self::Orders | Self::Updates | Self::OneTransaction => rows,
        }
        .next_multiple_of(100);
        let in_steps = |step: u64, statement: &str| {
            format!(
                "do $$ declare high bigint; begin for low in 1..{changes} by {step} loop
                    high := low + {step} - 1; {statement}; commit; end loop; end $$"
            )
        };
        let inserts = |step, values: &str| {
            in_steps(step, &format!("insert into orders select n, {values} from generate_series(low, high) n"))
        };
        let table = |columns: &str| format!("create table orders (id bigint primary key, {columns})");
        let (mut seed, mut tables) = (String::new(), vec!["orders".to_owned()]);
        let (schema, load) = match self {
            Self::Orders => (ORDERS.to_owned(), format!("call fill_orders({changes})")),
            Self::OneRowTransactions => (ORDERS.to_owned(), format!("call fill_orders({changes}, 1)")),
            Self::OneTransaction => (ORDERS.to_owned(), format!("call fill_orders({changes}, {changes})")),
            Self::Narrow => (table("count int, label text"), inserts(100, "n % 1000, 'label ' || n % 5000")),
            Self::Wide => {
                let kinds = [
                    ("int", "n * # % 100000"),
                    ("text", "'text ' || n * # % 9973"),
                    ("numeric(12, 2)", "n * # % 100000 / 100.0"),
                    ("timestamp", "timestamp '2026-01-01' + n * # * interval '1.1 s'"),
                ];
                let columns = || (1..200).zip(kinds.iter().cycle());
                let names: Vec<_> = columns().map(|(at, (kind, _))| format!("c{at} {kind}")).collect();
                let values: Vec<_> = columns().map(|(at, (_, value))| value.replace('#', &at.to_string())).collect();
                (table(&names.join(", ")), inserts(100, &values.join(", ")))
            }
            Self::Large => {
                let text = "(select string_agg(md5(part::text), '') from generate_series(1, 31000) part)";
                (table("body text storage external"), inserts(1, &format!("n || {text}")))
            }
            Self::Nested => (
                table("counts int[], tags text[], document jsonb"),
                inserts(
                    100,
                    "array(select (n * k % 9973)::int from generate_series(1, 20) k),
                     array(select 'tag ' || n * k % 997 from generate_series(1, 5) k),
                     (select jsonb_agg(jsonb_build_object('sku', n * k, 'note', 'a \"b\"')) from generate_series(1, 8) k)",
                ),
            ),
            Self::Updates | Self::Deletes | Self::FullIdentity => {
                seed = format!("call fill_orders({changes}, 10000)");
                let identity = if self == Self::FullIdentity { "alter table orders replica identity full" } else { "" };
                let change = match self {
                    Self::Deletes => "delete from orders",
                    _ => "update orders set status = 'closed', total = total + 1",
                };
                (format!("{ORDERS} {identity}"), in_steps(100, &format!("{change} where id between low and high")))
            }
            Self::SomeTables | Self::ManyTables => {
                tables.extend((1..table_count).map(|number| format!("orders_{number}")));
                let create = |name: &String| format!("create table {name} (id bigint primary key, count int, label text);");
                let insert = format!(
                    "execute format('insert into %I select n, n %% 1000, md5(n::text) from generate_series($1, $2) n',
                        concat_ws('_', 'orders', nullif(low / {ROWS_A_TURN} % {table_count}, 0))) using low, high"
                );
                (tables.iter().map(create).collect(), in_steps(ROWS_A_TURN, &insert))
            }
        };
        Script { schema, seed, load, changes, tables }
    }
}
