//! A masked column has a type of its own, so its values are hidden as they are decoded, before any output sees them.

use std::sync::Arc;

use lockgate_debezium::masks::Mask;
use lockgate_schemas::{ByteString, Value};

use super::{Declared, PgType, Syntax};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Masked {
    /// Text, JSON or bytes.
    pub inner: PgType,
    pub mask: Mask,
    max_chars: usize,
}

impl PgType {
    /// A secret of any type becomes text. Only what can be too long is truncated.
    pub fn masked(self, mask: &Mask, declared: &Declared) -> Self {
        let max_chars = declared.max_chars().unwrap_or(usize::MAX);
        let inner = match (mask, &self) {
            (Mask::Truncate(most), Self::Text(Syntax::Characters) | Self::Json | Self::Bytea) if *most < max_chars => {
                self
            }
            (Mask::Truncate(_), _) => return self,
            _ => Self::Text(Syntax::Characters),
        };
        Self::Masked(Arc::new(Masked { inner, mask: mask.clone(), max_chars }))
    }

    /// What SQL's NULL is decoded as.
    #[inline]
    pub fn null(&self) -> Value {
        if let Self::Masked(masked) = self { masked.mask.null() } else { Value::Null }
    }
}

impl Masked {
    pub(super) fn decode(&self, text: ByteString) -> Value {
        match (self.inner.decode(text), &self.mask) {
            (Value::Text(text), mask) => mask.apply(text, self.max_chars),
            (Value::Bytes(bytes), Mask::Truncate(most)) => Value::Bytes(bytes.slice(..bytes.len().min(*most))),
            (unfit, _) => unfit,
        }
    }
}
