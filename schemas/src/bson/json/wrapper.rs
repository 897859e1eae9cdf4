//! The objects that stand for a value of another type, such as `{"$oid": "…"}`.
//!
//! The first key decides, or the first two where one alone is also a query operator. Whatever
//! [`read`] would not leave alone, [`is_misread`] must have the writer escape.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bson::spec::ElementType;

use super::date;
use super::read::{self, Level};
use super::tokens::{self, Tokens, from_hex};
use crate::bson::decimal128;
use crate::bson::writer::{self, fixed};
use crate::error::{Fault, fault};

const UUID_SUBTYPE: u8 = 4;

/// Reads what follows a wrapper's first key, up to its closing brace.
type Reader = fn(&mut Tokens<'_>, Level, &mut Vec<u8>) -> Result<ElementType, Fault>;

#[inline]
fn reader(key: &[u8]) -> Option<Reader> {
    Some(match key {
        b"$oid" => |tokens, _, out| Ok(fixed(ElementType::ObjectId, object_id(tokens)?, out)),
        b"$date" => |tokens, _, out| date(tokens, out),
        b"$numberInt" => |tokens, _, out| int(tokens, out),
        b"$numberLong" => |tokens, _, out| long(tokens, out),
        b"$numberDecimal" => |tokens, _, out| decimal(tokens, out),
        b"$numberDouble" => {
            |tokens, _, out| Ok(fixed(ElementType::Double, tokens::double(&tokens.string()?)?.to_le_bytes(), out))
        }
        b"$binary" => |tokens, _, out| {
            let (data, subtype) = both(tokens, ("base64", Tokens::string), ("subType", subtype))?;
            base64(subtype, &data, out)
        },
        b"$uuid" => |tokens, _, out| uuid(tokens, out),
        b"$timestamp" => |tokens, _, out| Ok(timestamp(both(tokens, ("t", half), ("i", half))?, out)),
        b"$regularExpression" => |tokens, _, out| {
            let (pattern, options) = both(tokens, ("pattern", Tokens::string), ("options", Tokens::string))?;
            regular_expression(&pattern, &options, out)
        },
        b"$dbPointer" => |tokens, _, out| {
            let id = |tokens: &mut Tokens<'_>| only(tokens, "$oid", object_id);
            let (namespace, id) = both(tokens, ("$ref", Tokens::string), ("$id", id))?;
            writer::string(&namespace, out);
            Ok(fixed(ElementType::DbPointer, id, out))
        },
        b"$symbol" => |tokens, _, out| read::string(tokens, out).map(|()| ElementType::Symbol),
        b"$code" => code,
        b"$undefined" => |tokens, _, _| constant(tokens, "true", ElementType::Undefined),
        b"$minKey" => |tokens, _, _| constant(tokens, "1", ElementType::MinKey),
        b"$maxKey" => |tokens, _, _| constant(tokens, "1", ElementType::MaxKey),
        _ => return None,
    })
}

/// The other key of a legacy wrapper that has two.
fn partner(key: &[u8]) -> Option<&'static [u8]> {
    Some(match key {
        b"$binary" => b"$type",
        b"$type" => b"$binary",
        b"$regex" => b"$options",
        b"$options" => b"$regex",
        _ => return None,
    })
}

pub(in crate::bson) fn opens_wrapper(key: &[u8]) -> bool {
    reader(key).is_some()
}

pub(in crate::bson) fn is_wrapper_pair(first: &[u8], second: &[u8]) -> bool {
    partner(first) == Some(second) || (first, second) == (b"$code", b"$scope")
}

/// Whether a document's first or second key would make it a wrapper.
pub(super) fn is_misread(index: usize, previous: &[u8], key: &[u8]) -> bool {
    if index == 0 { opens_wrapper(key) } else { !opens_wrapper(previous) && partner(previous) == Some(key) }
}

