/// Why a table or one of its rows does not fit a contract. Of a row it shows only the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("contract {contract} does not fit {subject}: {cause}")]
pub struct Misfit {
    /// `name@version`.
    pub(crate) contract: String,
    pub(crate) subject: String,
    pub(crate) cause: String,
}

/// Why a row yields no value. Its text never holds one of the row's values.
#[derive(Debug)]
pub enum Fault {
    /// A large value was not sent, and its row no longer exists.
    RowGone,
    /// The change does not say; the value itself may be fine.
    NotSent(String),
    OverBudget,
    Bad(String),
}

pub type Outcome<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn bad(cause: impl Into<String>) -> Self {
        Self::Bad(cause.into())
    }

    /// Says where it happened.
    #[cold]
    pub fn within(self, place: &str) -> Self {
        match self {
            Self::RowGone => self,
            Self::NotSent(cause) => Self::NotSent(format!("{place}: {cause}")),
            other => Self::Bad(format!("{place}: {}", other.into_cause())),
        }
    }

    pub fn into_cause(self) -> String {
        match self {
            Self::RowGone => "the database did not send a large value".to_owned(),
            Self::OverBudget => "the expressions build or loop over too much data for one row".to_owned(),
            Self::NotSent(cause) | Self::Bad(cause) => cause,
        }
    }
}
