//! What the target's catalog says about a table.

use futures_util::future::try_join;
use lockgate_connector::{Error, Result};
use tokio_postgres::{Client, Row, Statement};

use super::column_kind::Kind;
use super::naming::TableName;
use crate::connection::{classify, quote_identifier};

/// Changes whenever the table `c` is replaced, or a column, trigger or foreign key of it changes, or it gets rules or
/// row security.
const FINGERPRINT: &str = "concat_ws('/', c.oid, c.relhasrules, c.relrowsecurity, \
    (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = c.oid), \
    (SELECT sum(oid::bigint) FROM pg_trigger WHERE tgrelid = c.oid))";

/// Follows each column's type through domains and arrays, noting each array's delimiter.
///
/// `OFFSET 0` keeps each type a look-up, where a join may read all of `pg_type`. `(SELECT $1)` hides the table from
/// the planner, which then keeps one plan for all.
const COLUMNS: &str = "
    WITH RECURSIVE chain (attnum, type, typmod, delimiters, depth) AS (
        SELECT attnum, atttypid, atttypmod, '' COLLATE \"C\", 0
        FROM pg_attribute WHERE attrelid = (SELECT $1::oid) AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT chain.attnum, coalesce(element.oid, t.typbasetype),
               CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE chain.typmod END,
               chain.delimiters || coalesce(element.typdelim::text, ''), chain.depth + 1
        FROM chain CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE oid = chain.type OFFSET 0) t
        LEFT JOIN LATERAL (SELECT * FROM pg_type WHERE oid = t.typelem AND typarray = t.oid OFFSET 0) element ON true
        WHERE t.typtype = 'd' OR element.oid IS NOT NULL)
    SELECT DISTINCT ON (a.attnum) a.attname::text AS name, format_type(a.atttypid, a.atttypmod) AS declared,
           format_type(leaf.oid, -1) AS leaf, leaf.typname::text, leaf.typtype = 'e' AS is_enum,
           leaf.typnamespace = 'pg_catalog'::regnamespace AS built_in,
           CASE leaf.oid WHEN 'money'::regtype THEN scale(0::money::numeric) ELSE chain.typmod END AS typmod,
           chain.delimiters, chain.depth > length(chain.delimiters) AS has_domain,
           a.attnotnull, a.atthasdef OR a.attidentity <> '' AS has_default,
           a.attgenerated <> '' AS generated, a.attidentity = 'a' AS always_identity,
           coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), true) AS deterministic
    FROM chain JOIN pg_attribute a ON (a.attrelid, a.attnum) = ((SELECT $1::oid), chain.attnum)
    CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE oid = chain.type OFFSET 0) leaf
    ORDER BY a.attnum, chain.depth DESC";

pub struct Column {
    pub name: String,
    /// The name as it stands in SQL.
    pub quoted: String,
    pub kind: Kind,
    pub declared_type: String,
    /// The type without domains and lengths. An explicit cast to one of those would cut a value silently.
    pub plain_type: String,
    pub has_domain: bool,
    pub not_null: bool,
    pub has_default: bool,
    pub generated: bool,
    /// `GENERATED ALWAYS AS IDENTITY`: it can be inserted, but never updated.
    pub always_identity: bool,
    /// Whether values are equal only if they are written alike, unlike 1.0 and 1.00.
    pub exact_equality: bool,
}

impl Column {
    fn read(row: &Row) -> Self {
        let (declared_type, leaf, delimiters): (String, String, &str) =
            (row.get("declared"), row.get("leaf"), row.get("delimiters"));
        let leaf_kind = match row.get("is_enum") {
            true => Kind::Enum,
            false => Kind::of(row.get("typname"), row.get("built_in"), row.get("typmod")),
        };
        let wrap = |element, delimiter| Kind::Array { element: Box::new(element), delimiter };
        let kind = delimiters.bytes().rev().fold(leaf_kind, wrap);
        Self {
            name: row.get("name"),
            quoted: quote_identifier(row.get("name")),
            plain_type: match delimiters.len() {
                0 => leaf,
                1 => leaf + "[]",
                _ => declared_type.clone(),
            },
            declared_type,
            has_domain: row.get("has_domain"),
            not_null: row.get("attnotnull"),
            has_default: row.get("has_default"),
            generated: row.get("generated"),
            always_identity: row.get("always_identity"),
            exact_equality: kind.has_exact_equality() && row.get("deterministic"),
            kind,
        }
    }
}

pub struct Table {
    pub oid: u32,
    pub name: TableName,
    /// As SQL: its own rows, without those of tables that inherit from it.
    pub rows: String,
    pub columns: Vec<Column>,
    /// The tables that its foreign keys refer to.
    pub parents: Vec<u32>,
    pub is_referenced: bool,
    /// `TRUNCATE` refuses views, referenced tables, and tables with deferred checks pending.
    pub can_truncate: bool,
    /// A table without triggers, foreign keys, rules and row security, to which `COPY` is the same as `INSERT`.
    pub is_plain: bool,
    fingerprint: String,
}

/// Where a table is, or would be created.
pub struct Place {
    pub name: TableName,
    pub oid: Option<u32>,
    pub schema_exists: bool,
}

