//! Extended JSON to BSON, in one pass.

use bson::spec::ElementType;

use super::tokens::{Number, Tokens};
use super::{shell, wrapper};
use crate::bson::layout::{deeper, in_field};
use crate::bson::writer::{self, fixed};
use crate::error::{Fault, whole_or_nothing};
use crate::{Bson, ValueError};

/// Appends any one value and says its type, or fails and appends nothing.
///
/// It reads legacy, canonical and relaxed JSON. Like the Java driver, it also takes the shell's
/// spelling: bare keys, single quotes, a last comma, `NaN`, `/pattern/i`, `ObjectId("…")` and so on.
/// An integer is an int if it fits, and otherwise a long; a fraction or an exponent makes a double.
pub fn read_json(text: &[u8], out: &mut Vec<u8>) -> Result<ElementType, ValueError> {
    whole_or_nothing(out, |out| {
        let (mut tokens, start) = (Tokens::new(text), out.len());
        let kind = value(&mut tokens, Level { depth: 0, start }, out)?;
        writer::within_limit(start, out)?;
        if tokens.peek().is_none() { Ok(kind) } else { Err(tokens.expected("nothing more")) }
    })
}

/// [`read_json`] for the value of an option.
pub fn read_option_json(text: &str) -> Result<Bson, ValueError> {
    let mut bytes = Vec::new();
    read_json(text.as_bytes(), &mut bytes).map(|kind| Bson::new(kind, bytes.into()))
}

/// What the limits on nesting and size are checked by.
#[derive(Clone, Copy)]
pub(super) struct Level {
    depth: usize,
    /// Of the outermost value, in the output.
    start: usize,
}

impl Level {
    fn inside(self) -> Result<Self, Fault> {
        Ok(Self { depth: deeper(self.depth)?, ..self })
    }
}

#[inline]
fn value(tokens: &mut Tokens<'_>, level: Level, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    match tokens.peek() {
        Some(b'"' | b'\'') => string(tokens, out).map(|()| ElementType::String),
        Some(b'-' | b'0'..=b'9') => Ok(match tokens.number()? {
            Number::Integer(number) => match i32::try_from(number) {
                Ok(small) => fixed(ElementType::Int32, small.to_le_bytes(), out),
                Err(_) => fixed(ElementType::Int64, number.to_le_bytes(), out),
            },
            Number::Double(number) => fixed(ElementType::Double, number.to_le_bytes(), out),
        }),
        Some(b'{') => {
            let mut inside = *tokens;
            if inside.eat(b'{')
                && inside.at_dollar()
                && let Some(kind) = wrapper::read(&mut inside, level, out)?
            {
                *tokens = inside;
                return Ok(kind);
            }
            document(tokens, level, out).map(|()| ElementType::EmbeddedDocument)
        }
        Some(b'[') => array(tokens, level, out).map(|()| ElementType::Array),
        _ => shell::read(tokens, out),
    }
}

#[inline]
pub(super) fn string(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    let start = writer::begin(out);
    tokens.append_string(out)?;
    writer::end_string(start, out);
    Ok(())
}

pub(super) fn document(tokens: &mut Tokens<'_>, level: Level, out: &mut Vec<u8>) -> Result<(), Fault> {
    let level = level.inside()?;
    list(tokens, *b"{}", level, out, |tokens, _, out| {
        let tag = out.len();
        out.push(0);
        name(tokens, out)?;
        let end = out.len();
        out.push(0);
        match tokens.expect(b':').and_then(|()| value(tokens, level, out)) {
            Ok(kind) => out[tag] = kind as u8,
            Err(fault) => return Err(in_field(fault, &out[tag + 1..end])),
        }
        Ok(())
    })
}

#[inline]
fn name(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    let start = out.len();
    if let Some(name) = tokens.plain_string() {
        out.extend_from_slice(name);
    } else if tokens.at_string() {
        tokens.append_string(out)?;
        if out[start..].contains(&0) {
            return Err(writer::holds_nul());
        }
    } else {
        out.extend_from_slice(tokens.bare_key()?);
    }
    Ok(())
}

fn array(tokens: &mut Tokens<'_>, level: Level, out: &mut Vec<u8>) -> Result<(), Fault> {
    let level = level.inside()?;
    list(tokens, *b"[]", level, out, |tokens, index, out| writer::item(index, out, |out| value(tokens, level, out)))
}

#[inline(always)]
fn list(
    tokens: &mut Tokens<'_>,
    [open, close]: [u8; 2],
    level: Level,
    out: &mut Vec<u8>,
    element: impl Fn(&mut Tokens<'_>, usize, &mut Vec<u8>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    tokens.expect(open)?;
    let (start, mut index) = (writer::begin(out), 0);
    while !tokens.eat(close) {
        element(tokens, index, out)?;
        writer::within_limit(level.start, out)?;
        if !tokens.eat(b',') && tokens.peek() != Some(close) {
            return Err(tokens.expected(format_args!("`,` or `{}`", char::from(close))));
        }
        index += 1;
    }
    writer::end_document(start, out);
    Ok(())
}
