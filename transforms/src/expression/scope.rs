//! What an expression can read. A value that was not sent, or that its column cannot hold, is a
//! fault wherever it is read: it never passes for null.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Bson, ByteString, Change, Field, Op, SnapshotMark, Value};

use super::Meta;
use super::eval::weight;
use super::index::Indexes;
use super::numbers::equal;
use crate::document;
use crate::misfit::{Fault, Outcome};

/// Bytes that one row's expressions may build; each turn of a loop counts as one value.
const ROW_BUDGET: usize = 256 << 20;
const CONSTANT_BUDGET: usize = 512 << 10;
/// The bytes of a document's string that are checked for the price of building one.
const READ_PER_BYTE: usize = 64;

/// What the expressions of one row share.
pub struct Scratch {
    budget: Cell<usize>,
    /// Parsed JSON by column, so that many fields can read one document.
    parsed: OnceCell<Vec<OnceCell<Value>>>,
    /// A document's top-level fields by slot; a row has none.
    pub fields: Vec<Value>,
    /// How many fields have taken their default.
    pub defaults: Cell<u64>,
    indexes: OnceCell<Box<Indexes>>,
}

impl Scratch {
    pub fn for_row() -> Self {
        Self::for_document(Vec::new())
    }

    pub fn for_document(fields: Vec<Value>) -> Self {
        Self {
            budget: Cell::new(ROW_BUDGET),
            parsed: OnceCell::new(),
            fields,
            defaults: Cell::new(0),
            indexes: OnceCell::new(),
        }
    }

    pub fn for_constants() -> Self {
        Self { budget: Cell::new(CONSTANT_BUDGET), ..Self::for_row() }
    }
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    columns: &'a [Field],
    row: &'a [Value],
    change: Option<&'a Change>,
    scratch: &'a Scratch,
    /// The innermost loop's variable, and the scope around that loop.
    local: Option<(&'a Value, &'a Scope<'a>)>,
}

impl<'a> Scope<'a> {
    pub fn new(row: &'a [Value], change: &'a Change, scratch: &'a Scratch) -> Self {
        Self { change: Some(change), ..Self::detached(&change.table.columns, row, scratch) }
    }

    /// For a row whose own change is not at hand: `before`, `op` and `source` cannot be read.
    pub fn detached(columns: &'a [Field], row: &'a [Value], scratch: &'a Scratch) -> Self {
        Self { columns, row, change: None, scratch, local: None }
    }

    pub fn with_local(&'a self, value: &'a Value) -> Self {
        Self { local: Some((value, self)), ..*self }
    }

    #[inline]
    pub fn is_document(&self) -> bool {
        !self.scratch.fields.is_empty()
    }

    #[inline]
    pub fn field(&self, slot: usize) -> Option<&'a Value> {
        Some(&self.scratch.fields[slot]).filter(|value| !matches!(value, Value::Absent))
    }

