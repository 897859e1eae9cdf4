//! Takes every secret that this process knows out of text that is about to leave it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;

pub(super) const MASK: &str = "********";
/// A shorter value occurs by chance, so it is looked for only in quotes.
const SHORTEST_BYTES: usize = 4;
/// A shorter run of letters, or of digits, counts only where it stands alone.
const UNMISTAKABLE_BYTES: usize = 12;
/// An error outlives the config that it is about, on its way to the caller.
const LINGER: Duration = Duration::from_secs(120);

static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());

struct Known {
    forms: Arc<Forms>,
    unused_since: Option<Instant>,
}

/// One way in which a value can be spelled, and what is shown in its place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    text: String,
    shown: String,
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Forms(BTreeSet<Form>);

/// While this lives, [`scrub`] knows one config's secrets.
pub struct Secrets(Arc<Forms>);

impl Secrets {
    pub(super) fn keep_for_good(self) {
        std::mem::forget(self.0);
    }
}

fn known() -> MutexGuard<'static, Vec<Known>> {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.retain_mut(|it| {
        Arc::strong_count(&it.forms) > 1 || it.unused_since.get_or_insert_with(Instant::now).elapsed() < LINGER
    });
    known
}

pub fn scrub(text: &str) -> String {
    let all: Vec<Arc<Forms>> = known().iter().map(|known| known.forms.clone()).collect();
    replace(text, all.iter().flat_map(|forms| &forms.0))
}

impl Forms {
    pub fn add(&mut self, value: &str, shown: &str) {
        let value = value.trim();
        if value.len() < SHORTEST_BYTES {
            return self.add_quoted(value, shown);
        }
        let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
        let spellings = [
            value.to_owned(),
            percent_decode_str(value).decode_utf8_lossy().into_owned(),
            value.replace(' ', "+"),
            // As a driver shows what it took for a host.
            value.to_lowercase(),
            unquoted(format!("{value:?}")),
            unquoted(serde_json::Value::from(value).to_string()),
        ];
        spellings.into_iter().filter(|text| text.len() >= SHORTEST_BYTES).for_each(|text| self.insert(text, shown));
    }

    pub fn add_quoted(&mut self, value: &str, shown: &str) {
        if !value.is_empty() {
            self.insert(format!("\"{value}\""), &format!("\"{shown}\""));
        }
    }

    /// For a secret inside a URI, which a parser cuts at any delimiter that was not escaped.
    pub fn add_with_pieces(&mut self, value: &str, shown: &str) {
        self.add(value, shown);
        let pieces = value.split([':', '/', '@', '?', '&', '#', ',', ';']);
        pieces.filter(|piece| piece.len() >= SHORTEST_BYTES).for_each(|piece| self.add(piece, shown));
    }

    /// Keeps a placeholder whole, also where its name holds a secret's text.
    pub fn spare(&mut self, placeholder: &str) {
        self.insert(placeholder.to_owned(), placeholder);
    }

    fn insert(&mut self, text: String, shown: &str) {
        self.0.insert(Form { text, shown: shown.to_owned() });
    }

    pub fn remember(self) -> Secrets {
        let mut known = known();
        if let Some(same) = known.iter_mut().find(|known| *known.forms == self) {
            same.unused_since = None;
            return Secrets(same.forms.clone());
        }
        let forms = Arc::new(self);
        known.push(Known { forms: forms.clone(), unused_since: None });
        Secrets(forms)
    }
}

impl Form {
    fn places<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let form = self.text.as_bytes();
        let is_word = form.len() < UNMISTAKABLE_BYTES
            && (form.iter().all(u8::is_ascii_alphabetic) || form.iter().all(u8::is_ascii_digit));
        let goes_on = move |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        memchr::memmem::find_iter(text, form)
            .map(move |start| start..start + form.len())
            .filter(move |place| !is_word || !(goes_on(place.start.checked_sub(1)) || goes_on(Some(place.end))))
    }
}

/// The text with its percent escapes undone, and where each byte of that began. Encoders differ in what they escape,
/// so a secret is looked for here rather than in each of their outputs.
fn percent_decoded(text: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    let (mut bytes, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(&byte) = text.get(at) {
        let escaped = (byte == b'%').then(|| Some(digit(at + 1)? * 16 + digit(at + 2)?)).flatten();
        bytes.push(escaped.map_or(byte, |escaped| escaped as u8));
        origins.push(at);
        at += if escaped.is_some() { 3 } else { 1 };
    }
    origins.push(at);
    (bytes, origins)
}

fn replace<'a>(text: &str, forms: impl Iterator<Item = &'a Form>) -> String {
    let text = text.as_bytes();
    let decoded = text.contains(&b'%').then(|| percent_decoded(text));
    let mut found: Vec<(Range<usize>, &str)> = Vec::new();
    for form in forms {
        found.extend(form.places(text).map(|place| (place, &*form.shown)));
        if let Some((bytes, origins)) = &decoded {
            found.extend(form.places(bytes).map(|place| (origins[place.start]..origins[place.end], &*form.shown)));
        }
    }
    found.sort_by_key(|(place, shown)| (place.start, Reverse(place.end), shown.contains(MASK)));
    let (mut clean, mut done) = (Vec::with_capacity(text.len()), 0);
    for (place, shown) in found {
        if place.start >= done {
            clean.extend_from_slice(&text[done..place.start]);
            clean.extend_from_slice(shown.as_bytes());
        }
        done = done.max(place.end);
    }
    clean.extend_from_slice(&text[done..]);
    String::from_utf8_lossy(&clean).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(secret: &str, text: &str) -> String {
        let mut forms = Forms::default();
        forms.add(secret, MASK);
        forms.add_with_pieces(secret, "${env:PASS}");
        forms.spare("${env:PASS}");
        replace(text, forms.0.iter())
    }

    #[test]
    fn finds_a_secret_however_it_is_spelled() {
        for (secret, text, expected) in [
            ("a b/ç\"1", "x a b/ç\"1 y", "x ${env:PASS} y"),
            ("a b/ç\"1", "u:a%20b%2F%C3%A7%221@h 5%", "u:${env:PASS}@h 5%"),
            ("a b/ç\"1", "p=a+b/%c3%a7%221&", "p=${env:PASS}&"),
            ("a b/ç\"1", r#"{"p":"a b/ç\"1"}"#, r#"{"p":"${env:PASS}"}"#),
            ("p%40ss-1", "for p@ss-1", "for ${env:PASS}"),
            ("First1/Second2", "host first1, path Second2", "host ${env:PASS}, path ${env:PASS}"),
            ("ab", "\"ab\" is absurd", "\"${env:PASS}\" is absurd"),
        ] {
            assert_eq!(scrubbed(secret, text), expected);
        }
    }

    #[test]
    fn leaves_longer_words_and_placeholders_alone() {
        assert_eq!(scrubbed("postgres", "jdbc:postgresql: x%3Apostgres"), "jdbc:postgresql: x%3A${env:PASS}");
        assert_eq!(scrubbed("PASS", "${env:PASS} PASS"), "${env:PASS} ${env:PASS}");
    }
}
