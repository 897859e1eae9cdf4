//! The events of one read, sent in rounds that each have at most one event of a key.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;
use lockgate_connector::{Message, Outcome};
use lockgate_messaging::{HeaderValue, Metadata};

use crate::store::{Content, Head};

const CONTENT_TYPE: &str = "application/json";

/// The events of each key, in order. One without a key is a chain by itself.
pub struct Window<V>(Vec<VecDeque<(Head<V>, Message)>>);

/// What became of a round. Events that are to be offered again are in neither list.
pub struct Round<V> {
    pub delivered: Vec<V>,
    pub refused: Vec<(Head<V>, String)>,
}

impl<V> Window<V> {
    pub fn new(events: impl IntoIterator<Item = (Head<V>, Content)>) -> Self {
        let mut chains: Vec<VecDeque<_>> = Vec::new();
        let mut places = HashMap::new();
        for (head, content) in events {
            let message = message_of(&head, content);
            let place = message.key.clone().map_or(chains.len(), |key| *places.entry(key).or_insert(chains.len()));
            if place == chains.len() {
                chains.push(VecDeque::with_capacity(1));
            }
            chains[place].push_back((head, message));
        }
        Self(chains)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next_round(&self) -> impl Iterator<Item = Message> {
        self.0.iter().map(|chain| chain[0].1.clone())
    }

    /// Takes the receipt of [`Self::next_round`]. What follows a refused event is left for a later read.
    pub fn finish_round(&mut self, undelivered: Vec<(usize, Outcome)>) -> Round<V> {
        let mut outcomes: HashMap<_, _> = undelivered.into_iter().collect();
        let mut round = Round { delivered: Vec::new(), refused: Vec::new() };
        for (index, chain) in self.0.iter_mut().enumerate() {
            match outcomes.remove(&index) {
                None => round.delivered.extend(chain.pop_front().map(|(head, _)| head.id)),
                Some(Outcome::Refused(cause)) => {
                    round.refused.extend(std::mem::take(chain).pop_front().map(|(head, _)| (head, cause)));
                }
                Some(Outcome::Retry) => {}
            }
        }
        self.0.retain(|chain| !chain.is_empty());
        round
    }
}

fn message_of<V>(head: &Head<V>, content: Content) -> Message {
    let mut metadata = Metadata {
        content_type: Some(CONTENT_TYPE.to_owned()),
        is_text: Some(true),
        created_ms: content.created_ms,
        ..Metadata::default()
    };
    for (name, value) in content.metadata {
        let is_ours = name.starts_with("lockgate.") && value != HeaderValue::Null;
        if !(is_ours && metadata.take(&name, &value.text())) {
            metadata.headers.push((name, value));
        }
    }
    metadata.id = Some(head.name.clone());
    Message {
        topic: content.topic.into(),
        key: head.key.as_ref().map(|(_, text)| Bytes::copy_from_slice(text.as_bytes())),
        value: Some(content.body),
        headers: metadata.into_headers(),
    }
}

#[cfg(test)]
mod tests {
    use lockgate_messaging::names;

    use super::*;

    /// An event's key is the letter of its id, if it has one.
    fn event(id: &'static str) -> (Head<&'static str>, Content) {
        let key = (id.len() > 1).then(|| (&id[..1], id[..1].to_owned()));
        let content = Content { topic: "t".into(), body: id.into(), metadata: Vec::new(), created_ms: None };
        (Head { id, name: id.to_owned(), key, attempts: 0, bytes: 0 }, content)
    }

    fn bodies(window: &Window<&str>) -> Vec<Bytes> {
        window.next_round().filter_map(|message| message.value).collect()
    }

    #[test]
    fn no_event_passes_an_earlier_one_of_its_key() {
        let mut window = Window::new(["a1", "a2", "b1", "1", "2", "c1", "b2", "c2"].map(event));
        assert_eq!(bodies(&window), ["a1", "b1", "1", "2", "c1"]);
        let round = window.finish_round(vec![(1, Outcome::Retry), (0, Outcome::Refused("no".into()))]);
        assert_eq!(round.delivered, ["1", "2", "c1"]);
        assert_eq!(round.refused.iter().map(|(head, _)| head.id).collect::<Vec<_>>(), ["a1"]);
        assert_eq!(bodies(&window), ["b1", "c2"]);
        window.finish_round(Vec::new());
        assert_eq!(window.finish_round(Vec::new()).delivered, ["b2"]);
        assert!(window.is_empty());
    }

    #[test]
    fn metadata_may_set_any_part_but_the_id() {
        let (head, mut content) = event("a1");
        content.metadata = vec![
            (names::ID.into(), HeaderValue::Text("other".into())),
            (names::PRIORITY.into(), HeaderValue::I32(7)),
            ("n".into(), HeaderValue::I64(7)),
        ];
        let metadata = Metadata::from_headers(&message_of(&head, content).headers);
        assert_eq!((metadata.id.as_deref(), metadata.priority), (Some("a1"), Some(7)));
        assert_eq!(metadata.headers, [("n".into(), HeaderValue::I64(7))]);
    }
}
