//! Finds the end of a run of ordinary text, eight bytes at a time.
//!
//! Each test sets the top bit of the bytes that it matches. A borrow or carry can also set it in
//! later bytes, never in earlier ones, so the first is right.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const TOPS: u64 = ONES << 7;

#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word
}

#[inline(always)]
fn syntax(word: u64, quote: u8) -> u64 {
    below(word, b' ') | below(word ^ (ONES * u64::from(quote)), 1) | below(word ^ (ONES * u64::from(b'\\')), 1)
}

/// How many bytes come before the first control character, `quote` or backslash.
#[inline(always)]
pub(super) fn unescaped(bytes: &[u8], quote: u8) -> usize {
    run(bytes, |word| syntax(word, quote))
}

/// Like [`unescaped`], but it also stops at DEL and at all that is not ASCII.
#[inline(always)]
pub(super) fn printable(bytes: &[u8], quote: u8) -> usize {
    run(bytes, |word| syntax(word, quote) | word | word.wrapping_add(ONES))
}

/// The last character whose first byte is 0xC9.
pub(super) const LAST_LATIN: char = '\u{27f}';

/// Like [`printable`], but in valid UTF-8 it passes the letters from U+00C0 to [`LAST_LATIN`] too.
#[inline(always)]
pub(super) fn latin(bytes: &[u8]) -> usize {
    let equal = |word, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let from_0xca = |word: u64| word & ((word & !TOPS) + ONES * (0x100 - 0xca));
    run(bytes, |word| syntax(word, b'"') | equal(word, 0x7f) | equal(word, 0xc2) | from_0xca(word))
}

#[inline(always)]
fn run(bytes: &[u8], stops: impl Fn(u64) -> u64) -> usize {
    let first_stop = |word| (stops(word) & TOPS).trailing_zeros() as usize / 8;
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let stop = first_stop(u64::from_le_bytes(*word));
        if stop < 8 {
            return index * 8 + stop;
        }
    }
    // The zeros that fill up the last word are stops.
    let last = match bytes.last_chunk() {
        Some(last) => u64::from_le_bytes(*last).unbounded_shr(64 - 8 * tail.len() as u32),
        None => tail.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    words.len() * 8 + first_stop(last)
}
