//! What stands for a large value that an update left alone and the database did not send.

use lockgate_connector::Options;
use lockgate_schemas::Bytes;
use md5::{Digest, Md5};

pub const PLACEHOLDER: &str = "unavailable.value.placeholder";
pub const DEFAULT_PLACEHOLDER: &str = "__debezium_unavailable_value";

/// The bytes that [`PLACEHOLDER`] stands for.
pub fn read_placeholder(options: &Options) -> Bytes {
    let text = options.text(PLACEHOLDER);
    let Some(digits) = text.strip_prefix("hex:") else { return text.to_owned().into() };
    hex::decode(digits).ok().filter(|bytes| !bytes.is_empty()).map(Bytes::from).unwrap_or_else(|| {
        options.reject(PLACEHOLDER, "\"hex:\" must be followed by pairs of hexadecimal digits");
        DEFAULT_PLACEHOLDER.into()
    })
}

/// Its form in a UUID column: Java's `UUID.nameUUIDFromBytes`, which hashes the name without a namespace.
pub fn name_based_uuid(name: &[u8]) -> String {
    uuid::Builder::from_md5_bytes(Md5::digest(name).into()).into_uuid().to_string()
}
