//! Allow lists and block lists of paths, with mongo-kafka's wildcards.

use lockgate_schemas::Bson;
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields};

use crate::sink::raw::{self, Checked};

pub struct Projection {
    allows: bool,
    paths: Vec<String>,
}

/// What one path says about one field.
enum Match<'a> {
    /// It names the field with all that it holds.
    Whole,
    /// It names the field, and this within it; perhaps nothing.
    Within(&'a str),
}

impl Projection {
    pub fn new(allows: bool, paths: Vec<&str>) -> Self {
        Self { allows, paths: paths.into_iter().map(str::to_owned).collect() }
    }

    /// An allow list then keeps that field whole.
    pub fn spare(&mut self, name: &str) {
        self.paths.extend(self.allows.then(|| format!("{name}.**")));
    }

    pub fn apply(&self, document: &Bson) -> Checked<Bson> {
        let paths: Vec<_> = self.paths.iter().map(String::as_str).collect();
        raw::document(document.bytes().len(), |new| self.project(&paths, document.bytes(), new))
    }

    fn project(&self, paths: &[&str], old: &[u8], new: &mut DocumentWriter) -> Checked<()> {
        for field in fields(old) {
            let (name, kind, bytes) = field?;
            let (mut is_whole, mut inner) = (false, Vec::new());
            for found in paths.iter().filter_map(|path| self.matches(path, name, kind)) {
                match found {
                    Match::Whole => is_whole = true,
                    Match::Within(rest) => inner.push(rest),
                }
            }
            if !is_whole && !inner.is_empty() {
                inner.retain(|rest| !rest.is_empty());
                new.push_with(name, |out| {
                    raw::edit_documents(kind, bytes, out, &|old, new| self.project(&inner, old, new))
                })?;
            } else if is_whole == self.allows {
                new.push(name, kind, bytes)?;
            }
        }
        Ok(())
    }

    /// An allow list keeps of a document only what it names within it, and a block list's `*` spares documents.
    fn matches<'a>(&self, path: &'a str, name: &str, kind: ElementType) -> Option<Match<'a>> {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        match head {
            "**" => Some(Match::Whole),
            "*" if self.allows || kind == ElementType::EmbeddedDocument => Some(Match::Within(rest)),
            "*" => Some(Match::Whole),
            _ if rest.is_empty() && head.strip_suffix('*').is_some_and(|start| name.starts_with(start)) => {
                Some(Match::Whole)
            }
            _ => match path.strip_prefix(name)? {
                "" if self.allows => Some(Match::Within("")),
                "" => Some(Match::Whole),
                rest => rest.strip_prefix('.').map(Match::Within),
            },
        }
    }
}
