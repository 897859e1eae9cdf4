//! Reads rows as `COPY` text, which spells values as the stream does, so one decoder serves both.

use std::ops::Range;
use std::pin::Pin;

use futures_util::TryStreamExt;
use lockgate_connector::{Error, Result};
use lockgate_schemas::{ByteString, Value, utf8};
use tokio_postgres::{Client, CopyOutStream};

use super::catalog::classify_read;
use crate::types::PgType;

pub(super) struct Copy {
    stream: Pin<Box<CopyOutStream>>,
    pub finished: bool,
}

impl Copy {
    pub async fn start(client: &Client, select: &str) -> Result<Self> {
        let stream = client.copy_out(&format!("COPY ({select}) TO STDOUT")).await.map_err(classify_read)?;
        Ok(Self { stream: Box::pin(stream), finished: false })
    }

    /// Gathers rows until there are `max_rows`, or they come to `max_bytes`. The server sends one
    /// message a row.
    pub async fn gather(&mut self, max_rows: usize, max_bytes: usize) -> Result<Rows> {
        let (mut text, mut count) = (Vec::new(), 0);
        while count < max_rows && text.len() < max_bytes {
            let Some(row) = self.stream.try_next().await.map_err(classify_read)? else {
                self.finished = true;
                break;
            };
            if count == 0 && row.len() < max_bytes {
                text.reserve((row.len() * 5 / 4).saturating_mul(max_rows).min(max_bytes + 2 * row.len()));
            }
            text.extend_from_slice(&row);
            count += 1;
        }
        Ok(Rows { text: utf8::shared(text.into()).map_err(|_| not_utf8())?, at: 0, count })
    }
}

pub(super) fn not_utf8() -> Error {
    Error::Fatal("the server sent text that is not UTF-8; mend the value, or the database's encoding".to_owned())
}

/// Sizes queries whose rows may be of any width, so that few rows are read in vain.
pub(super) struct Stride {
    pub rows: usize,
    max_rows: usize,
    max_bytes: usize,
}

impl Stride {
    pub fn new(max_rows: usize, max_bytes: usize) -> Self {
        Self { rows: max_rows.min(16), max_rows, max_bytes }
    }

    /// The first rows of `select`, which yields at most `asked`: as many as fit, and at least one.
    /// Also tells whether those are all.
    pub async fn read(&mut self, client: &Client, select: &str, asked: usize) -> Result<(Rows, bool)> {
        let mut copy = Copy::start(client, select).await?;
        // One more than can come, to meet the end. The client discards the rest of a dropped copy.
        let rows = copy.gather(asked + 1, self.max_bytes).await?;
        if let Some(width) = rows.text.len().checked_div(rows.count) {
            self.rows = (self.max_bytes / width * 3 / 4).clamp(1, self.max_rows.min(self.rows * 8));
        }
        Ok((rows, copy.finished))
    }
}

/// Whole rows, read cell by cell. The reader knows how many cells make a row.
#[derive(Clone)]
pub(super) struct Rows {
    text: ByteString,
    at: usize,
    pub count: usize,
}

impl Rows {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Steps over a cell. Gives its place, and whether it has a backslash.
    #[inline]
    fn advance(&mut self) -> (Range<usize>, bool) {
        let (bytes, start): (&[u8], _) = (self.text.as_bytes(), self.at.min(self.text.len()));
        let first = memchr::memchr3(b'\t', b'\n', b'\\', &bytes[start..]).map_or(bytes.len(), |found| start + found);
        let is_escaped = bytes.get(first) == Some(&b'\\');
        let end = match is_escaped {
            true => memchr::memchr2(b'\t', b'\n', &bytes[first..]).map_or(bytes.len(), |found| first + found),
            false => first,
        };
        self.at = end + 1;
        (start..end, is_escaped)
    }

    #[inline]
    fn text_at(&self, (place, is_escaped): (Range<usize>, bool)) -> Option<ByteString> {
        match &self.text[place.clone()] {
            _ if !is_escaped => Some(self.text.slice(place)),
            "\\N" => None,
            // A bytea starts this way, and has no other escape.
            text if text.starts_with("\\\\") && !text[2..].contains('\\') => {
                Some(self.text.slice(place.start + 1..place.end))
            }
            text => Some(unescape(text).into()),
        }
    }

    /// `None` is a null.
    pub fn cell(&mut self) -> Option<ByteString> {
        let cell = self.advance();
        self.text_at(cell)
    }

    #[inline]
    pub fn value(&mut self, ty: &PgType) -> Value {
        let (place, is_escaped) = self.advance();
        if !is_escaped
            && !ty.keeps_text()
            && let Some(value) = ty.parse(&self.text[place.clone()])
        {
            return value;
        }
        self.text_at((place, is_escaped)).map_or_else(|| ty.null(), |text| ty.decode(text))
    }

    /// The next cells, of columns that are never null.
    pub fn key(&mut self, columns: usize) -> Vec<String> {
        (0..columns).map(|_| self.cell().unwrap_or_default().into()).collect()
    }

    /// Skips what is left of a row, of which at least one cell is unread.
    pub fn skip_rest(&mut self) {
        let rest = self.text.as_bytes().get(self.at..).unwrap_or_default();
        self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len()) + 1;
    }
}

/// `COPY TO` writes no octal or hexadecimal escapes.
fn unescape(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\\') {
        plain.push_str(before);
        let mut rest = after.chars();
        plain.extend(rest.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            other => other,
        }));
        text = rest.as_str();
    }
    plain + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_unescaped_and_nulls_told_apart() {
        let text = "1\t\\N\t\\\\N\t\n\\\\x00\té\\t\\n\\r\\b\\f\\v\\\\é\t\\\\a\\\\\tskipped\tand this\nlast\n";
        let mut rows = Rows { text: text.into(), at: 0, count: 3 };
        let expected =
            [Some("1"), None, Some("\\N"), Some(""), Some("\\x00"), Some("é\t\n\r\u{8}\u{c}\u{b}\\é"), Some("\\a\\")];
        for cell in expected {
            assert_eq!(rows.cell().as_deref(), cell);
        }
        rows.skip_rest();
        assert_eq!(rows.key(2), ["last", ""]);
    }

    #[test]
    fn no_row_panics() {
        let types = [PgType::Int64, PgType::Bytea, PgType::Json, PgType::Date];
        lockgate_fuzz::text(&["1\t\\\\x00\té\\t\\\\\t\\N\n2\t\\N\t\t2024-02-29\n"], 5000, |text| {
            let mut rows = Rows { text: text.into(), at: 0, count: 2 };
            let values: Vec<_> = types.iter().chain(&types).map(|ty| rows.value(ty)).collect();
            rows.skip_rest();
            rows.key(2);
            !values.iter().any(|value| matches!(value, Value::Unfit(_)))
        });
    }
}