/// Finds tables by their names.
pub struct Locator(Statement);

impl Locator {
    pub async fn new(client: &Client) -> Result<Self> {
        let search = "SELECT n.nspname::text, c.oid \
            FROM unnest(CASE WHEN $1::text IS NULL THEN current_schemas(false)::text[] ELSE ARRAY[$1] END) \
                 WITH ORDINALITY path (name, position) \
            JOIN pg_namespace n ON n.nspname = path.name::name \
            LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2::text::name \
            ORDER BY c.oid IS NULL, path.position LIMIT 1";
        client.prepare(search).await.map(Self).map_err(classify)
    }

    pub async fn locate(&self, client: &Client, name: &TableName) -> Result<Place> {
        match client.query_opt(&self.0, &[&name.schema, &name.name]).await.map_err(classify)? {
            Some(row) => {
                let name = TableName { schema: row.get(0), name: name.name.clone() };
                Ok(Place { name, oid: row.get(1), schema_exists: true })
            }
            None if name.schema.is_some() => Ok(Place { name: name.clone(), oid: None, schema_exists: false }),
            None => Err(Error::Fatal(format!(
                "there is no schema for table {name}: none on the search path exists and is open to the user; create \
                 it and GRANT USAGE on it, or change currentSchema in connection.url"
            ))),
        }
    }
}

impl Table {
    /// Whether a foreign key leads to it or from it.
    pub fn is_linked(&self) -> bool {
        self.is_referenced || !self.parents.is_empty()
    }

    /// A statement that fails, as an outage does, if the table is no longer as it was loaded.
    pub fn assertion(&self) -> String {
        format!(
            "DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = {} AND {FINGERPRINT} = '{}') THEN \
             RAISE serialization_failure USING MESSAGE = 'the table was altered just now'; END IF; END $$",
            self.oid, self.fingerprint
        )
    }
}

/// The queries that each new table needs. Planning them costs more than running them, so they are prepared once.
pub struct Catalog {
    pub locator: Locator,
    facts: Statement,
    columns: Statement,
}

impl Catalog {
    pub async fn new(client: &Client) -> Result<Self> {
        // The keys that refer to a table are found through `pg_depend`, since `confrelid` has no index.
        let facts = format!(
            "WITH tree (oids) AS MATERIALIZED (\
                SELECT $1::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid::regclass))) \
             SELECT {FINGERPRINT}, \
                ARRAY(SELECT confrelid FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY (oids)), \
                EXISTS (SELECT FROM pg_depend d WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (oids) \
                    AND classid = 'pg_constraint'::regclass AND deptype = 'n' \
                    AND refobjid = (SELECT confrelid FROM pg_constraint WHERE oid = d.objid)), \
                c.relkind IN ('r', 'p') \
                    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgdeferrable AND tgrelid = ANY (oids)), \
                c.relkind = 'r', \
                c.relkind IN ('r', 'p') AND NOT c.relhasrules AND NOT c.relrowsecurity \
                    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (oids)) \
             FROM pg_class c, tree WHERE c.oid = $1"
        );
        let (facts, columns) = try_join(client.prepare(&facts), client.prepare(COLUMNS)).await.map_err(classify)?;
        Ok(Self { locator: Locator::new(client).await?, facts, columns })
    }

    pub async fn load(&self, client: &Client, name: TableName, oid: u32) -> Result<Table> {
        // The fingerprint is asked for first, so that a change between the two queries is noticed later.
        let read = try_join(client.query_opt(&self.facts, &[&oid]), client.query(&self.columns, &[&oid])).await;
        let (facts, columns) = read.map_err(classify)?;
        let facts = facts.ok_or_else(|| Error::Transient(format!("table {name} was dropped just now")))?;
        let is_referenced: bool = facts.get(2);
        Ok(Table {
            oid,
            rows: if facts.get(4) { format!("ONLY {name}") } else { name.to_string() },
            name,
            columns: columns.iter().map(Column::read).collect(),
            fingerprint: facts.get(0),
            parents: facts.get(1),
            is_referenced,
            can_truncate: !is_referenced && facts.get(3),
            is_plain: facts.get(5),
        })
    }
}

/// Notices when tables are no longer as they were loaded.
pub struct ChangeWatch(Statement);

impl ChangeWatch {
    pub async fn new(client: &Client) -> Result<Self> {
        let changed = format!(
            "SELECT FROM unnest($1::text[], $2::text[]) known (name, fingerprint) WHERE fingerprint IS DISTINCT FROM \
             (SELECT {FINGERPRINT} FROM pg_class c WHERE c.oid = to_regclass(known.name))"
        );
        client.prepare(&changed).await.map(Self).map_err(classify)
    }

    pub async fn any_changed(&self, client: &Client, tables: &[&Table]) -> Result<bool> {
        let (names, fingerprints): (Vec<_>, Vec<_>) =
            tables.iter().map(|table| (table.name.to_string(), &table.fingerprint)).unzip();
        Ok(client.execute(&self.0, &[&names, &fingerprints]).await.map_err(classify)? > 0)
    }
}
