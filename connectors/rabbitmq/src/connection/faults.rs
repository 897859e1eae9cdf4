//! Tells an outage from what someone must mend. RabbitMQ has one reply code for several causes, so its words decide.

use lapin::ErrorKind;
use lockgate_connector::Error;
use rustls::AlertDescription::{BadRecordMac, CloseNotify, InternalError, UserCanceled};

use super::Broker;

const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

fn reply(error: &lapin::Error) -> Option<(u16, &str)> {
    match error.kind() {
        ErrorKind::ProtocolError(reply) => Some((reply.get_id(), reply.get_message().as_str())),
        _ => None,
    }
}

/// What the broker said when it closed the channel or the connection; empty for any other fault.
pub fn reply_text(error: &lapin::Error) -> &str {
    reply(error).map_or("", |(_, text)| text)
}

/// A queue whose node is down is not found either, in other words.
pub fn is_missing(error: &lapin::Error) -> bool {
    let says_so = |text: &str| ["- no queue '", "- no exchange '"].iter().any(|words| text.contains(words));
    reply(error).is_some_and(|(code, text)| code == NOT_FOUND && says_so(text))
}

pub fn is_forbidden(error: &lapin::Error) -> bool {
    reply(error).is_some_and(|(code, _)| code == ACCESS_REFUSED)
}

/// `None` for an outage.
fn way_out(error: &lapin::Error) -> Option<&'static str> {
    match (error.kind(), reply(error)) {
        (_, Some((ACCESS_REFUSED, text))) if text.contains("in exclusive use") => None,
        (_, Some((ACCESS_REFUSED, _))) => Some("check the user, the password and the user's permissions"),
        (_, Some((NOT_ALLOWED, text))) if text.contains("limit") || text.contains("is down") => None,
        (_, Some((NOT_ALLOWED, _))) => Some("check the URI's virtual host, and that the user has permissions there"),
        (_, Some((PRECONDITION_FAILED, text))) if text.contains("timed out") => None,
        (_, Some((PRECONDITION_FAILED, text))) if text.contains("rabbit_stream_queue") => {
            Some("a stream cannot be read as a queue, so copy the exchange that fills it")
        }
        (_, Some((PRECONDITION_FAILED, _))) => Some("change that on the broker, or the connector's config"),
        _ if is_missing(error) => Some("declare it"),
        (ErrorKind::ParsingError(_), _) => Some(
            "either a message has an id, a routing key or a header's name that is not UTF-8, and must be taken out \
             of the queue, or this is no AMQP port (one for TLS needs amqps://)",
        ),
        (ErrorKind::ChannelsLimitReached, _) => Some("raise channel_max, or divide the queues among connectors"),
        (ErrorKind::SerialisationError(_) | ErrorKind::AuthProviderError(_), _) => Some("check the connector's config"),
        (ErrorKind::IOError(error), _) => match error.get_ref()?.downcast_ref()? {
            rustls::Error::InvalidCertificate(_) => Some("check the URI's cacertfile and its host name"),
            rustls::Error::AlertReceived(BadRecordMac | CloseNotify | InternalError | UserCanceled) => None,
            rustls::Error::AlertReceived(_) => Some("check the URI's certfile and keyfile"),
            _ => None,
        },
        _ => None,
    }
}

impl Broker {
    pub fn fault(&self) -> impl Fn(lapin::Error) -> Error {
        move |error| {
            let cause = match (error.kind(), reply(&error)) {
                (_, Some((_, text))) => text.trim_end_matches('.').to_owned(),
                (ErrorKind::ParsingError(_), _) => "what it sent does not read".to_owned(),
                _ => error.to_string(),
            };
            match way_out(&error) {
                Some(way_out) => Error::Fatal(format!("{self}: {cause}; {way_out}")),
                None => Error::Transient(format!("{self}: {cause}")),
            }
        }
    }
}
