//! Bytes as text. The standard check is slow for short names and for long text that is not all ASCII.

use bytes::Bytes;
use bytestring::ByteString;
pub use simdutf8::compat::Utf8Error;

#[inline]
pub fn borrowed(bytes: &[u8]) -> Result<&str, Utf8Error> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        return Ok(unsafe { str::from_utf8_unchecked(bytes) });
    }
    simdutf8::compat::from_utf8(bytes)
}

/// Keeps the buffer.
#[inline]
pub fn shared(bytes: Bytes) -> Result<ByteString, Utf8Error> {
    borrowed(&bytes)?;
    // SAFETY: they were just checked, and cannot change.
    Ok(unsafe { ByteString::from_bytes_unchecked(bytes) })
}
