//! The values that begin with a word or a slash: JSON's three, and those of the MongoDB shell.
//!
//! `ISODate()` and `ObjectId()` need their argument, since a text must mean the same each time that it is read.

use bson::spec::ElementType;

use super::tokens::Tokens;
use super::wrapper;
use crate::bson::writer::{self, fixed};
use crate::error::{Fault, fault};

/// Reads what is between the parentheses.
type Arguments = fn(&mut Tokens<'_>, &mut Vec<u8>) -> Result<ElementType, Fault>;

pub(super) fn read(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    if tokens.peek() == Some(b'/') {
        let (pattern, options) = tokens.slashed()?;
        return wrapper::regular_expression(pattern, options, out);
    }
    let start = *tokens;
    let name = match tokens.word() {
        b"true" => return Ok(fixed(ElementType::Boolean, [1], out)),
        b"false" => return Ok(fixed(ElementType::Boolean, [0], out)),
        b"null" => return Ok(ElementType::Null),
        b"undefined" => return Ok(ElementType::Undefined),
        b"NaN" => return Ok(fixed(ElementType::Double, f64::NAN.to_le_bytes(), out)),
        b"Infinity" => return Ok(fixed(ElementType::Double, f64::INFINITY.to_le_bytes(), out)),
        b"new" => tokens.word(),
        name => name,
    };
    let arguments = constructor(name).ok_or_else(|| start.expected("a value"))?;
    if matches!(name, b"MinKey" | b"MaxKey") && tokens.peek() != Some(b'(') {
        return arguments(tokens, out);
    }
    tokens.expect(b'(')?;
    let kind = arguments(tokens, out)?;
    tokens.expect(b')').map(|()| kind)
}

fn constructor(name: &[u8]) -> Option<Arguments> {
    Some(match name {
        b"ObjectId" => |tokens, out| Ok(fixed(ElementType::ObjectId, wrapper::object_id(tokens)?, out)),
        b"ISODate" | b"Date" => wrapper::date,
        b"NumberInt" => wrapper::int,
        b"NumberLong" => wrapper::long,
        b"NumberDecimal" => wrapper::decimal,
        b"UUID" => wrapper::uuid,
        b"MinKey" => |_, _| Ok(ElementType::MinKey),
        b"MaxKey" => |_, _| Ok(ElementType::MaxKey),
        b"Timestamp" => |tokens, out| {
            let seconds = wrapper::half(tokens)?;
            tokens.expect(b',')?;
            Ok(wrapper::timestamp((seconds, wrapper::half(tokens)?), out))
        },
        b"BinData" => |tokens, out| {
            let subtype = wrapper::subtype(tokens)?;
            tokens.expect(b',')?;
            wrapper::base64(subtype, &tokens.string()?, out)
        },
        b"HexData" => |tokens, out| {
            let subtype = wrapper::subtype(tokens)?;
            tokens.expect(b',')?;
            writer::binary(subtype, out, |out| {
                out.extend(hex::decode(tokens.string()?).map_err(|_| fault("expected pairs of hexadecimal digits"))?);
                Ok(())
            })
        },
        b"RegExp" => |tokens, out| {
            let pattern = tokens.string()?;
            let options = if tokens.eat(b',') { tokens.string()? } else { Default::default() };
            wrapper::regular_expression(&pattern, &options, out)
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::bson::read_option_json;

    #[test]
    fn no_shell_syntax_panics() {
        let samples = [
            "{_id: ObjectId('65e0a1b2c3d4e5f601234567'), at: ISODate('2024-02-29T10:00:00.250+01:00'), é: null,}",
            "[HexData(0, '01ff'), BinData(2, 'AQ=='), UUID('3b241101-e2bb-4255-8caf-4136c566a962'), Timestamp(7, 1)]",
            "[NumberInt(7), NumberLong('-9'), NumberDecimal('1.50E+3'), -Infinity, NaN, 1.5e3]",
            "[new Date(-1), MinKey, MaxKey(), undefined, true]",
            r"{$match: {a: /^b\/c/i, 'd.e': RegExp('\u00e9\\.', 'm'), f: {$regex: 'g', $options: ''}, h: {$date: 1}}}",
        ];
        lockgate_fuzz::text(&samples, 5000, |text| read_option_json(text).map(|value| value.describe()).is_ok());
    }
}
