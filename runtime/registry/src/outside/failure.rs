//! What a failed call to an outside registry means for a task.

use std::error::Error as StdError;

use lockgate_connector::Error;
use serde::Deserialize;

use super::Address;
use crate::built_in::Code;

pub(super) enum Failure {
    /// The registry's own error. Its code is 0 if the reply had none.
    Status { status: u16, code: u32, message: String },
    /// No reply, or half of one.
    Unreachable(String),
    /// A reply that no registry would give.
    Garbled(String),
}

impl Failure {
    pub fn from_reply(status: u16, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Body {
            error_code: u32,
            #[serde(default)]
            message: String,
        }
        match serde_json::from_slice(body) {
            Ok(Body { error_code: code, message }) => Self::Status { status, code, message },
            Err(_) => Self::Status { status, code: 0, message: "the reply is not a schema registry's".to_owned() },
        }
    }

    /// A bare 404 comes from a wrong address, and says nothing about a schema.
    pub fn is_not_found(&self) -> bool {
        let codes = [Code::SubjectNotFound, Code::VersionNotFound, Code::SchemaNotFound, Code::NoSubjectConfig];
        matches!(self, Self::Status { code, .. } if codes.iter().any(|known| *known as u32 == *code))
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Status { status: 408 | 429 | 500.., .. })
    }

    pub fn into_error(self, address: &Address) -> Error {
        let kind = if self.is_transient() { Error::Transient } else { Error::Fatal };
        let url = &address.url;
        kind(match self {
            // The reply is left out, since it might repeat the credentials.
            Self::Status { status: status @ (401 | 403), .. } => {
                format!(
                    "the schema registry at {url} denies access ({status}); check basic.auth.user.info and its rights"
                )
            }
            Self::Status { status, message, .. } => format!("the schema registry at {url} answers {status}: {message}"),
            Self::Unreachable(cause) => format!("cannot reach the schema registry at {url}: {cause}"),
            Self::Garbled(cause) => format!("{url} does not answer as a schema registry does: {cause}"),
        })
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let mut root: &dyn StdError = &error;
        while let Some(deeper) = root.source() {
            root = deeper;
        }
        Self::Unreachable(root.to_string())
    }
}