/// Reads from an object's first key to its end. `None`, with nothing appended, if it is a document.
pub(super) fn read(tokens: &mut Tokens<'_>, level: Level, out: &mut Vec<u8>) -> Result<Option<ElementType>, Fault> {
    let key = tokens.key()?;
    if let Some(partner) = partner(&key)
        && tokens.peek() != Some(b'{')
    {
        return legacy_pair(tokens, &key, partner, out);
    }
    let Some(reader) = reader(&key) else { return Ok(None) };
    let kind = reader(tokens, level, out)?;
    if tokens.eat(b'}') {
        return Ok(Some(kind));
    }
    let key = String::from_utf8_lossy(&key);
    Err(tokens.expected(format_args!("`}}` to end `{key}` (if that is a field's name, write its `$` as \\u0024)")))
}

fn legacy_pair(
    tokens: &mut Tokens<'_>,
    key: &[u8],
    partner: &[u8],
    out: &mut Vec<u8>,
) -> Result<Option<ElementType>, Fault> {
    // Steps over a member's value, and says where it was.
    fn skip<'a>(tokens: &mut Tokens<'a>, key: &[u8]) -> Option<Tokens<'a>> {
        let start = *tokens;
        let found =
            if tokens.at_string() { tokens.string().is_ok() } else { key == b"$type" && !tokens.numeral().is_empty() };
        found.then_some(start)
    }
    let members = skip(tokens, key).and_then(|first| {
        let paired = tokens.eat(b',') && tokens.at_dollar() && *tokens.key().ok()? == *partner;
        let second = paired.then(|| skip(tokens, partner))??;
        tokens.eat(b'}').then_some(if matches!(key, b"$binary" | b"$regex") {
            (first, second)
        } else {
            (second, first)
        })
    });
    let Some((mut main, mut detail)) = members else { return Ok(None) };
    match key {
        b"$binary" | b"$type" => base64(subtype(&mut detail)?, &main.string()?, out).map(Some),
        _ => regular_expression(&main.string()?, &detail.string()?, out).map(Some),
    }
}

fn named(tokens: &mut Tokens<'_>, name: &str) -> Result<(), Fault> {
    let start = *tokens;
    match tokens.key() {
        Ok(key) if *key == *name.as_bytes() => Ok(()),
        _ => Err(start.expected(format_args!("the key `{name}`"))),
    }
}

/// An object with just this member.
fn only<'a, T>(
    tokens: &mut Tokens<'a>,
    name: &str,
    read: impl FnOnce(&mut Tokens<'a>) -> Result<T, Fault>,
) -> Result<T, Fault> {
    tokens.expect(b'{')?;
    named(tokens, name)?;
    let value = read(tokens)?;
    tokens.expect(b'}').map(|()| value)
}

