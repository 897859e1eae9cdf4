//! What a broker's error means. Whatever is not known to last is an outage.

use std::fmt::Display;

use fe2o3_amqp::connection::ConnectionStopReason;
use fe2o3_amqp::link::{
    DetachError, IllegalLinkStateError, LinkStateError, ReceiverAttachError, RecvError, SendError, SenderAttachError,
    SessionStopReason,
};
use fe2o3_amqp::types::definitions::{self, AmqpError, ErrorCondition, LinkError};
use lockgate_connector::Error;

pub const CHECK_LOGIN: &str = "check the user, the password and the user's rights";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Outage,
    /// The queue or topic does not exist.
    Missing,
    Forbidden,
    /// The broker will never take what it was sent.
    Unfit,
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub cause: Cause,
    pub text: String,
}

impl Fault {
    pub fn new(cause: Cause, text: impl Display) -> Self {
        Self { cause, text: text.to_string() }
    }

    pub fn outage(text: impl Display) -> Self {
        Self::new(Cause::Outage, text)
    }

    pub fn about(self, subject: impl Display) -> Self {
        Self { text: format!("{subject}: {}", self.text), ..self }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.cause {
            Cause::Outage => Self::Transient(fault.text),
            _ => Self::Fatal(fault.text),
        }
    }
}

impl From<definitions::Error> for Fault {
    fn from(error: definitions::Error) -> Self {
        use AmqpError::{DecodeError, InvalidField, NotAllowed, NotFound, NotImplemented, UnauthorizedAccess};
        let cause = match &error.condition {
            ErrorCondition::AmqpError(NotFound) => Cause::Missing,
            ErrorCondition::AmqpError(UnauthorizedAccess) => Cause::Forbidden,
            ErrorCondition::AmqpError(DecodeError | InvalidField | NotAllowed | NotImplemented)
            | ErrorCondition::LinkError(LinkError::MessageSizeExceeded) => Cause::Unfit,
            ErrorCondition::Custom(name) if name.as_str().starts_with("com.microsoft:argument-") => Cause::Unfit,
            _ => Cause::Outage,
        };
        let advice = match cause {
            Cause::Missing => "; make it, or mend its name".to_owned(),
            Cause::Forbidden => format!("; {CHECK_LOGIN}"),
            _ => String::new(),
        };
        let condition = match serde_json::to_value(&error.condition) {
            Ok(serde_json::Value::String(name)) => name,
            _ => format!("{:?}", error.condition),
        };
        let said = error.description.as_deref().unwrap_or("no more").trim_end_matches('.');
        Self::new(cause, format_args!("the broker says {condition} ({said}){advice}"))
    }
}

impl From<SessionStopReason> for Fault {
    fn from(reason: SessionStopReason) -> Self {
        match reason {
            SessionStopReason::RemoteEndedWithError(error) => error.into(),
            SessionStopReason::ConnectionStopped(reason) => reason.into(),
            _ => Self::outage("the session with the broker has ended"),
        }
    }
}

impl From<ConnectionStopReason> for Fault {
    fn from(reason: ConnectionStopReason) -> Self {
        match reason {
            // That says nothing of a message or a queue: ActiveMQ so refuses a client id that is still in use.
            ConnectionStopReason::RemoteClosedWithError(error) => match Self::from(error) {
                fault if fault.cause == Cause::Forbidden => fault,
                fault => Self::outage(fault.text),
            },
            _ => Self::outage("the connection to the broker was lost"),
        }
    }
}

/// For the library's errors, of which these variants hold one that says more.
macro_rules! look_into {
    ($($error:ident: $($variant:ident),+;)+) => {$(
        impl From<$error> for Fault {
            fn from(error: $error) -> Self {
                match error {
                    $($error::$variant(inner) => inner.into(),)+
                    other => Self::outage(other),
                }
            }
        }
    )+};
}

look_into! {
    DetachError: SessionStopped, RemoteDetachedWithError, RemoteClosedWithError;
    IllegalLinkStateError: SessionStopped;
    LinkStateError: SessionStopped, RemoteDetachedWithError, RemoteClosedWithError;
    ReceiverAttachError: SessionStopped, RemoteClosedWithError;
    RecvError: LinkStateError;
    SendError: LinkStateError, Detached;
    SenderAttachError: SessionStopped, RemoteClosedWithError;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(condition: impl Into<ErrorCondition>) -> Cause {
        Fault::from(definitions::Error::new(condition, None, None)).cause
    }

    #[test]
    fn only_a_bad_message_is_unfit() {
        let custom = |name: &str| cause(ErrorCondition::Custom(name.into()));
        assert_eq!(cause(LinkError::MessageSizeExceeded), Cause::Unfit);
        assert_eq!(custom("com.microsoft:argument-out-of-range"), Cause::Unfit);
        assert_eq!(cause(AmqpError::ResourceLimitExceeded), Cause::Outage);
        assert_eq!(cause(LinkError::DetachForced), Cause::Outage);
        assert_eq!(custom("com.microsoft:server-busy"), Cause::Outage);
        assert_eq!(custom("failed"), Cause::Outage);
    }
}
