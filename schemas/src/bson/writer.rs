//! Appends BSON. A length or a type is known only after what it describes, so it is filled in then.

use bson::spec::ElementType;

use super::MAX_BYTES;
use super::layout::OLD_BINARY;
use crate::ValueError;
use crate::error::{Fault, Located, fault, whole_or_nothing};
use crate::json::text;

/// Appends one document, which is whole after [`Self::finish`]. A push that fails appends nothing.
#[must_use = "the document needs `finish`"]
pub struct DocumentWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> DocumentWriter<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { start: begin(out), out }
    }

    #[inline]
    pub fn push(&mut self, name: &str, kind: ElementType, bytes: &[u8]) -> Result<(), ValueError> {
        self.push_with(name, |out| {
            out.extend_from_slice(bytes);
            Ok(kind)
        })
    }

    /// `write` appends the value and says its type. Its error gains `name` in its path.
    #[inline]
    pub fn push_with(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut Vec<u8>) -> Result<ElementType, ValueError>,
    ) -> Result<(), ValueError> {
        whole_or_nothing(self.out, |out| {
            field(name, out, |out| Ok(write(out)?))?;
            within_limit(self.start, out)
        })
    }

    #[inline]
    pub fn finish(self) {
        end_document(self.start, self.out);
    }
}

/// Appends the document that `fill` makes.
#[inline]
pub fn write_document(
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut DocumentWriter) -> Result<(), ValueError>,
) -> Result<ElementType, ValueError> {
    let mut writer = DocumentWriter::new(out);
    fill(&mut writer)?;
    writer.finish();
    Ok(ElementType::EmbeddedDocument)
}

/// Appends a document of these fields.
#[inline]
pub fn write_fields<'a>(
    out: &mut Vec<u8>,
    fields: impl IntoIterator<Item = (&'a str, ElementType, &'a [u8])>,
) -> Result<ElementType, ValueError> {
    write_document(out, |new| fields.into_iter().try_for_each(|(name, kind, bytes)| new.push(name, kind, bytes)))
}

/// Appends an array. `write` appends one item and says its type.
#[inline]
pub fn write_array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<ElementType, ValueError>,
) -> Result<ElementType, ValueError> {
    let (mut digits, mut items) = (itoa::Buffer::new(), items.into_iter().enumerate());
    write_document(out, |array| {
        items.try_for_each(|(index, item)| array.push_with(digits.format(index), |out| write(item, out)))
    })?;
    Ok(ElementType::Array)
}

/// Leaves room for a length, and says where.
#[inline(always)]
pub(super) fn begin(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len() - 4
}

#[inline(always)]
pub(super) fn set_length(start: usize, length: usize, out: &mut [u8]) {
    out[start..start + 4].copy_from_slice(&(length as u32).to_le_bytes());
}

#[inline(always)]
pub(super) fn end_document(start: usize, out: &mut Vec<u8>) {
    out.push(0);
    set_length(start, out.len() - start, out);
}

#[inline(always)]
pub(super) fn end_string(start: usize, out: &mut Vec<u8>) {
    out.push(0);
    set_length(start, out.len() - start - 4, out);
}

#[inline(always)]
pub(super) fn field(
    name: &str,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<ElementType, Fault>,
) -> Result<(), Fault> {
    let tag = out.len();
    out.push(0);
    let kind = c_string(name.as_bytes(), out).and_then(|()| write(out));
    out[tag] = kind.map_err(|fault| fault.in_field(&name.replace('\0', "\\0")))? as u8;
    Ok(())
}

#[inline(always)]
pub(super) fn item(
    index: usize,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<ElementType, Fault>,
) -> Result<(), Fault> {
    let tag = out.len();
    if index < 10 {
        out.extend_from_slice(&[0, b'0' + index as u8, 0]);
    } else {
        out.push(0);
        text::integer(index, out);
        out.push(0);
    }
    out[tag] = write(out).map_err(|fault| fault.in_item(index))? as u8;
    Ok(())
}

#[inline(always)]
pub(super) fn c_string(text: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    if text.contains(&0) {
        return Err(holds_nul());
    }
    out.extend_from_slice(text);
    out.push(0);
    Ok(())
}

#[cold]
pub(super) fn holds_nul() -> Fault {
    fault("BSON allows no NUL character in a field's name or a regular expression; take it out")
}

#[inline]
pub(super) fn string(text: &[u8], out: &mut Vec<u8>) {
    let start = begin(out);
    out.extend_from_slice(text);
    end_string(start, out);
}

/// `write` appends the data.
pub(super) fn binary(
    subtype: u8,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>,
) -> Result<ElementType, Fault> {
    let start = begin(out);
    out.push(subtype);
    let inner = (subtype == OLD_BINARY).then(|| begin(out));
    write(out)?;
    if let Some(inner) = inner {
        set_length(inner, out.len() - inner - 4, out);
    }
    set_length(start, out.len() - start - 5, out);
    Ok(ElementType::Binary)
}

#[inline(always)]
pub(super) fn fixed<const N: usize>(kind: ElementType, bytes: [u8; N], out: &mut Vec<u8>) -> ElementType {
    out.extend_from_slice(&bytes);
    kind
}

/// Checks what has been appended since `start`, which also keeps every length within its 31 bits.
#[inline(always)]
pub(super) fn within_limit(start: usize, out: &[u8]) -> Result<(), Fault> {
    if out.len() - start < MAX_BYTES { Ok(()) } else { Err(too_large()) }
}

#[cold]
fn too_large() -> Fault {
    fault(format_args!("the value needs more than {} MiB as BSON; MongoDB stores at most 16 MiB", MAX_BYTES >> 20))
}