    pub fn defaults(&self) -> &'a Cell<u64> {
        &self.scratch.defaults
    }

    pub fn parsed_json(&self, column: usize) -> &'a OnceCell<Value> {
        &self.scratch.parsed.get_or_init(|| vec![OnceCell::new(); self.columns.len()])[column]
    }

    /// Reads a document's value, for an operation that needs its content.
    #[inline]
    pub fn open<'v>(&self, value: Cow<'v, Value>) -> Outcome<Cow<'v, Value>> {
        let Value::Bson(raw) = &*value else { return Ok(value) };
        let Some(plain) = document::open(raw)? else { return Ok(value) };
        // What is inside stays unread, and is paid for where it is put into something new.
        match &plain {
            Value::Array(items) => self.spend(size_of_val(items.as_slice()))?,
            Value::Map(entries) => self.spend(entries.iter().map(|(key, _)| weight(key) + size_of::<Value>()).sum())?,
            Value::Text(text) => self.spend(text.len() / READ_PER_BYTE)?,
            _ => {}
        }
        Ok(Cow::Owned(plain))
    }

    /// A document's field or an array's item.
    #[inline]
    pub fn child(&self, container: &Bson, key: &Value) -> Outcome<Option<Value>> {
        match self.local {
            None => document::child(container, key),
            Some(_) => self.scratch.indexes.get_or_init(Box::default).child(container, key, self),
        }
    }

    /// Pays for the parts of a document that it reads.
    #[inline]
    pub fn equal(&self, left: &Value, right: &Value) -> Outcome<bool> {
        for (side, other) in [(left, right), (right, left)] {
            let Value::Bson(raw) = side else { continue };
            match raw.kind() {
                ElementType::EmbeddedDocument | ElementType::Array => match document::type_of(other) {
                    kind if kind == raw.kind() => self.spend(raw.bytes().len())?,
                    _ => return Ok(false),
                },
                _ => self.spend(raw.bytes().len() / READ_PER_BYTE)?,
            }
        }
        equal(left, right)
    }

    pub fn spend(&self, bytes: usize) -> Outcome<()> {
        let left = self.scratch.budget.get().checked_sub(bytes);
        self.scratch.budget.set(left.unwrap_or(0));
        left.map(drop).ok_or(Fault::OverBudget)
    }

    /// Counts a value that was built.
    pub fn built(&self, value: Value) -> Outcome<Value> {
        self.spend(weight(&value)).map(|()| value)
    }

    #[inline]
    pub fn column(&self, column: usize) -> Outcome<&'a Value> {
        match self.row.get(column) {
            None | Some(Value::Absent | Value::Unchanged | Value::Unfit(_)) => self.unusable(self.row, column),
            Some(value) => Ok(value),
        }
    }

    pub fn column_name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    /// A value that is too large to send or too odd to carry is known not to be null.
    pub fn has_column(&self, column: usize) -> Outcome<bool> {
        match self.row.get(column) {
            None | Some(Value::Absent) => self.column(column).map(|_| false),
            Some(value) => Ok(!matches!(value, Value::Null)),
        }
    }

    /// Also finds an unchanged value in the old row.
    #[cold]
    fn unusable(&self, row: &'a [Value], column: usize) -> Outcome<&'a Value> {
        let name = &self.columns[column].name;
        match row.get(column) {
            Some(Value::Unchanged) => match self.change.and_then(|change| change.before.as_ref()?.get(column)) {
                None | Some(Value::Null | Value::Absent | Value::Unchanged | Value::Unfit(_)) => Err(Fault::RowGone),
                Some(value) => Ok(value),
            },
            Some(Value::Unfit(_)) => Err(Fault::bad(format!(
                "column `{name}` holds a value that its type cannot carry, such as an array of several dimensions"
            ))),
            _ => Err(Fault::NotSent(format!("the database did not send column `{name}`"))),
        }
    }

    fn change(&self) -> Outcome<&'a Change> {
        self.change.ok_or_else(|| Fault::NotSent("the change that made this row is not known".to_owned()))
    }

    /// An update of a document always had an old one, so it is a fault if that is not at hand.
    pub fn old_row(&self) -> Outcome<Option<&'a [Value]>> {
        let change = self.change()?;
        match change.before.as_deref() {
            before if !self.is_document() => Ok(before),
            _ if change.op != Op::Update => Ok(None),
            before @ Some([_, Value::Bson(_)]) => Ok(before),
            _ => Err(Fault::NotSent(
                "`before` needs the document's pre-image, which has expired or was never kept; put the contract \
                 without `before` to get past this change"
                    .to_owned(),
            )),
        }
    }

    pub fn old_column(&self, column: usize) -> Outcome<&'a Value> {
        let before = self.old_row()?;
        let before = before.ok_or_else(|| Fault::bad("only an update has `before`; test `before != null` first"))?;
        match before.get(column) {
            None | Some(Value::Absent | Value::Unchanged | Value::Unfit(_)) => self.unusable(before, column),
            Some(value) => Ok(value),
        }
    }

    pub fn local(&self, outward: usize) -> &'a Value {
        let (value, outer) = self.local.expect("a variable is only named inside its loop");
        if outward == 0 { value } else { outer.local(outward - 1) }
    }

    pub fn meta(&self, meta: Meta) -> Outcome<Value> {
        let change = self.change()?;
        Ok(match meta {
            Meta::Op => Value::Text(ByteString::from_static(change.op.code())),
            Meta::Millis => Value::Int(change.timestamp_us.div_euclid(1000)),
            Meta::Micros => Value::Int(change.timestamp_us),
            Meta::Lsn => Value::Int(change.position.change.cast_signed()),
            Meta::Transaction => Value::Int(change.transaction.cast_signed()),
            Meta::Snapshot => Value::Bool(change.snapshot != SnapshotMark::Streamed),
        })
    }
}
