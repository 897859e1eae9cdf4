//! A table's columns and keys, prepared for decoding.
//!
//! The stream's Relation message is the truth about the changes that follow it. It lacks
//! nullability, defaults and other keys, so those come from the catalog, which may be newer by any
//! amount of DDL. Where the two cannot be matched, a column is optional and has no default.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lockgate_connector::Result;
use lockgate_schemas::{Change, Field, Op, Position, Row, SnapshotMark, Table, Value};

use super::catalog::Catalog;
use super::copy::Rows;
use super::stream::{Relation, RelationColumn};
use super::table_info::{ColumnInfo, Identity, Index, TableInfo, sql_name};
use crate::types::{Declared, NativeTable, PgType, TypeCatalog};

#[derive(Clone)]
pub(super) struct Column {
    pub ty: PgType,
    type_id: (u32, i32),
    /// Its place in a streamed tuple; a generated column may have none.
    pub cell: Option<usize>,
    /// Its number in the catalog, unless it is gone from there.
    pub number: Option<i16>,
    pub used: bool,
    /// Old rows hold it.
    pub old: bool,
}

#[derive(Clone)]
pub(super) struct Shape {
    pub oid: u32,
    pub table: Arc<Table>,
    /// One for each of the table's.
    pub columns: Vec<Column>,
    /// The columns of [`TableInfo::row_key`]; empty if there is none.
    pub row_key: Vec<usize>,
    /// Equal for two shapes whose row keys are spelt alike.
    pub row_key_name: String,
    required: Vec<usize>,
}

impl Shape {
    /// Decodes the next of `rows`, which hold the used columns.
    pub fn read_row(&self, rows: &mut Rows, position: Position, timestamp_us: i64, mark: SnapshotMark) -> Change {
        let value = |column: &Column| match column.used {
            true => rows.value(&column.ty),
            false => Value::Absent,
        };
        Change {
            after: Some(self.columns.iter().map(value).collect()),
            ..Change::of(&self.table, Op::Read, position, timestamp_us, mark)
        }
    }

    fn misplaced_null(&self, change: &Change) -> Option<usize> {
        let find = |row: &Row| self.required.iter().copied().find(|index| matches!(row[*index], Value::Null));
        change.after.as_ref().and_then(find).or_else(|| change.before.as_ref().and_then(find))
    }
}

/// Makes shapes, and keeps one `Arc<Table>` for as long as a table stays the same.
pub(super) struct Shapes {
    types: TypeCatalog,
    latest: HashMap<u32, Shape>,
}

impl Shapes {
    pub async fn load(catalog: &Catalog) -> Result<Self> {
        let types = TypeCatalog::load(&catalog.session).await?;
        Ok(Self { types, latest: HashMap::new() })
    }

    pub fn keep_only(&mut self, oids: &HashSet<u32>) {
        self.latest.retain(|oid, _| oids.contains(oid));
    }

    /// Makes optional each column in which `change` has a null: the row is older than the constraint.
    pub fn admit_nulls(&mut self, shape: &mut Arc<Shape>, change: &mut Change) {
        while let Some(index) = shape.misplaced_null(change) {
            let (mut wider, mut table) = (Shape::clone(shape), Table::clone(&shape.table));
            table.columns[index].schema.optional = true;
            table.unique_keys.retain(|key| !key.contains(&index));
            if table.key.contains(&index) {
                table.key.clear();
            }
            if wider.row_key.contains(&index) {
                (wider.row_key, wider.row_key_name) = Default::default();
            }
            wider.required.retain(|required| *required != index);
            wider.table = Arc::new(table);
            *shape = self.remember(wider);
            change.table = shape.table.clone();
        }
    }

    /// The shape of rows that are read now.
    pub async fn of_table(&mut self, catalog: &Catalog, table: &TableInfo) -> Result<Arc<Shape>> {
        let in_old_rows = |column: &ColumnInfo| {
            table.identity == Identity::Full
                || table.identity_index().is_some_and(|index| index.numbers.contains(&column.number))
        };
        let column = |column: &ColumnInfo| RelationColumn {
            name: column.name.clone(),
            type_oid: column.type_oid,
            typmod: column.typmod,
            old: in_old_rows(column),
        };
        let relation = Relation {
            oid: table.oid,
            namespace: table.namespace.clone(),
            name: table.name.clone(),
            identity: table.identity,
            columns: table.columns.iter().filter(|column| catalog.can_stream(column)).map(column).collect(),
        };
        self.of_relation(catalog, &relation, Some(table)).await
    }

