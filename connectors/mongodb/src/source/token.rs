//! Places in a change stream.
//!
//! The `_data` of a resume token is hexadecimal text that sorts as the events do, whatever was
//! watched, and that starts with the cluster time. So any token can be resumed from by its time,
//! leaving out the events up to it. The server itself resumes only from an event that the new stream
//! holds too, which fails once a list or pipeline has changed.

use mongodb::bson::{RawDocumentBuf, Timestamp, rawdoc};

/// Starts a token, as the type of its first part.
const TIMESTAMP_TAG: &str = "82";
const TERMINATOR: &str = "04";
/// Sorts after every digit. The server does not read a token that ends with it.
const AND_ALL_WITHIN: char = '~';
/// A token holds the document's key, which may be of any size. What comes before that is already unique.
const MAX_LENGTH: usize = 2048;

/// A cluster time is `seconds << 32 | increment`.
pub(super) fn timestamp(time: u64) -> Timestamp {
    Timestamp { time: (time >> 32) as u32, increment: time as u32 }
}

pub(super) fn cluster_time(timestamp: Timestamp) -> u64 {
    u64::from(timestamp.time) << 32 | u64::from(timestamp.increment)
}

/// The cluster time in a token's `_data`.
pub(super) fn time_in(data: &str) -> Option<u64> {
    u64::from_str_radix(data.strip_prefix(TIMESTAMP_TAG)?.get(..16)?, 16).ok()
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Token(String);

impl Token {
    /// After every event of that cluster time.
    pub fn after(time: u64) -> Self {
        Self(format!("{TIMESTAMP_TAG}{time:016X}{AND_ALL_WITHIN}"))
    }

    pub fn parse(data: &str) -> Option<Self> {
        (data.is_ascii() && time_in(data).is_some()).then(|| Self(data.to_owned()))
    }

    /// Of a token from the server. `is_whole` says that it has no field but `_data`.
    pub fn new(data: &str, is_whole: bool) -> Option<Self> {
        let token = Self::parse(data.get(..data.len().min(MAX_LENGTH))?)?;
        Some(if is_whole && data.len() <= MAX_LENGTH { token } else { token.widened() })
    }

    /// Also covers the event's fragments, whose tokens go on where its own ends.
    pub fn widened(&self) -> Self {
        let start = self.0.strip_suffix(AND_ALL_WITHIN).or_else(|| self.0.strip_suffix(TERMINATOR));
        Self(format!("{}{AND_ALL_WITHIN}", start.filter(|start| time_in(start).is_some()).unwrap_or(&self.0)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn time(&self) -> u64 {
        time_in(&self.0).expect("checked when it was made")
    }

    /// Whether the token with this `_data` is no later.
    pub fn covers(&self, data: &str) -> bool {
        data <= self.0.as_str()
    }

    /// `_data` that any driver can resume from with no gap. Where the token is none of the server's, it
    /// is the mark that the server gives out for the start of a cluster time, in its first version.
    pub fn for_others(&self) -> String {
        let time = match self.0.ends_with(AND_ALL_WITHIN) {
            false => return self.0.clone(),
            true if *self == Self::after(self.time()) => self.time().saturating_add(1),
            true => self.time(),
        };
        format!("{TIMESTAMP_TAG}{time:016X}2B0229296E{TERMINATOR}")
    }

    pub fn for_server(&self) -> Option<RawDocumentBuf> {
        (!self.0.ends_with(AND_ALL_WITHIN)).then(|| rawdoc! { "_data": self.0.as_str() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENT: &str = "826B38F2BB000000422B042C0100296E5A1004AB461E5F6964002B02000004";
    const ITS_FRAGMENT: &str = "826B38F2BB000000422B042C0100296E5A1004AB461E5F6964002B0200002B0204";
    const NEXT_IN_TRANSACTION: &str = "826B38F2BB000000422B042C01002B026E5A1004AB461E5F6964002B02000004";

    #[test]
    fn a_token_covers_its_own_event_however_that_is_split() {
        let token = Token::new(EVENT, true).unwrap();
        assert_eq!(token.time(), 0x6B38F2BB_00000042);
        assert!(token.for_server().is_some() && token.widened().for_server().is_none());
        assert!(token.widened().covers(ITS_FRAGMENT) && Token::new(ITS_FRAGMENT, true).unwrap().covers(EVENT));
        assert!(!token.widened().covers(NEXT_IN_TRANSACTION));
        assert!(Token::after(token.time()).covers(NEXT_IN_TRANSACTION));
        assert!(!Token::after(token.time() - 1).covers(EVENT));
    }

    #[test]
    fn a_token_is_bounded_whatever_the_key() {
        let long = format!("{}{}04", &EVENT[..50], "61".repeat(1 << 20));
        let token = Token::new(&long, true).unwrap();
        assert!(token.as_str().len() <= MAX_LENGTH + 1 && token.covers(&long) && !token.covers(NEXT_IN_TRANSACTION));
        assert_eq!(Token::parse("82é"), None);
    }
}
