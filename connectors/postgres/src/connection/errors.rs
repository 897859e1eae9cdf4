//! Which faults can pass by themselves.

use std::error::Error as StdError;
use std::io;

use lockgate_connector::Error;

/// What went wrong on either kind of connection.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The server said so, with this SQLSTATE.
    Server {
        code: String,
        text: String,
    },
    Outage(String),
    /// The two ends could not agree on TLS.
    Tls(String),
    /// A wrong setting, or an answer that makes no sense.
    Lasting(String),
}

impl Fault {
    pub fn server(code: &str, message: &str, detail: Option<&str>, hint: Option<&str>) -> Self {
        // For NOT NULL, CHECK and a view's check option it is the whole row, which no status or log may show.
        let detail = detail.filter(|_| !matches!(code, "23502" | "23514" | "44000"));
        let detail = detail.map(|detail| format!(". Detail: {}", detail.trim_end_matches('.'))).unwrap_or_default();
        let hint = hint.map(|hint| format!(". Hint: {}", hint.trim_end_matches('.'))).unwrap_or_default();
        Self::Server { code: code.to_owned(), text: format!("{message} (SQLSTATE {code}){detail}{hint}") }
    }

    pub fn no_tls() -> Self {
        Self::Tls("the server does not offer TLS; turn `ssl` on there, or choose the SSL mode \"prefer\"".to_owned())
    }

    pub fn no_password() -> Self {
        Self::Lasting("the server asks for a password, and none is configured".to_owned())
    }

    /// Whether the server might answer otherwise with TLS switched the other way.
    pub(super) fn depends_on_encryption(&self) -> bool {
        matches!(self, Self::Tls(_)) || matches!(self, Self::Server { code, .. } if code == "28000")
    }
}

fn can_pass(code: &str) -> bool {
    match code {
        // A configured limit, such as max_replication_slots, stays until someone raises it.
        "53400" => false,
        // A standby, an idle or overlong transaction, a deadlock or serialization failure, a busy
        // lock or slot, a failing disk.
        "25006" | "25P03" | "25P04" | "40001" | "40003" | "40P01" | "55P03" | "55006" | "58000" | "58030" => true,
        // The classes: connection exception, insufficient resources, operator intervention.
        _ => ["08", "53", "57"].iter().any(|class| code.starts_with(class)),
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Server { code, text } if can_pass(&code) => Self::Transient(text),
            Fault::Outage(text) => Self::Transient(text),
            Fault::Server { text, .. } | Fault::Tls(text) | Fault::Lasting(text) => Self::Fatal(text),
        }
    }
}

impl From<&io::Error> for Fault {
    fn from(error: &io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(cause)) => Self::Tls(format!(
                "the server's certificate does not verify ({cause}); check the root certificate and the host name"
            )),
            Some(rustls::Error::AlertReceived(alert)) if is_refusal(*alert) => Self::Tls(format!(
                "the server refused TLS ({alert:?}); check the client certificate, and that it offers TLS 1.2 or later"
            )),
            Some(cause @ rustls::Error::PeerIncompatible(_)) => Self::Tls(format!("TLS failed: {cause}")),
            _ => Self::Outage(error.to_string()),
        }
    }
}

fn is_refusal(alert: rustls::AlertDescription) -> bool {
    use rustls::AlertDescription::{BadRecordMac, CloseNotify, InternalError, UserCanceled};
    !matches!(alert, BadRecordMac | CloseNotify | InternalError | UserCanceled)
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::from(&error)
    }
}

/// The whole server is out of transaction ids, or of room for notifications. That has the SQLSTATE of a row which is
/// too large, so only the routine tells them apart.
pub(crate) fn is_full(error: &tokio_postgres::Error) -> bool {
    let said = error.as_db_error().filter(|said| said.code().code() == "54000");
    matches!(
        said.and_then(|said| said.routine()),
        Some("GetNewTransactionId" | "GetNewMultiXactId" | "PreCommit_Notify")
    )
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(said) = error.as_db_error() {
            if is_full(&error) {
                return Self::Outage(said.message().to_owned());
            }
            return Self::server(said.code().code(), said.message(), said.detail(), said.hint());
        }
        let Some(cause) = error.source() else {
            let text = error.to_string();
            return if error.is_closed() { Self::Outage(text) } else { Self::Lasting(text) };
        };
        // The library tells its kinds of error apart only in words.
        match (error.to_string().as_str(), cause.to_string().as_str(), cause.downcast_ref::<io::Error>()) {
            (_, "server does not support TLS", _) => Self::no_tls(),
            (_, "password missing", _) => Self::no_password(),
            (kind @ ("error encoding message to server" | "authentication error"), cause, _) | (kind, cause, None) => {
                Self::Lasting(format!("{kind}: {cause}"))
            }
            (_, _, Some(cause)) => cause.into(),
        }
    }
}

/// [`Error::Transient`] or [`Error::Fatal`], with the server's detail and hint.
pub(crate) fn classify(error: tokio_postgres::Error) -> Error {
    Fault::from(error).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outages_pass_and_mistakes_do_not() {
        let passes = |code| matches!(Fault::server(code, "", None, None).into(), Error::Transient(_));
        for code in ["08006", "57P01", "57P03", "53300", "53100", "40P01", "25006", "55006"] {
            assert!(passes(code), "{code}");
        }
        for code in ["28P01", "28000", "3D000", "42501", "53400", "55000", "58P01", "23505"] {
            assert!(!passes(code), "{code}");
        }
    }

    #[test]
    fn the_text_has_the_detail_and_the_hint() {
        let error = Error::from(Fault::server("42501", "denied", Some("Not the owner."), Some("Ask.")));
        assert_eq!(error.to_string(), "denied (SQLSTATE 42501). Detail: Not the owner. Hint: Ask");
    }
}
