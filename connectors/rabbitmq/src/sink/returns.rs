//! Finds the messages that the broker has returned.
//!
//! A return has no sequence number, and the client hands it out with whichever confirm comes next, which is often
//! that of an earlier message. So only its content tells which one it is.

use lapin::BasicProperties;
use lapin::message::Delivery;

use super::target::Outgoing;

/// For each of `sent`, whether it came back. `returns` are in the order of `sent`, but for a few.
pub fn find(sent: &[&Outgoing], returns: &[Delivery]) -> Vec<bool> {
    let (mut returned, mut next) = (vec![false; sent.len()], 0);
    for back in returns {
        let alike = |index: &usize| {
            let Outgoing { address, body, .. } = sent[*index];
            (&address.exchange, &address.routing_key, &body[..]) == (&back.exchange, &back.routing_key, &back.data[..])
        };
        let candidates = || (next..sent.len()).chain(0..next).filter(alike);
        let is_it = |index: &usize| !returned[*index] && is_same(&sent[*index].properties, &back.properties);
        match candidates().find(is_it) {
            Some(index) => (returned[index], next) = (true, index + 1),
            // The broker has added to it. One refusal too many loses nothing.
            None => candidates().for_each(|index| returned[index] = true),
        }
    }
    returned
}

fn is_same(one: &BasicProperties, other: &BasicProperties) -> bool {
    (one.message_id(), one.correlation_id(), one.headers())
        == (other.message_id(), other.correlation_id(), other.headers())
}
