use lockgate_schemas::bson::type_name;
use lockgate_schemas::{Bson, ValueError, clip_to};

use crate::document::{Spelled, join_path, locate};

/// Why a table or one of its rows does not fit a contract. Of a row it shows only the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("contract {contract} does not fit {subject}: {cause}")]
pub struct Misfit {
    /// `name@version`.
    pub(crate) contract: String,
    pub(crate) subject: String,
    pub(crate) cause: String,
    pub(crate) is_dead_letter: bool,
}

impl Misfit {
    /// `name@version`.
    pub fn contract(&self) -> &str {
        &self.contract
    }

    /// Whether the contract lets the row go as a dead letter. It never lets a whole table go.
    pub fn is_dead_letter(&self) -> bool {
        self.is_dead_letter
    }

    /// Without the contract and the row, so that it is the same for rows with the same fault.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

/// Why a row yields no value. Its text never holds one of the row's values.
#[derive(Debug)]
pub enum Fault {
    /// A large value was not sent, and its row no longer exists.
    RowGone,
    /// The change does not say; the value itself may be fine.
    NotSent(String),
    OverBudget,
    Bad(Box<Flaw>),
}

#[derive(Debug, Default)]
pub struct Flaw {
    /// The condition that met it.
    place: String,
    /// The path of the schema's field that was being filled.
    field: String,
    clues: Vec<Clue>,
    cause: String,
}

/// What a document holds somewhere, without the value.
#[derive(Debug)]
pub struct Clue {
    /// Where `path` starts, if not at the top of the document.
    pub within: Option<Bson>,
    pub path: String,
    /// As in "is absent".
    pub state: String,
}

pub type Outcome<T> = Result<T, Fault>;

impl Clue {
    #[cold]
    pub fn of(value: &Bson) -> Self {
        let subtype = value.binary().map_or_else(String::new, |(subtype, _)| format!(" of subtype {subtype}"));
        let state = format!("a BSON {}{subtype}", type_name(value.kind()));
        Self { within: Some(value.clone()), path: String::new(), state }
    }

    fn whole_path(&self, roots: &[(&str, &Bson)], spelled: &Spelled) -> Option<String> {
        let Some(value) = &self.within else { return Some(self.path.clone()) };
        let start = roots.iter().find_map(|(name, root)| Some(join_path(name, &locate(root, value, spelled)?)))?;
        Some(join_path(&start, &self.path)).filter(|path| !path.is_empty())
    }
}

impl From<ValueError> for Fault {
    /// Without its path, which may hold a map's keys.
    #[cold]
    fn from(error: ValueError) -> Self {
        Self::bad(error.message)
    }
}

impl Fault {
    #[cold]
    pub fn bad(cause: impl Into<String>) -> Self {
        Self::Bad(Box::new(Flaw { cause: cause.into(), ..Flaw::default() }))
    }

    fn amended(mut self, amend: impl FnOnce(&mut Flaw)) -> Self {
        if let Self::Bad(flaw) = &mut self {
            amend(flaw);
        }
        self
    }

    /// Says in which condition it happened.
    #[cold]
    pub fn within(self, place: &str) -> Self {
        match self {
            Self::NotSent(cause) => Self::NotSent(format!("{place}: {cause}")),
            Self::OverBudget => Self::bad(self.into_cause()).within(place),
            _ => self.amended(|flaw| flaw.place = format!("{place}: ")),
        }
    }

    /// Lengthens the path of the field at fault as it unwinds, so that success pays nothing for it.
    #[cold]
    pub fn in_field(self, name: &str) -> Self {
        match self {
            Self::NotSent(_) => self.within(&format!("field `{name}`")),
            Self::OverBudget => Self::bad(self.into_cause()).in_field(name),
            _ => self.amended(|flaw| flaw.field = join_path(&clip_to(name, 80), &flaw.field)),
        }
    }

    #[cold]
    pub fn in_item(self, index: usize) -> Self {
        self.in_field(&format!("[{index}]"))
    }

    /// Says which parts of a document were to blame, unless a part of those already is.
    #[cold]
    pub fn about(self, clues: impl IntoIterator<Item = Clue>) -> Self {
        self.amended(|flaw| {
            if flaw.clues.is_empty() && flaw.field.is_empty() {
                flaw.clues.extend(clues);
            }
        })
    }

    pub fn into_cause(self) -> String {
        self.explain(&[], &Spelled::new())
    }

    /// `roots` are the documents in which clues are looked for, each with the start of its paths.
    pub fn explain(self, roots: &[(&str, &Bson)], spelled: &Spelled) -> String {
        match self {
            Self::RowGone => "the database did not send a large value".to_owned(),
            Self::OverBudget => "the expressions build or loop over too much data for one record".to_owned(),
            Self::NotSent(cause) => cause,
            Self::Bad(flaw) => flaw.explain(roots, spelled),
        }
    }
}

impl Flaw {
    fn explain(self, roots: &[(&str, &Bson)], spelled: &Spelled) -> String {
        let Self { place, field, clues, cause } = self;
        let clues: Vec<_> = clues.iter().map(|clue| (clue.whole_path(roots, spelled), &clue.state)).collect();
        let told = clues.iter().map(|(path, state)| match path {
            Some(path) => format!("`{path}` is {state}"),
            None => format!("a value is {state}"),
        });
        let told = told.collect::<Vec<_>>().join(" and ");
        let head = match clues.first() {
            None if field.is_empty() => String::new(),
            None => format!("field `{field}`: "),
            Some(_) if field.is_empty() => format!("{told}: "),
            Some((Some(path), _)) if *path == field => format!("field {told}: "),
            Some(_) => format!("field `{field}`: {told}: "),
        };
        format!("{place}{head}{cause}")
    }
}
