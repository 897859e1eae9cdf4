//! Where a value lies in its document. That is worked out from its address, and only for a misfit,
//! so nothing carries a path along while documents fit.

use std::collections::BTreeSet;

use lockgate_schemas::bson::{self, ElementType};
use lockgate_schemas::{Bson, clip_to};

/// Stands in a path for a name that may be private, as a map's keys are.
pub const SOME_KEY: &str = "[…]";

/// The names that a contract itself spells out, which are the only ones that a misfit shows.
pub type Spelled = BTreeSet<String>;

/// `a.b`, or `a[2]`.
pub fn join_path(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() || inner.starts_with('[') { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

/// The path from `root` to `value`, if that is a part of it.
pub fn locate(root: &Bson, value: &Bson, spelled: &Spelled) -> Option<String> {
    let wanted = value.bytes().as_ptr_range();
    let (mut path, mut kind, mut bytes) = (String::new(), root.kind(), &root.bytes()[..]);
    for _ in 0..=bson::MAX_DEPTH {
        if bytes.as_ptr_range() == wanted {
            return Some(path);
        }
        let mut fields = bson::fields(bytes).map_while(Result::ok).enumerate();
        let (index, (name, inner_kind, inner)) = fields.find(|(_, (_, _, inner))| {
            let inner = inner.as_ptr_range();
            inner.start <= wanted.start && wanted.end <= inner.end
        })?;
        let step = match kind {
            ElementType::Array => format!("[{index}]").into(),
            _ if spelled.contains(name) => clip_to(name, 80),
            _ => SOME_KEY.into(),
        };
        (path, kind, bytes) = (join_path(&path, &step), inner_kind, inner);
    }
    None
}
