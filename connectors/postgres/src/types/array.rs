//! The text of arrays.

use std::borrow::Cow;

use lockgate_schemas::{ByteString, Value};

use super::PgType;

/// `None` for an array with several dimensions (`{{1},{2}}`) or one that does not start at 1
/// (`[3:4]={1,2}`): a plain list would drop its shape.
pub(super) fn parse(text: &ByteString, element: &PgType, delimiter: u8) -> Option<Vec<Value>> {
    let mut rest = text.strip_prefix('{')?.strip_suffix('}')?;
    let mut items = Vec::new();
    while !rest.is_empty() {
        let (item, after) = match rest.as_bytes()[0] {
            b'{' => return None,
            b'"' => match unquote(rest)? {
                (Cow::Borrowed(item), after) => (element.decode(text.slice_ref(item)), after),
                (Cow::Owned(item), after) => (element.decode(item.into()), after),
            },
            _ => match rest.split_at_checked(memchr::memchr(delimiter, rest.as_bytes()).unwrap_or(rest.len()))? {
                ("NULL", after) => (Value::Null, after),
                (item, after) => (element.decode(text.slice_ref(item)), after),
            },
        };
        if matches!(item, Value::Unfit(_)) {
            return None;
        }
        items.push(item);
        rest = if after.is_empty() { after } else { after.strip_prefix(char::from(delimiter))? };
    }
    Some(items)
}

/// The double-quoted, backslash-escaped string that `text` starts with, and what follows it.
pub(crate) fn unquote(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut rest = text.strip_prefix('"')?;
    let mut unescaped = String::new();
    loop {
        let stop = memchr::memchr2(b'"', b'\\', rest.as_bytes())?;
        let (run, after) = (&rest[..stop], &rest[stop + 1..]);
        if rest.as_bytes()[stop] == b'"' {
            return Some((if unescaped.is_empty() { run.into() } else { (unescaped + run).into() }, after));
        }
        let mut characters = after.chars();
        unescaped.push_str(run);
        unescaped.push(characters.next()?);
        rest = characters.as_str();
    }
}
