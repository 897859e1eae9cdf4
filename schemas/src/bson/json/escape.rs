//! Strings as the Java driver spells them. It escapes by Unicode category, and sees a character
//! beyond U+FFFF as two surrogates.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, HirKind};

use super::scan;
use crate::bson::layout::not_utf8;
use crate::error::Fault;
use crate::utf8;

/// A bit for each character up to U+FFFF.
static ESCAPED: LazyLock<Box<[u64; 1024]>> = LazyLock::new(|| {
    let class = regex_syntax::parse(r#"["\\\p{C}\p{M}\p{Lm}\p{Zl}\p{Zp}]"#).expect("a valid class");
    let HirKind::Class(Class::Unicode(class)) = class.kind() else { unreachable!("a class of characters") };
    let mut bits = Box::new([0; 1024]);
    for code in class.iter().flat_map(|range| range.start() as usize..=(range.end() as usize).min(0xffff)) {
        bits[code / 64] |= 1 << (code % 64);
    }
    bits
});

#[inline(always)]
pub(super) fn quoted(text: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    out.push(b'"');
    unquoted(text, out)?;
    out.push(b'"');
    Ok(())
}

#[inline]
pub(super) fn unquoted(mut text: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    loop {
        let (plain, rest) = text.split_at(scan::printable(text, b'"'));
        out.extend_from_slice(plain);
        match rest {
            [] => return Ok(()),
            [ascii @ ..0x80, rest @ ..] => {
                escape(char::from(*ascii), out);
                text = rest;
            }
            _ => return beyond_ascii(rest, out),
        }
    }
}

fn beyond_ascii(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    let text = utf8::borrowed(bytes).map_err(|_| not_utf8())?;
    let escaped = &**ESCAPED;
    let (mut written, mut at) = (0, 0);
    while let Some(character) = text[at..].chars().next() {
        let (code, next) = (character as usize, at + character.len_utf8());
        if escaped.get(code / 64).is_none_or(|bits| bits >> (code % 64) & 1 == 1) {
            out.extend_from_slice(&bytes[written..at]);
            escape(character, out);
            written = next;
        }
        at = if character <= scan::LAST_LATIN { next + scan::latin(&bytes[next..]) } else { next };
    }
    out.extend_from_slice(&bytes[written..]);
    Ok(())
}

fn escape(character: char, out: &mut Vec<u8>) {
    let letter = match character {
        '"' | '\\' => character as u8,
        '\u{8}' => b'b',
        '\u{c}' => b'f',
        '\n' => b'n',
        '\r' => b'r',
        '\t' => b't',
        _ => {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let ([a, b], [c, d]) = (hex_digits((*unit >> 8) as u8), hex_digits(*unit as u8));
                out.extend_from_slice(&[b'\\', b'u', a, b, c, d]);
            }
            return;
        }
    };
    out.extend_from_slice(&[b'\\', letter]);
}

#[inline(always)]
pub(super) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_is_spelt_alike_wherever_it_stands() {
        let spelt = |text: &str| {
            let mut out = Vec::new();
            unquoted(text.as_bytes(), &mut out).map(|()| String::from_utf8(out).unwrap()).ok().unwrap()
        };
        for character in ('\0'..='\u{2100}').chain(['\u{ffff}', '😀']) {
            let alone = spelt(&character.to_string());
            for before in ["é", "éa", "ébcdéfghi", "ɿ"] {
                assert_eq!(spelt(&format!("{before}{character}z")), format!("{before}{alone}z"));
            }
        }
    }
}
