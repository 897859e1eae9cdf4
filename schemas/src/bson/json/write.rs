//! BSON to Extended JSON, in one pass.

use bson::spec::ElementType;

use super::JsonMode::{Canonical, Relaxed, Simplified, Strict};
use super::escape::{self, hex_digits};
use super::{JsonStyle, date, wrapper};
use crate::bson::decimal128;
use crate::bson::layout::{self, deeper, in_field, malformed};
use crate::error::{Fault, Located, whole_or_nothing};
use crate::json::text;
use crate::{ValueError, java};

/// The last millisecond of the year 9999.
const LAST_ISO_DATE: i64 = 253_402_300_799_999;

/// Appends any one value as valid JSON, or fails and appends nothing.
pub fn write_json(kind: ElementType, bytes: &[u8], style: JsonStyle, out: &mut Vec<u8>) -> Result<(), ValueError> {
    whole_or_nothing(out, |out| Writer { style, out }.value(kind, whole(kind, bytes)?, 0))
}

fn whole(kind: ElementType, bytes: &[u8]) -> Result<&[u8], Fault> {
    if layout::size(kind, bytes) == Some(bytes.len()) { Ok(bytes) } else { Err(malformed(kind)) }
}

#[inline(always)]
fn fixed<const N: usize>(kind: ElementType, bytes: &[u8]) -> Result<[u8; N], Fault> {
    bytes.try_into().map_err(|_| malformed(kind))
}

