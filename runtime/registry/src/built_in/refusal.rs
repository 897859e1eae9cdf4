use lockgate_connector::Error;
use lockgate_schemas::avro::{Compatibility, Incompatibility};

use super::Mode;
use crate::references::Reference;

/// Why the built-in registry does not do as asked.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub code: Code,
    pub message: String,
}

/// Confluent's error codes. The first three digits are the HTTP status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    BadRequest = 400,
    MethodNotAllowed = 405,
    Incompatible = 409,
    TooLarge = 413,
    UnsupportedMediaType = 415,
    Unsupported = 422,
    SubjectNotFound = 40401,
    VersionNotFound = 40402,
    SchemaNotFound = 40403,
    SubjectAlreadyDeleted = 40404,
    SubjectNotYetDeleted = 40405,
    VersionAlreadyDeleted = 40406,
    VersionNotYetDeleted = 40407,
    NoSubjectConfig = 40408,
    NoSubjectMode = 40409,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    InvalidLevel = 42203,
    InvalidMode = 42204,
    NotPermitted = 42205,
    StillInUse = 42206,
    IdMismatch = 42207,
    InvalidSubject = 42208,
    StoreFailed = 50001,
    StoreUnavailable = 50002,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into() }
    }
}

impl Refusal {
    pub fn invalid_schema(cause: String) -> Self {
        Code::InvalidSchema.because(format!("invalid schema: {cause}"))
    }

    pub fn interrupted(cause: impl std::fmt::Display) -> Self {
        Code::StoreUnavailable.because(format!("the schema registry was interrupted: {cause}"))
    }

    pub fn missing_reference(reference: &Reference) -> Self {
        let name = &reference.name;
        Code::InvalidSchema
            .because(format!("the reference {name} is to {reference}, which is missing; register it first"))
    }

    /// An empty `subject` stands for the registry as a whole.
    pub fn wrong_mode(subject: &str, mode: Mode, needed: Mode) -> Self {
        let what = if subject.is_empty() { "the registry".to_owned() } else { format!("subject {subject}") };
        let path =
            if subject.is_empty() || mode == Mode::ReadOnlyOverride { String::new() } else { format!("/{subject}") };
        Code::NotPermitted
            .because(format!("{what} is in {mode} mode; for this, PUT {{\"mode\": \"{needed}\"}} to /mode{path}"))
    }

    pub fn incompatible(subject: &str, level: Compatibility, reasons: &[Incompatibility]) -> Self {
        let reasons: Vec<_> = reasons.iter().map(|reason| format!("[{reason}]")).collect();
        Code::Incompatible.because(format!(
            "the schema is incompatible with an earlier one of subject {subject}, under {level}: {}. If its readers \
             are ready for that, PUT {{\"compatibility\": \"NONE\"}} to /config/{subject}",
            reasons.join(", ")
        ))
    }
}

impl From<lockgate_log::Error> for Refusal {
    fn from(error: lockgate_log::Error) -> Self {
        let code = match error {
            lockgate_log::Error::Transient(_) => Code::StoreUnavailable,
            lockgate_log::Error::Fatal(_) => Code::StoreFailed,
        };
        code.because(format!("cannot reach the schema registry's store: {error}"))
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::interrupted(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal.code {
            Code::StoreUnavailable => Self::Transient(refusal.message),
            _ => Self::Fatal(refusal.message),
        }
    }
}