    /// The shape of the changes after `relation`. `table` is what the catalog now has of it.
    pub async fn of_relation(
        &mut self,
        catalog: &Catalog,
        relation: &Relation,
        table: Option<&TableInfo>,
    ) -> Result<Arc<Shape>> {
        let (scope, Relation { oid, namespace, name, .. }) = (&catalog.scope, relation);
        let mut pairs = pair_columns(relation, table.map_or(&[], |table| &table.columns));
        pairs.retain(|pair| scope.shows(namespace, name, pair.name));
        if pairs.iter().any(|pair| self.types.resolve(pair.type_id.0, pair.type_id.1).is_none()) {
            self.types = TypeCatalog::load(&catalog.session).await?;
        }
        let keys = Keys::new(relation, table, &pairs);
        let topic = scope.topic(namespace, name);

        let (mut columns, mut fields, mut missing_values) = (Vec::new(), Vec::new(), Vec::new());
        let whole_names: Vec<_> = pairs.iter().map(|pair| format!("{namespace}.{name}.{}", pair.name)).collect();
        let mut declared = Vec::new();
        for (index, Pair { name, type_id, cell, old, info }) in pairs.into_iter().enumerate() {
            let is_serial = info.and_then(|info| info.default.as_ref()).is_some_and(|it| it.starts_with("nextval("));
            declared.push(Declared { is_serial, ..self.types.declared(type_id.0, type_id.1) });
            let mut ty = self.types.resolve(type_id.0, type_id.1).unwrap_or_else(PgType::unknown);
            // A change may be older than the column's present name. A key that is cut short would merge rows.
            let mask = scope.mask(namespace, &relation.name, &[name, info.map_or(name, |info| &info.name)]);
            let is_key = keys.row.contains(&index) || keys.primary.contains(&index);
            if let Some(mask) = mask.filter(|mask| mask.hides() || !is_key) {
                ty = ty.masked(mask, &declared[index]);
            }
            let mut schema = ty.schema();
            let not_null = info.is_some_and(|info| info.not_null) || (old && relation.identity != Identity::Full);
            schema.optional = !not_null;
            let default =
                info.filter(|info| (info.type_oid, info.typmod) == type_id).and_then(|info| info.default.as_ref());
            schema.default = default.and_then(|expression| ty.default_value(expression));
            let missing =
                info.filter(|info| info.type_oid == type_id.0).and_then(|info| table?.missing_values.get(&info.name));
            missing_values.extend(missing.map(|text| (index, ty.decode(text.as_str().into()))));
            let used = keys.row.contains(&index) || scope.needs.uses_column(&topic, name);
            columns.push(Column { ty, type_id, cell, number: info.map(|info| info.number), used, old });
            fields.push(Field::new(name, schema));
        }
        let tells_apart =
            |index: &usize| !fields[*index].schema.optional && !matches!(columns[*index].ty, PgType::Masked(_));
        let holds = |key: &Vec<usize>| key.iter().all(tells_apart);
        let row_key = Some(keys.row).filter(holds).unwrap_or_default();
        let spelling = row_key.iter().map(|index| (&fields[*index].name, columns[*index].type_id));
        let row_key_name = format!("{:?}", spelling.collect::<Vec<_>>());
        let required = (0..fields.len()).filter(|index| !fields[*index].schema.optional).collect();
        let table = Arc::new(Table {
            topic,
            database: scope.config.connection.dbname.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
            key: Some(keys.primary).filter(holds).unwrap_or_default(),
            unique_keys: keys.unique.into_iter().filter(holds).collect(),
            old_columns: (0..columns.len()).filter(|index| columns[*index].old).collect(),
            full_old_rows: relation.identity == Identity::Full,
            full_old_rows_statement: table
                .map_or_else(|| full_identity(&sql_name(namespace, name)), full_identity_statement),
            documents: false,
            native: Arc::new(NativeTable {
                columns: columns.iter().map(|column| column.ty.clone()).collect(),
                declared,
                message_key: scope.config.special_columns.message_key(&whole_names),
                missing_values,
            }),
            columns: fields,
        });
        Ok(self.remember(Shape { oid: *oid, table, columns, row_key, row_key_name, required }))
    }

    fn remember(&mut self, mut shape: Shape) -> Arc<Shape> {
        if let Some(latest) = self.latest.get(&shape.oid).filter(|latest| have_same_table(latest, &shape)) {
            shape.table = latest.table.clone();
        }
        self.latest.insert(shape.oid, shape.clone());
        Arc::new(shape)
    }
}

fn have_same_table(one: &Shape, other: &Shape) -> bool {
    let (a, b) = (&one.table, &other.table);
    (&a.namespace, &a.name, &a.columns, &a.key) == (&b.namespace, &b.name, &b.columns, &b.key)
        && (&a.unique_keys, &a.old_columns, a.full_old_rows) == (&b.unique_keys, &b.old_columns, b.full_old_rows)
        && one.columns.iter().zip(&other.columns).all(|(a, b)| a.type_id == b.type_id)
}

fn full_identity(sql_name: &str) -> String {
    format!("ALTER TABLE {sql_name} REPLICA IDENTITY FULL")
}

/// Partitions do not inherit the setting.
pub(super) fn full_identity_statement(table: &TableInfo) -> String {
    let leaves = table.leaves.iter().filter(|leaf| leaf.identity != Identity::Full).map(|leaf| leaf.name.clone());
    [table.sql_name()].into_iter().chain(leaves).map(|name| full_identity(&name)).collect::<Vec<_>>().join("; ")
}

