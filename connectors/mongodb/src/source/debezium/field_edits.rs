//! Leaves fields out, and renames them, in documents and in what an update says it changed.
//!
//! An excluded value must not survive in any spelling. A path passes through arrays, however
//! nested, and matches a dotted name part by part. In an update's path a number may be a position
//! in an array or a field's name, and both readings are followed.

use std::borrow::Cow;
use std::collections::HashSet;

use lockgate_schemas::bson::{DocumentWriter, ElementType, MAX_DEPTH, fields, write_array};
use lockgate_schemas::{ValueError, clip_to};

pub(super) const MAX_PATH_PARTS: usize = 100;

pub(super) struct Edit {
    pub path: Vec<String>,
    /// `None` leaves the field out.
    pub new_name: Option<String>,
}

/// Applied in order, each to the result of the one before.
pub(super) struct Edits(pub Vec<Edit>);

/// What the names of a document are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Names {
    Fields,
    /// Dotted paths, as in `updatedFields`.
    Paths,
}

impl Edits {
    pub fn document<'a>(&self, document: &'a [u8], names: Names) -> Result<Cow<'a, [u8]>, ValueError> {
        let mut document = Cow::Borrowed(document);
        for edit in &self.0 {
            let mut edited = Vec::with_capacity(document.len());
            edit.write_document(&document, names, Progress::START, 1, &mut edited)?;
            document = Cow::Owned(edited);
        }
        Ok(document)
    }

    /// An update's path as it is published; `None` if it is excluded.
    pub fn path(&self, path: &str) -> Option<String> {
        self.0.iter().try_fold(path.to_owned(), |path, edit| match edit.follow(&path, Names::Paths, Progress::START) {
            Reach::Field { part } => edit.renamed(&path, part),
            Reach::Short(_) => Some(path),
        })
    }
}

/// Bit `n` is set if the first `n` parts of an edit's path can have been matched on the way here.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progress(u128);

impl Progress {
    const START: Self = Self(1);
    const NONE: Self = Self(0);
}

enum Reach {
    /// This part of the name is the edit's field.
    Field {
        part: usize,
    },
    Short(Progress),
}

impl Edit {
    fn follow(&self, name: &str, names: Names, Progress(mut matched): Progress) -> Reach {
        for (index, part) in name.split('.').enumerate() {
            let may_be_position = names == Names::Paths && index > 0 && part.bytes().all(|byte| byte.is_ascii_digit());
            let steps = self.path.iter().enumerate().filter(|(step, own)| (matched >> step) & 1 == 1 && *own == part);
            let advanced = steps.fold(0, |advanced, (step, _)| advanced | (2 << step));
            matched = advanced | if may_be_position { matched } else { 0 };
            if matched >> self.path.len() != 0 {
                return Reach::Field { part: index };
            }
            if matched == 0 {
                break;
            }
        }
        Reach::Short(Progress(matched))
    }

    fn renamed(&self, name: &str, part: usize) -> Option<String> {
        let mut parts: Vec<_> = name.split('.').collect();
        parts[part] = self.new_name.as_deref()?;
        Some(parts.join("."))
    }

    /// Renamed fields go last, where Debezium puts them.
    fn write_document(
        &self,
        document: &[u8],
        names: Names,
        progress: Progress,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        let mut writer = DocumentWriter::new(out);
        let mut renamed = Vec::new();
        for field in fields(document) {
            let (name, kind, value) = field?;
            match self.follow(name, names, progress) {
                Reach::Field { part } => renamed.extend(self.renamed(name, part).map(|name| (name, kind, value))),
                Reach::Short(progress) => {
                    writer.push_with(name, |out| self.write_value(kind, value, progress, depth, out))?;
                }
            }
        }
        if !renamed.is_empty() {
            let new_names: HashSet<_> = renamed.iter().map(|(name, ..)| name.as_str()).collect();
            let is_kept = |name| matches!(self.follow(name, names, progress), Reach::Short(_));
            if let Some((name, ..)) =
                fields(document).flatten().find(|(name, ..)| new_names.contains(name) && is_kept(name))
            {
                return Err(self.collision(name));
            }
        }
        renamed.iter().try_for_each(|(name, kind, value)| writer.push(name, *kind, value))?;
        writer.finish();
        Ok(())
    }

    fn write_value(
        &self,
        kind: ElementType,
        value: &[u8],
        progress: Progress,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<ElementType, ValueError> {
        match kind {
            _ if progress == Progress::NONE => out.extend_from_slice(value),
            ElementType::EmbeddedDocument | ElementType::Array if depth >= MAX_DEPTH => {
                return Err(ValueError::new(format!("it is nested deeper than {MAX_DEPTH} levels")));
            }
            ElementType::EmbeddedDocument => self.write_document(value, Names::Fields, progress, depth + 1, out)?,
            ElementType::Array => {
                write_array(out, fields(value), |item, out| {
                    item.and_then(|(_, kind, value)| self.write_value(kind, value, progress, depth + 1, out))
                })?;
            }
            _ => out.extend_from_slice(value),
        }
        Ok(kind)
    }

    #[cold]
    fn collision(&self, taken: &str) -> ValueError {
        let message = format!(
            "field.renames would put it in the place of `{}`, which is there too; choose another name, or exclude one",
            clip_to(taken, 80)
        );
        ValueError { path: self.path.join("."), message }
    }
}
