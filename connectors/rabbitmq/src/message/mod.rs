//! A message's properties, as [`Metadata`](lockgate_messaging::Metadata) and back.

mod incoming;
mod outgoing;
mod values;

pub use incoming::{Incoming, deliveries_before};
pub use outgoing::properties;

/// Headers for what only this protocol has. They are stored in users' topics, so they never change.
const APP_ID: &str = "lockgate.app.id";
const CLUSTER_ID: &str = "lockgate.cluster.id";
/// Never a property again: the broker would take it for our claim to be that user, and vouch for it.
const USER_ID: &str = "lockgate.user.id";
/// A `timestamp` that is too large for seconds, as from a producer that counts nanoseconds.
const RAW_TIMESTAMP: &str = "lockgate.raw.timestamp";
const KEY: &str = "lockgate.key";
/// The broker routes a copy by each item of these headers, and refuses any other type. They travel under our names.
const CC: (&str, &str) = ("CC", "lockgate.cc");
const BCC: (&str, &str) = ("BCC", "lockgate.bcc");

#[cfg(test)]
mod tests {
    use lapin::message::Delivery;
    use lockgate_messaging::HeaderValue::*;
    use lockgate_messaging::Metadata;

    use super::*;

    fn round_trip(metadata: Metadata, key: Option<&[u8]>) -> Incoming {
        let mut delivery = Delivery::mock(1, "".into(), "queue".into(), false, Vec::new());
        delivery.properties = properties(metadata, key, false, 1000).unwrap();
        Incoming::read(&delivery, false, 1000)
    }

    #[test]
    fn what_the_protocol_has_no_field_for_comes_back() {
        let headers = [
            ("BCC", Text("someone".into())),
            ("CC", List(vec![Text("another".into())])),
            ("a", U64(7)),
            ("b", U64(u64::MAX)),
            ("c", Timestamp(1500)),
            ("d", Decimal("-0.050".into())),
            ("e", Decimal("12345678901.5".into())),
            ("f", Uuid("0b0e0d0c-0000-4000-8000-000000000000".into())),
            ("g", F64(f64::INFINITY)),
        ];
        let metadata = Metadata {
            id: Some("x".repeat(256)),
            reply_to: Some("amq.rabbitmq.reply-to".into()),
            created_ms: Some(1500),
            expires_ms: Some(3000),
            routing_key: Some("a.b".into()),
            is_text: Some(true),
            headers: headers.map(|(name, value)| (name.to_owned(), value)).into(),
            ..Metadata::default()
        };
        let mut read = round_trip(metadata.clone(), Some(&[0, 255]));
        read.metadata.headers.sort_by(|(one, _), (other, _)| one.cmp(other));
        assert_eq!((read.metadata, read.key), (metadata, Some([0, 255][..].into())));
    }

    #[test]
    fn a_header_that_cannot_be_sent_is_refused() {
        let deep = (0..70).fold(Null, |inner, _| List(vec![inner]));
        for header in [("n".repeat(256), Null), ("a\0".into(), Null), ("deep".into(), deep)] {
            assert!(properties(Metadata { headers: vec![header], ..Metadata::default() }, None, false, 0).is_err());
        }
    }
}
