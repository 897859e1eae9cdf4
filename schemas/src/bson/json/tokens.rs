//! The tokens of JSON, and of the MongoDB shell's looser spelling of it.

use std::borrow::Cow;
use std::fmt::Display;

use super::scan;
use crate::bson::layout::not_utf8;
use crate::error::{Fault, fault};

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    rest: &'a [u8],
    /// Of the whole text.
    length: usize,
}

pub(super) enum Number {
    Integer(i64),
    Double(f64),
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text, length: text.len() }
    }

    #[cold]
    pub fn expected(&self, what: impl Display) -> Fault {
        match self.rest {
            [] => fault(format_args!("invalid JSON: expected {what}, but the text ends")),
            rest => fault(format_args!("invalid JSON: expected {what} after byte {}", self.length - rest.len())),
        }
    }

    /// Skips white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    #[inline(always)]
    pub fn eat(&mut self, mark: u8) -> bool {
        self.peek() == Some(mark) && self.rest.split_off_first().is_some()
    }

    #[inline(always)]
    pub fn expect(&mut self, mark: u8) -> Result<(), Fault> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(format_args!("`{}`", char::from(mark)))) }
    }

    #[inline(always)]
    pub fn at_string(&mut self) -> bool {
        matches!(self.peek(), Some(b'"' | b'\''))
    }

    /// Whether a key follows whose first character is a `$` that is not escaped.
    #[inline(always)]
    pub fn at_dollar(&mut self) -> bool {
        self.peek();
        matches!(self.rest, [b'"' | b'\'', b'$', ..] | [b'$', ..])
    }

    /// A name with no quotes; empty if there is none.
    pub fn word(&mut self) -> &'a [u8] {
        self.peek();
        self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..))
    }

    #[inline(always)]
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|byte| wanted(**byte)).count())
    }

    #[inline(always)]
    fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        taken
    }

    /// The usual string: in double quotes, all printable ASCII, and with no escapes.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a [u8]> {
        self.peek();
        let inside = self.rest.strip_prefix(b"\"")?;
        let (text, rest) = inside.split_at(scan::printable(inside, b'"'));
        self.rest = rest.strip_prefix(b"\"")?;
        Some(text)
    }

    /// A string, which is UTF-8.
    #[inline]
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>, Fault> {
        if let Some(text) = self.plain_string() {
            return Ok(text.into());
        }
        let mut text = Vec::new();
        self.append_string(&mut text).map(|()| text.into())
    }

    /// A key, in quotes or not, and its colon.
    #[inline]
    pub fn key(&mut self) -> Result<Cow<'a, [u8]>, Fault> {
        let name = if self.at_string() { self.string()? } else { self.bare_key()?.into() };
        self.expect(b':').map(|()| name)
    }

    pub fn bare_key(&mut self) -> Result<&'a [u8], Fault> {
        match self.word() {
            [] => Err(self.expected("a field's name")),
            name => utf8(name),
        }
    }

    #[inline]
    pub fn append_string(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let Some(quote @ (b'"' | b'\'')) = self.peek() else { return Err(self.expected("a string")) };
        self.take(1);
        let (start, mut ascii) = (out.len(), true);
        loop {
            let run = if ascii { scan::printable(self.rest, quote) } else { scan::unescaped(self.rest, quote) };
            out.extend_from_slice(self.take(run));
            match self.rest.split_off_first() {
                None => return Err(self.expected("a closing quote")),
                Some(b'\\') => self.unescape(out)?,
                Some(byte) if *byte == quote => return if ascii { Ok(()) } else { utf8(&out[start..]).map(drop) },
                Some(byte) => {
                    out.push(*byte);
                    ascii = false;
                }
            }
        }
    }

    fn unescape(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let byte = match self.rest.split_off_first() {
            Some(same @ (b'"' | b'\'' | b'\\' | b'/')) => *same,
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'u') => {
                let character = self.character().ok_or_else(|| self.expected("a whole character after `\\u`"))?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                return Ok(());
            }
            _ => return Err(self.expected("an escape (a backslash itself is written twice)")),
        };
        out.push(byte);
        Ok(())
    }

    fn character(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        char::from_u32(first.into()).or_else(|| {
            self.rest = self.rest.strip_prefix(b"\\u")?;
            char::decode_utf16([first, self.code_unit()?]).next()?.ok()
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        from_hex(self.rest.split_off(..4)?).map(u16::from_be_bytes)
    }

    /// What lies between the slashes of `/pattern/`, escapes and all, and the letters that follow.
    pub fn slashed(&mut self) -> Result<(&'a [u8], &'a [u8]), Fault> {
        self.expect(b'/')?;
        let mut escaped = false;
        let end = self.rest.iter().position(|byte| {
            let closes = !escaped && *byte == b'/';
            escaped = !escaped && *byte == b'\\';
            closes
        });
        let pattern = utf8(self.take(end.ok_or_else(|| self.expected("a pattern with a closing `/`"))?))?;
        self.take(1);
        Ok((pattern, self.take_while(|byte| byte.is_ascii_alphabetic())))
    }

    /// The characters that a number may have, unchecked.
    #[inline]
    pub fn numeral(&mut self) -> &'a [u8] {
        self.peek();
        self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
    }

    /// An integer unless it has a fraction or an exponent.
    #[inline]
    pub fn number(&mut self) -> Result<Number, Fault> {
        let start = *self;
        let numeral = self.numeral();
        let size = numeral.strip_prefix(b"-").unwrap_or(numeral);
        match size.split_at(size.iter().take_while(|byte| byte.is_ascii_digit()).count()) {
            ([], []) if numeral == b"-" && self.word() == b"Infinity" => Ok(Number::Double(f64::NEG_INFINITY)),
            ([] | [b'0', _, ..], _) | (_, [b'.'] | [b'.', b'e' | b'E', ..]) => Err(start.expected("a number")),
            (_, []) => integer(numeral).map(Number::Integer).ok_or_else(|| {
                fault("the integer does not fit in 64 bits; write it as {\"$numberDecimal\": \"…\"}, or as a string")
            }),
            _ => double(numeral).map(Number::Double),
        }
    }
}

fn utf8(text: &[u8]) -> Result<&[u8], Fault> {
    crate::utf8::borrowed(text).map(str::as_bytes).map_err(|_| not_utf8())
}

#[inline]
pub(super) fn integer(numeral: &[u8]) -> Option<i64> {
    let (negative, digits) = match numeral {
        [b'-', digits @ ..] => (true, digits),
        [b'+', digits @ ..] | digits => (false, digits),
    };
    let add = |sum: u64, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
    let size = digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())?;
    if negative { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

/// Also NaN and the infinities, by name.
pub(super) fn double(numeral: &[u8]) -> Result<f64, Fault> {
    match crate::utf8::borrowed(numeral).ok().and_then(|text| text.parse::<f64>().ok()) {
        Some(number) if number.is_finite() || !numeral.iter().any(u8::is_ascii_digit) => Ok(number),
        Some(_) => Err(fault("the number is too large for a double; write it as {\"$numberDecimal\": \"…\"}")),
        None => Err(fault("invalid JSON: expected a number")),
    }
}

pub(super) fn from_hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).ok().map(|()| bytes)
}
