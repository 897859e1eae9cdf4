//! Reaching a deployment, and what its errors mean for a task.

use lockgate_connector::{Error, Options, Result};
use mongodb::Client;

#[derive(Clone)]
pub struct Connection {
    uri: String,
}

impl Connection {
    /// Reads the connection string in `option`, without I/O.
    pub fn read(options: &Options, option: &str) -> Self {
        Self { uri: options.text(option).trim().to_owned() }
    }

    pub async fn connect(&self) -> Result<Client> {
        Client::with_uri_str(&self.uri).await.map_err(classify)
    }
}

/// Whether the fault can pass, in words that hold no secret.
pub fn classify(error: mongodb::error::Error) -> Error {
    Error::Transient(error.kind.to_string())
}

/// The server's error code, if the server answered.
pub fn code(error: &mongodb::error::Error) -> Option<i32> {
    match &*error.kind {
        mongodb::error::ErrorKind::Command(failure) => Some(failure.code),
        _ => None,
    }
}
