use lockgate_connector::Error;

use crate::config::scrub;

/// Why a request was not carried out. It is shown as it is, so another system's text is scrubbed on its way in.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// A connector's system could not be asked, so the request was not judged. Its config may be at fault.
    #[error("{0}")]
    Unanswered(String),
    /// The same request may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Failed(String),
}

/// For a fault of the worker's own log or registry, as opposed to one of the request.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Transient(cause) => Self::Unavailable(scrub(&cause)),
            Error::Fatal(cause) | Error::Record(cause) => Self::Failed(scrub(&cause)),
        }
    }
}

impl From<lockgate_log::Error> for Refusal {
    fn from(error: lockgate_log::Error) -> Self {
        match error {
            lockgate_log::Error::Transient(cause) => Self::Unavailable(scrub(&cause)),
            lockgate_log::Error::Fatal(cause) => Self::Failed(scrub(&cause)),
        }
    }
}

/// "; did you mean x?", or nothing.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    lockgate_connector::nearest(word, candidates).map(|near| format!("; did you mean {near}?")).unwrap_or_default()
}
