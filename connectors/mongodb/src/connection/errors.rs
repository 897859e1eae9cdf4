//! Which faults can pass by themselves.

use lockgate_connector::Error;
use mongodb::error::{
    Error as DriverError, ErrorKind, RESUMABLE_CHANGE_STREAM_ERROR, RETRYABLE_ERROR, RETRYABLE_WRITE_ERROR,
    SYSTEM_OVERLOADED_ERROR, TRANSIENT_TRANSACTION_ERROR, WriteFailure,
};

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

/// Whether the fault can pass, in words that hold no secret.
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
            let text = match kind {
                ErrorKind::Command(failure) => {
                    format!("{} (MongoDB error {}, {})", failure.message, failure.code, failure.code_name)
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