struct Writer<'a> {
    style: JsonStyle,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    #[inline(always)]
    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    fn comma(&mut self) {
        if self.style.compact { self.put(",") } else { self.put(", ") }
    }

    /// Goes on to a wrapper's second member.
    fn then(&mut self, text: &str) {
        self.comma();
        self.put(text);
    }

    #[inline(always)]
    fn between(&mut self, open: &str, close: &str, write: impl FnOnce(&mut Vec<u8>)) {
        self.put(open);
        write(self.out);
        self.put(close);
    }

    /// A string in the wrapper that `open` begins, or bare in simplified JSON.
    #[inline(always)]
    fn wrapped_unless_simplified(&mut self, open: &str, write: impl FnOnce(&mut Vec<u8>)) {
        if self.style.mode == Simplified { self.between("\"", "\"", write) } else { self.between(open, "\"}", write) }
    }

    fn document(&mut self, bytes: &[u8], depth: usize) -> Result<(), Fault> {
        let depth = deeper(depth)?;
        let (mut fields, mut index, mut previous) = (layout::fields(bytes), 0, &[][..]);
        self.put("{");
        while let Some(field) = fields.next_raw() {
            let (name, kind, bytes) = field?;
            if index > 0 {
                self.comma();
            }
            let rest = match name {
                [b'$', rest @ ..] if index < 2 && wrapper::is_misread(index, previous, name) => {
                    self.put("\"\\u0024");
                    rest
                }
                _ => {
                    self.put("\"");
                    name
                }
            };
            escape::unquoted(rest, self.out).map_err(|fault| in_field(fault, name))?;
            self.put("\": ");
            self.value(kind, bytes, depth).map_err(|fault| in_field(fault, name))?;
            (index, previous) = (index + 1, name);
        }
        self.put("}");
        Ok(())
    }

    fn array(&mut self, bytes: &[u8], depth: usize) -> Result<(), Fault> {
        let depth = deeper(depth)?;
        let (mut items, mut index) = (layout::fields(bytes), 0_usize);
        self.put("[");
        while let Some(item) = items.next_raw() {
            let (_, kind, bytes) = item?;
            if index > 0 {
                self.comma();
            }
            self.value(kind, bytes, depth).map_err(|fault| fault.in_item(index))?;
            index += 1;
        }
        self.put("]");
        Ok(())
    }

    /// Only the values that nest, so that each level takes little stack.
    #[inline]
    fn value(&mut self, kind: ElementType, bytes: &[u8], depth: usize) -> Result<(), Fault> {
        match kind {
            ElementType::EmbeddedDocument => self.document(bytes, depth),
            ElementType::Array => self.array(bytes, depth),
            ElementType::JavaScriptCodeWithScope => self.code_with_scope(bytes, depth),
            _ => self.scalar(kind, bytes),
        }
    }

    fn scalar(&mut self, kind: ElementType, bytes: &[u8]) -> Result<(), Fault> {
        let mode = self.style.mode;
        match kind {
            ElementType::String => drop(self.string(kind, bytes)?),
            ElementType::Int32 => {
                let number = i32::from_le_bytes(fixed(kind, bytes)?);
                match mode {
                    Canonical => self.between(r#"{"$numberInt": ""#, "\"}", |out| text::integer(number, out)),
                    _ => text::integer(number, self.out),
                }
            }
            ElementType::Int64 => {
                let number = i64::from_le_bytes(fixed(kind, bytes)?);
                match mode {
                    Strict | Canonical => self.between(r#"{"$numberLong": ""#, "\"}", |out| text::integer(number, out)),
                    Relaxed | Simplified => text::integer(number, self.out),
                }
            }
            ElementType::Double => {
                let number = f64::from_le_bytes(fixed(kind, bytes)?);
                let digits = |out: &mut Vec<u8>| java::write_float_with(number, "+", out);
                if mode == Canonical || !number.is_finite() {
                    self.between(r#"{"$numberDouble": ""#, "\"}", digits);
                } else {
                    digits(self.out);
                }
            }
            ElementType::Boolean => match bytes {
                [0] => self.put("false"),
                [1] => self.put("true"),
                _ => return Err(malformed(kind)),
            },
            ElementType::Null => self.put("null"),
            ElementType::ObjectId => self.object_id(fixed(kind, bytes)?),
            ElementType::DateTime => self.date(i64::from_le_bytes(fixed(kind, bytes)?)),
            ElementType::Decimal128 => {
                let number = fixed(kind, bytes)?;
                self.wrapped_unless_simplified(r#"{"$numberDecimal": ""#, |out| decimal128::write(number, out));
            }
            ElementType::Timestamp => {
                let time = u64::from_le_bytes(fixed(kind, bytes)?);
                self.put(r#"{"$timestamp": {"t": "#);
                text::integer(time >> 32, self.out);
                self.comma();
                self.between(r#""i": "#, "}}", |out| text::integer(time as u32, out));
            }
            ElementType::Binary => self.binary(layout::binary(bytes).ok_or_else(|| malformed(kind))?),
            ElementType::RegularExpression => self.regular_expression(bytes)?,
            ElementType::DbPointer => self.db_pointer(bytes)?,
            ElementType::Symbol if mode == Simplified => drop(self.string(kind, bytes)?),
            ElementType::Symbol | ElementType::JavaScriptCode => {
                self.put(if kind == ElementType::Symbol { r#"{"$symbol": "# } else { r#"{"$code": "# });
                self.string(kind, bytes)?;
                self.put("}");
            }
            ElementType::Undefined => self.put(r#"{"$undefined": true}"#),
            ElementType::MinKey => self.put(r#"{"$minKey": 1}"#),
            ElementType::MaxKey => self.put(r#"{"$maxKey": 1}"#),
            ElementType::EmbeddedDocument | ElementType::Array | ElementType::JavaScriptCodeWithScope => {
                unreachable!("`value` writes what nests")
            }
        }
        Ok(())
    }

    /// Writes the string that `bytes` begins with, and gives what follows it.
    #[inline]
    fn string<'b>(&mut self, kind: ElementType, bytes: &'b [u8]) -> Result<&'b [u8], Fault> {
        let (text, rest) = layout::string(bytes).ok_or_else(|| malformed(kind))?;
        escape::quoted(text, self.out).map(|()| rest)
    }

    fn object_id(&mut self, id: [u8; 12]) {
        self.wrapped_unless_simplified(r#"{"$oid": ""#, |out| out.extend_from_slice(id.map(hex_digits).as_flattened()));
    }

    fn date(&mut self, millis: i64) {
        match (self.style.mode, millis) {
            (Strict, _) => self.between(r#"{"$date": "#, "}", |out| text::integer(millis, out)),
            (Simplified, _) => date::write(millis, self.out),
            (Relaxed, 0..=LAST_ISO_DATE) => self.between(r#"{"$date": "#, "}", |out| date::write(millis, out)),
            _ => self.between(r#"{"$date": {"$numberLong": ""#, "\"}}", |out| text::integer(millis, out)),
        }
    }

    fn binary(&mut self, (subtype, data): (u8, &[u8])) {
        let [open, middle, close] = match self.style.mode {
            Simplified => return text::base64(data, self.out),
            Strict => [r#"{"$binary": "#, r#""$type": ""#, "\"}"],
            Canonical | Relaxed => [r#"{"$binary": {"base64": "#, r#""subType": ""#, "\"}}"],
        };
        self.put(open);
        text::base64(data, self.out);
        self.comma();
        self.between(middle, close, |out| out.extend(hex_digits(subtype).map(|digit| digit.to_ascii_uppercase())));
    }

    fn regular_expression(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let part = |bytes| layout::c_string(bytes).ok_or_else(|| malformed(ElementType::RegularExpression));
        let (pattern, rest) = part(bytes)?;
        let [open, middle, close] = match self.style.mode {
            Strict => [r#"{"$regex": "#, r#""$options": "#, "}"],
            _ => [r#"{"$regularExpression": {"pattern": "#, r#""options": "#, "}}"],
        };
        self.put(open);
        escape::quoted(pattern, self.out)?;
        self.then(middle);
        escape::quoted(part(rest)?.0, self.out)?;
        self.put(close);
        Ok(())
    }

    fn db_pointer(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let wrapped = self.style.mode != Simplified;
        self.put(if wrapped { r#"{"$dbPointer": {"$ref": "# } else { r#"{"$ref": "# });
        let id = self.string(ElementType::DbPointer, bytes)?;
        self.then(r#""$id": "#);
        self.object_id(fixed(ElementType::DbPointer, id)?);
        self.put(if wrapped { "}}" } else { "}" });
        Ok(())
    }

    fn code_with_scope(&mut self, bytes: &[u8], depth: usize) -> Result<(), Fault> {
        self.put(r#"{"$code": "#);
        let scope = self.string(ElementType::JavaScriptCodeWithScope, bytes.get(4..).unwrap_or_default())?;
        self.then(r#""$scope": "#);
        self.document(scope, depth)?;
        self.put("}");
        Ok(())
    }
}
