//! Keeps a loop that looks up field after field of one document from scanning it each time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Bson, Bytes, Value};

use super::Scope;
use crate::document::{self, held};
use crate::misfit::Outcome;

/// Up to these sizes, of one container and of all that a document's loops search, scanning is quicker.
const SMALL_BYTES: usize = 256;
const SCANNED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Indexes {
    scanned: Cell<usize>,
    /// By the container's address, which its fields keep from being used again.
    built: RefCell<BTreeMap<usize, Vec<(Bytes, Bson)>>>,
}

impl Indexes {
    /// As [`document::child`].
    pub fn child(&self, container: &Bson, key: &Value, scope: &Scope<'_>) -> Outcome<Option<Value>> {
        let bytes = container.bytes();
        self.scanned.update(|scanned| scanned.saturating_add(bytes.len()));
        if bytes.len() <= SMALL_BYTES || self.scanned.get() <= SCANNED_BYTES {
            return document::child(container, key);
        }
        let (mut built, address) = (self.built.borrow_mut(), bytes.as_ptr().addr());
        let fields = match built.get(&address) {
            Some(fields) => fields,
            None => &*built.entry(address).or_insert(index(container, scope)?),
        };
        let found = match key {
            Value::Int(at) => usize::try_from(*at).ok().and_then(|at| fields.get(at)),
            Value::Text(at) if container.kind() == ElementType::Array => {
                at.parse().ok().and_then(|at: usize| fields.get(at)).filter(|(name, _)| name == at.as_bytes())
            }
            Value::Text(wanted) => fields
                .get(fields.partition_point(|(name, _)| name < wanted.as_bytes()))
                .filter(|(name, _)| name == wanted.as_bytes()),
            _ => None,
        };
        Ok(found.map(|(_, value)| held(value.clone())))
    }
}

/// An array's items in order, or a document's fields by name, with the first of a repeated name first.
fn index(container: &Bson, scope: &Scope<'_>) -> Outcome<Vec<(Bytes, Bson)>> {
    let mut fields = Vec::new();
    for field in container.elements()? {
        let (name, value) = field?;
        scope.spend(size_of::<(Bytes, Bson)>())?;
        fields.push((container.bytes().slice_ref(name.as_bytes()), value));
    }
    if container.kind() != ElementType::Array {
        fields.sort_by(|(left, _), (right, _)| left.cmp(right));
    }
    Ok(fields)
}
