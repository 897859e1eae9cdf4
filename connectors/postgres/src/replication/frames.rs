//! The layout of the server's messages.

use bytes::{Buf, Bytes};
use lockgate_connector::Result;
use postgres_protocol::message::backend::COPY_DATA_TAG;

use crate::connection::Fault;

/// A tag and a length.
pub(super) const HEADER_BYTES: usize = 5;
/// Postgres builds each message in one allocation, and those end at 1 GB.
const MAX_MESSAGE_BYTES: usize = (1 << 30) + HEADER_BYTES;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Frame {
    /// One message of the output plug-in.
    Data {
        lsn: u64,
        payload: Bytes,
    },
    Keepalive {
        wal_end: u64,
        reply: bool,
    },
}

/// The frames of one read, which share its buffer. There may be none.
#[derive(Debug)]
pub(crate) struct Gulp {
    /// Another gulp is queued or comes shortly. A run of them always ends with one that says no.
    pub more: bool,
    pub(super) messages: Bytes,
}

impl Iterator for Gulp {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        loop {
            // The reader has checked every length, and hands over only whole messages.
            let (tag, length) = header(&self.messages).ok()??;
            let mut body = self.messages.split_to(length);
            body.advance(HEADER_BYTES);
            if tag == COPY_DATA_TAG {
                return Some(frame(body).ok_or_else(|| garbled("an unknown replication message").into()));
            }
        }
    }
}

fn frame(mut body: Bytes) -> Option<Frame> {
    if let Some((wal_end, reply)) = keepalive(&body) {
        return Some(Frame::Keepalive { wal_end, reply });
    }
    // 'w', the position, the end of the WAL and the server's clock come before the payload.
    let [b'w', rest @ ..] = body.first_chunk::<25>()? else { return None };
    let lsn = u64::from_be_bytes(*rest.first_chunk()?);
    body.advance(25);
    Some(Frame::Data { lsn, payload: body })
}

/// The position in a keepalive, and whether it asks for an answer.
pub(super) fn keepalive(body: &[u8]) -> Option<(u64, bool)> {
    let [b'k', rest @ .., reply] = body.first_chunk::<18>()? else { return None };
    Some((u64::from_be_bytes(*rest.first_chunk()?), *reply != 0))
}

/// The tag and whole length of the message that `bytes` starts with, once its header is there.
pub(super) fn header(bytes: &[u8]) -> Result<Option<(u8, usize)>, Fault> {
    let Some([tag, length @ ..]) = bytes.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
    match u32::from_be_bytes(*length) as usize + 1 {
        length @ HEADER_BYTES..=MAX_MESSAGE_BYTES => Ok(Some((*tag, length))),
        _ => Err(garbled("a message of impossible length")),
    }
}

pub(super) fn garbled(what: &str) -> Fault {
    Fault::Lasting(format!("the server sent {what}; check that the host and port are those of Postgres itself"))
}

pub(super) fn error_response(body: &[u8]) -> Fault {
    let field = |name: u8| {
        body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[name])).map(String::from_utf8_lossy)
    };
    let (code, message) = (field(b'C').unwrap_or_default(), field(b'M').unwrap_or_default());
    Fault::server(&code, &message, field(b'D').as_deref(), field(b'H').as_deref())
}

pub(super) fn data_row(mut body: Bytes) -> Result<Vec<Option<String>>, Fault> {
    let cut_short = || garbled("a row that is cut short");
    let columns = body.try_get_u16().map_err(|_| cut_short())?;
    let column = |_| {
        let Ok(length) = usize::try_from(body.try_get_i32().map_err(|_| cut_short())?) else { return Ok(None) };
        let text = String::from_utf8_lossy(body.get(..length).ok_or_else(cut_short)?).into_owned();
        body.advance(length);
        Ok(Some(text))
    };
    (0..columns).map(column).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let body = parts.concat();
        [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
    }

    #[test]
    fn a_gulp_yields_data_and_keepalives_and_skips_notices() {
        let messages = [
            message(b'd', &[b"w", &7_u64.to_be_bytes(), &[0; 16], b"row"]),
            message(b'N', &[b"Mnote\0\0"]),
            message(b'd', &[b"k", &9_u64.to_be_bytes(), &[0; 8], &[1]]),
            message(b'd', &[b"w"]),
        ];
        let mut gulp = Gulp { more: false, messages: messages.concat().into() };
        assert_eq!(gulp.next(), Some(Ok(Frame::Data { lsn: 7, payload: Bytes::from("row") })));
        assert_eq!(gulp.next(), Some(Ok(Frame::Keepalive { wal_end: 9, reply: true })));
        assert!(gulp.next().unwrap().is_err());
        assert_eq!(gulp.next(), None);
    }

    #[test]
    fn impossible_lengths_and_short_rows_are_refused() {
        assert!(header(b"HTTP/1.1 400").is_err());
        assert!(header(b"d\0\0\0\x03").is_err());
        assert!(data_row(Bytes::from_static(b"\0\x01\0\0\0\x09abc")).is_err());
        let row = data_row(Bytes::from_static(b"\0\x02\xff\xff\xff\xff\0\0\0\x01a")).unwrap();
        assert_eq!(row, [None, Some("a".to_owned())]);
    }

    #[test]
    fn no_message_panics() {
        let samples = [
            message(b'd', &[b"w", &7_u64.to_be_bytes(), &[0; 16], b"row"]),
            message(b'd', &[b"k", &9_u64.to_be_bytes(), &[0; 8], &[1]]),
            message(b'D', &[b"\0\x02\xff\xff\xff\xff\0\0\0\x01a"]),
            message(b'E', &[b"SERROR\0C42704\0Mno such slot\0Dit is gone.\0Hmake it\0\0"]),
        ];
        lockgate_fuzz::bytes(&samples.each_ref().map(Vec::as_slice), 5000, |bytes| {
            // Like the reader, this hands over only a whole message.
            let Ok(Some((tag, length))) = header(bytes) else { return false };
            let Some(whole) = bytes.get(..length).map(Bytes::copy_from_slice) else { return false };
            match tag {
                b'D' => data_row(whole.slice(HEADER_BYTES..)).is_ok(),
                b'E' => matches!(error_response(&whole[HEADER_BYTES..]), Fault::Server { .. }),
                _ => Gulp { more: false, messages: whole }.all(|frame| frame.is_ok()),
            }
        });
    }
}