/// A column as it is streamed, beside what the catalog now says of it.
struct Pair<'a> {
    name: &'a str,
    type_id: (u32, i32),
    cell: Option<usize>,
    old: bool,
    info: Option<&'a ColumnInfo>,
}

fn pair_columns<'a>(relation: &'a Relation, catalog: &'a [ColumnInfo]) -> Vec<Pair<'a>> {
    let by_name: HashMap<&str, &ColumnInfo> = catalog.iter().map(|info| (info.name.as_str(), info)).collect();
    let streamed: HashSet<&str> = relation.columns.iter().map(|column| column.name.as_str()).collect();
    let unclaimed = || catalog.iter().filter(|info| !streamed.contains(info.name.as_str()));
    let mut pairs: Vec<Pair> = Vec::new();
    for (cell, column) in relation.columns.iter().enumerate() {
        // Columns keep their numbers and new ones come last, so a stranger with the very next
        // number is this column under a new name.
        let renamed = || {
            let number = pairs.last().map_or(Some(0), |pair| Some(pair.info?.number))? + 1;
            unclaimed().find(|info| info.number == number && info.type_oid == column.type_oid)
        };
        let info = by_name.get(column.name.as_str()).copied().or_else(renamed);
        let type_id = (column.type_oid, column.typmod);
        pairs.push(Pair { name: &column.name, type_id, cell: Some(cell), old: column.old, info });
    }
    for info in unclaimed().filter(|info| info.generated) {
        let number = |pair: &Pair| pair.info.map(|info| info.number);
        if pairs.iter().all(|pair| number(pair) != Some(info.number)) {
            let place = pairs.iter().position(|pair| number(pair) > Some(info.number)).unwrap_or(pairs.len());
            let type_id = (info.type_oid, info.typmod);
            pairs.insert(place, Pair { name: &info.name, type_id, cell: None, old: false, info: Some(info) });
        }
    }
    pairs
}

struct Keys {
    primary: Vec<usize>,
    row: Vec<usize>,
    unique: Vec<Vec<usize>>,
}

impl Keys {
    fn new(relation: &Relation, table: Option<&TableInfo>, pairs: &[Pair]) -> Self {
        let place = |number: &i16| pairs.iter().position(|pair| pair.info.is_some_and(|info| info.number == *number));
        let places = |index: &Index| index.numbers.iter().map(place).collect::<Option<Vec<usize>>>();
        let mut unique: Vec<_> = table.iter().flat_map(|table| &table.indexes).filter_map(places).collect();
        let mut primary = table.and_then(TableInfo::primary_key).and_then(places).unwrap_or_default();
        let mut row = table.and_then(TableInfo::row_key).and_then(places).unwrap_or_default();
        if relation.identity == Identity::Full {
            return Self { primary, row, unique };
        }
        // The message marks the key that held at the time. The catalog adds only its order.
        let marked: Vec<usize> = (0..pairs.len()).filter(|index| pairs[*index].old).collect();
        let is_marked = |key: &Vec<usize>| key.len() == marked.len() && key.iter().all(|index| marked.contains(index));
        if !marked.is_empty() && marked.len() == relation.columns.iter().filter(|column| column.old).count() {
            if !is_marked(&row) {
                row = unique.iter().find(|key| is_marked(key)).unwrap_or(&marked).clone();
            }
            if !unique.contains(&row) {
                unique.insert(0, row.clone());
            }
            if relation.identity == Identity::PrimaryKey {
                primary = row.clone();
            }
        }
        Self { primary, row, unique }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn info(number: i16, name: &str, generated: bool) -> ColumnInfo {
        serde_json::from_value(serde_json::json!({
            "number": number, "name": name, "type_oid": 25, "typmod": -1, "not_null": true, "generated": generated,
            "defined_in": 1, "stored": true, "readable": true, "domain": false, "base_type": "text", "operator_schema": "pg_catalog",
        }))
        .unwrap()
    }

    #[test]
    fn columns_are_paired_with_a_catalog_that_has_moved_on() {
        let column = |name: &str| RelationColumn { name: name.to_owned(), type_oid: 25, typmod: -1, old: false };
        let relation = Relation {
            oid: 1,
            namespace: "public".to_owned(),
            name: "t".to_owned(),
            identity: Identity::Full,
            columns: ["id", "old_name", "kept", "dropped"].map(column).to_vec(),
        };
        let catalog = [
            info(1, "id", false),
            info(2, "new_name", false),
            info(3, "sum", true),
            info(4, "kept", false),
            info(6, "added", false),
        ];
        let pairs = pair_columns(&relation, &catalog);
        let found: Vec<_> =
            pairs.iter().map(|pair| (pair.name, pair.cell, pair.info.map(|info| info.number))).collect();
        let expected = [
            ("id", Some(0), Some(1)),
            ("old_name", Some(1), Some(2)),
            ("sum", None, Some(3)),
            ("kept", Some(2), Some(4)),
            ("dropped", Some(3), None),
        ];
        assert_eq!(found, expected);
    }
}
