pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault, by what the runtime should do about it. The text is for an operator: it names the
/// object, the cause and the way out, and never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An outage. The runtime drops the source or sink, and opens a new one from the stored
    /// offsets, for as long as it takes.
    #[error("{0}")]
    Transient(String),
    /// Someone has to act. The task stops until it is restarted or reconfigured.
    #[error("{0}")]
    Fatal(String),
    /// One record cannot be handled. It stops the task or goes to the dead-letter topic.
    #[error("{0}")]
    Record(String),
}

impl Error {
    /// Puts `context` before the text, keeping the kind.
    pub fn context(self, context: impl std::fmt::Display) -> Self {
        match self {
            Self::Transient(text) => Self::Transient(format!("{context}: {text}")),
            Self::Fatal(text) => Self::Fatal(format!("{context}: {text}")),
            Self::Record(text) => Self::Record(format!("{context}: {text}")),
        }
    }
}
