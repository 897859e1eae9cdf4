//! Which faults can pass by themselves, and words for them that quote no value.

use lockgate_connector::Error;
use lockgate_schemas::clip_to;
use mongodb::error::{
    Error as DriverError, ErrorKind, RESUMABLE_CHANGE_STREAM_ERROR, RETRYABLE_ERROR, RETRYABLE_WRITE_ERROR,
    SYSTEM_OVERLOADED_ERROR, TRANSIENT_TRANSACTION_ERROR, WriteFailure,
};

pub const UNAUTHORIZED: i32 = 13;
/// Follows each layer that an error has passed on the server.
const CAUSED_BY: &str = " :: caused by :: ";

const PASSING_LABELS: [&str; 5] = [
    RESUMABLE_CHANGE_STREAM_ERROR,
    RETRYABLE_ERROR,
    RETRYABLE_WRITE_ERROR,
    SYSTEM_OVERLOADED_ERROR,
    TRANSIENT_TRANSACTION_ERROR,
];

/// Whether the server's error code tells of a state that ends without anyone changing a setting or a document.
pub fn can_pass(code: i32) -> bool {
    // A host or socket between two servers failed.
    matches!(code, 6 | 7 | 89 | 202 | 384 | 9001)
        // A member is shutting down, recovering or no longer primary, or none is.
        || matches!(code, 91 | 133 | 189 | 10058 | 10107 | 11600 | 11602 | 13435 | 13436)
        // A majority has not caught up, or a snapshot or signing key is not at hand.
        || matches!(code, 64 | 134 | 211 | 239 | 246)
        // The operation, its cursor or its plan was ended from outside.
        || matches!(code, 43 | 175 | 237 | 11601)
        // A lock, a conflict, a time limit, an overload or a full disk.
        || matches!(code, 24 | 46 | 50 | 112 | 117 | 262 | 462 | 14031)
        // Chunks or a database have moved between shards.
        || matches!(code, 63 | 150 | 234 | 249 | 13388)
}

/// The server's error code, if the server answered.
pub fn code(error: &DriverError) -> Option<i32> {
    match &*error.kind {
        ErrorKind::Command(failure) => Some(failure.code),
        ErrorKind::Write(WriteFailure::WriteConcernError(failure)) => Some(failure.code),
        ErrorKind::Write(WriteFailure::WriteError(failure)) => Some(failure.code),
        _ => None,
    }
}

/// The cause in a server's message, up to where it may quote the command or a document.
pub fn unquoted(message: &str) -> &str {
    let first_quote = message.find(['{', '[', '"']).into_iter().chain(message.find(" '")).min();
    let last_layer = message[..first_quote.unwrap_or(message.len())].rfind(CAUSED_BY);
    let cause = &message[last_layer.map_or(0, |at| at + CAUSED_BY.len())..];
    let value_starts = |at: &usize| match cause.as_bytes()[*at..] {
        [b'{' | b'[' | b'"' | b':', ..] | [b' ', b'\'' | b'-', ..] => true,
        // That one number is the server's own limit.
        [b' ', b'0'..=b'9', ..] => !cause[..*at].ends_with("nesting depth of"),
        _ => false,
    };
    let (words, rest) = cause.split_at((0..cause.len()).find(value_starts).unwrap_or(cause.len()));
    let rest = rest.split_once(". ").map_or(rest, |(sentence, _)| sentence);
    let operator = rest.trim_matches([':', ' ', '\'']).strip_prefix('$');
    if operator.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic())) {
        &cause[..words.len() + rest.len()]
    } else {
        words.trim_end()
    }
}

/// Whether the fault can pass, in words that hold no secret and no part of a document.
pub fn classify(error: DriverError) -> Error {
    let is_labelled = PASSING_LABELS.into_iter().any(|label| error.contains_label(label));
    // The error's own text would add the server's whole reply, which may quote documents.
    match &*error.kind {
        ErrorKind::Authentication { message, .. } => Error::Fatal(format!(
            "MongoDB refused the login ({message}); check the user, its password or certificate, and authSource"
        )),
        ErrorKind::ServerSelection { message, .. } => Error::Transient(format!(
            "no suitable MongoDB server answers; check the hosts, replicaSet and the TLS options. {message}"
        )),
        kind @ (ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } | ErrorKind::DnsResolve { .. }) => {
            Error::Transient(format!("MongoDB cannot be reached: {kind}"))
        }
        kind => {
            let cut = |message: &str| clip_to(unquoted(message), 200).into_owned();
            let text = match kind {
                ErrorKind::Command(failure) => {
                    let roles =
                        "; grant the user the read role for a source, or the readWrite role for a sink or an outbox";
                    let advice = if failure.code == UNAUTHORIZED { roles } else { "" };
                    format!("{} (MongoDB error {}, {}){advice}", cut(&failure.message), failure.code, failure.code_name)
                }
                ErrorKind::Write(WriteFailure::WriteConcernError(failure)) => {
                    format!("{} (MongoDB error {})", cut(&failure.message), failure.code)
                }
                ErrorKind::Write(WriteFailure::WriteError(failure)) => {
                    format!("{} (MongoDB error {})", cut(&failure.message), failure.code)
                }
                other => other.to_string(),
            };
            if is_labelled || code(&error).is_some_and(can_pass) { Error::Transient(text) } else { Error::Fatal(text) }
        }
    }
}

/// An error from making a client, which reads only its options and its certificate files.
pub(super) fn of_settings(error: DriverError) -> Error {
    match &*error.kind {
        ErrorKind::Io(cause) => Error::Fatal(format!("the worker cannot read tlsCertificateKeyFile: {cause}")),
        other => Error::Fatal(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_its_cause_and_no_value() {
        for (message, kept) in [
            ("not authorized on shop to execute command { find: 7 }", "not authorized on shop to execute command"),
            ("Error on shard 10.0.0.1:1 :: caused by :: Executor error :: caused by :: no cursor", "no cursor"),
            ("Executor error :: caused by :: Failed to parse 'é :: caused by :: pin' in $convert", "Failed to parse"),
            (
                "Conversion would overflow with no onError value: 1e99",
                "Conversion would overflow with no onError value",
            ),
            ("$ln's argument must be a positive number, but is -5", "$ln's argument must be a positive number, but is"),
            ("exceeds maximum nesting depth of 180", "exceeds maximum nesting depth of 180"),
            ("unknown time unit value: $2b$10$hash", "unknown time unit value"),
            ("unknown top level operator: $out. If you have a field name…", "unknown top level operator: $out"),
            ("Unrecognized pipeline stage name: '$mach'", "Unrecognized pipeline stage name: '$mach'"),
        ] {
            assert_eq!(unquoted(message), kept);
        }
    }
}