/// An object with just these two members, in either order.
fn both<'a, A, B>(
    tokens: &mut Tokens<'a>,
    (name_a, read_a): (&str, impl Fn(&mut Tokens<'a>) -> Result<A, Fault>),
    (name_b, read_b): (&str, impl Fn(&mut Tokens<'a>) -> Result<B, Fault>),
) -> Result<(A, B), Fault> {
    let (start, mut a, mut b) = (*tokens, None, None);
    let expected = || start.expected(format_args!("an object of `{name_a}` and `{name_b}`"));
    for mark in *b"{," {
        match tokens.eat(mark).then(|| tokens.key()).ok_or_else(expected)?? {
            key if *key == *name_a.as_bytes() => a = Some(read_a(tokens)?),
            key if *key == *name_b.as_bytes() => b = Some(read_b(tokens)?),
            _ => return Err(expected()),
        }
    }
    a.zip(b).filter(|_| tokens.eat(b'}')).ok_or_else(expected)
}

fn constant(tokens: &mut Tokens<'_>, word: &str, kind: ElementType) -> Result<ElementType, Fault> {
    let start = *tokens;
    if tokens.word() == word.as_bytes() { Ok(kind) } else { Err(start.expected(format_args!("`{word}`"))) }
}

fn code(tokens: &mut Tokens<'_>, level: Level, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    let code = tokens.string()?;
    if !tokens.eat(b',') {
        writer::string(&code, out);
        return Ok(ElementType::JavaScriptCode);
    }
    named(tokens, "$scope")?;
    let start = writer::begin(out);
    writer::string(&code, out);
    read::document(tokens, level, out)?;
    writer::set_length(start, out.len() - start, out);
    Ok(ElementType::JavaScriptCodeWithScope)
}

pub(super) fn object_id(tokens: &mut Tokens<'_>) -> Result<[u8; 12], Fault> {
    from_hex(&tokens.string()?).ok_or_else(|| fault("expected an ObjectId of 24 hexadecimal digits"))
}

/// In quotes or not.
fn integer<T: TryFrom<i64>>(tokens: &mut Tokens<'_>, range: &str) -> Result<T, Fault> {
    let number =
        if tokens.at_string() { tokens::integer(&tokens.string()?) } else { tokens::integer(tokens.numeral()) };
    number.and_then(|number| number.try_into().ok()).ok_or_else(|| fault(format_args!("expected an integer {range}")))
}

fn integer64(tokens: &mut Tokens<'_>) -> Result<i64, Fault> {
    integer(tokens, "that fits in 64 bits")
}

pub(super) fn int(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    Ok(fixed(ElementType::Int32, integer::<i32>(tokens, "that fits in 32 bits")?.to_le_bytes(), out))
}

pub(super) fn long(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    Ok(fixed(ElementType::Int64, integer64(tokens)?.to_le_bytes(), out))
}

pub(super) fn decimal(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    let numeral = if tokens.at_string() { tokens.string()? } else { tokens.numeral().into() };
    Ok(fixed(ElementType::Decimal128, decimal128::parse(&numeral)?, out))
}

pub(super) fn date(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    let millis = match tokens.peek() {
        Some(b'"' | b'\'') => date::parse(&tokens.string()?)?,
        Some(b'{') => only(tokens, "$numberLong", integer64)?,
        _ => integer(tokens, "of milliseconds since 1970, or a date in quotes")?,
    };
    Ok(fixed(ElementType::DateTime, millis.to_le_bytes(), out))
}

/// Of a timestamp. Older Java drivers write it with a sign.
pub(super) fn half(tokens: &mut Tokens<'_>) -> Result<u32, Fault> {
    let number = integer64(tokens)?;
    let bits = u32::try_from(number).or_else(|_| i32::try_from(number).map(i32::cast_unsigned));
    bits.map_err(|_| fault("expected an integer that fits in 32 bits"))
}

pub(super) fn timestamp((seconds, increment): (u32, u32), out: &mut Vec<u8>) -> ElementType {
    fixed(ElementType::Timestamp, (u64::from(seconds) << 32 | u64::from(increment)).to_le_bytes(), out)
}

/// Hexadecimal in quotes, and decimal without.
pub(super) fn subtype(tokens: &mut Tokens<'_>) -> Result<u8, Fault> {
    if !tokens.at_string() {
        return integer(tokens, "from 0 to 255 as the binary subtype");
    }
    let subtype = match &*tokens.string()? {
        [digit] => from_hex(&[b'0', *digit]),
        digits => from_hex(digits),
    };
    subtype.map(u8::from_be_bytes).ok_or_else(|| fault("expected a binary subtype from \"00\" to \"FF\""))
}

pub(super) fn base64(subtype: u8, digits: &[u8], out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    writer::binary(subtype, out, |out| {
        STANDARD_PAD_INDIFFERENT.decode_vec(digits, out).map_err(|_| fault("expected binary data in base64"))
    })
}

pub(super) fn uuid(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    let uuid = uuid::Uuid::try_parse_ascii(&tokens.string()?).map_err(|_| fault("expected a UUID"))?;
    writer::binary(UUID_SUBTYPE, out, |out| {
        out.extend_from_slice(uuid.as_bytes());
        Ok(())
    })
}

pub(super) fn regular_expression(pattern: &[u8], options: &[u8], out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    writer::c_string(pattern, out)?;
    writer::c_string(options, out).map(|()| ElementType::RegularExpression)
}
