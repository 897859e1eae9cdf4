use lockgate_schemas::{clip_to, nearest};

/// A question to put after a complaint about `word`, or nothing.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates).map_or_else(String::new, |name| format!(" (did you mean `{name}`?)"))
}

/// The start of a user's text, short enough to quote.
pub fn excerpt(text: &str) -> String {
    clip_to(text, 120).into_owned()
}
