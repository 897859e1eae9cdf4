//! The database and collection lists.
//!
//! They are judged here. The server reads patterns by other rules, and gives up on some, so it is
//! sent none of the user's: only the letters that every match must start and end with.

use lockgate_connector::Options;
use lockgate_debezium::patterns::{Filter, Patterns};
use mongodb::bson::{Document, doc};
use regex_syntax::hir::literal::{ExtractKind, Extractor};

/// The server tries the words one by one on each event; more than these would cost it more than they save.
const MAX_WORDS: usize = 256;

pub(super) struct Namespaces {
    databases: Filter,
    collections: Filter,
}

impl Namespaces {
    pub fn read(options: &Options) -> Self {
        let read =
            if options.text("filters.match.mode") == "literal" { Patterns::read_literal } else { Patterns::read };
        let filter = |include, exclude| Filter { include: read(options, include), exclude: read(options, exclude) };
        Self {
            databases: filter("database.include.list", "database.exclude.list"),
            collections: filter("collection.include.list", "collection.exclude.list"),
        }
    }

    pub fn admits_all(&self) -> bool {
        [&self.databases, &self.collections].iter().all(|filter| filter.include.is_empty() && filter.exclude.is_empty())
    }

    pub fn admits(&self, database: &str, collection: &str) -> bool {
        !is_temporary(collection)
            && self.databases.admits(database)
            && self.collections.admits(&format!("{database}.{collection}"))
    }

    /// Lets through all that the lists admit.
    pub fn server_filter(&self) -> Option<Document> {
        let (databases, collections) = (&self.databases.include, &self.collections.include);
        let starts = ends(collections, ExtractKind::Prefix).or_else(|| ends(databases, ExtractKind::Prefix));
        let database = starts.map(|starts| ("ns.db", format!("^(?:{starts})")));
        let collection = ends(collections, ExtractKind::Suffix).map(|ends| ("ns.coll", format!("(?:{ends})$")));
        let condition =
            |(field, pattern): (&str, _)| (field.into(), doc! { "$regex": pattern, "$options": "i" }.into());
        let filter: Document = database.into_iter().chain(collection).map(condition).collect();
        (!filter.is_empty()).then_some(filter)
    }
}

/// `$out`, `convertToCapped` and a rename between databases fill a collection under such a name, and
/// then give it its own. No list knows that name, so it would publish what they leave out.
fn is_temporary(collection: &str) -> bool {
    let Some((random, purpose)) = collection.strip_prefix("tmp").and_then(|rest| rest.split_once('.')) else {
        return false;
    };
    match random.len() {
        0 => purpose.starts_with("agg_out."),
        5 => purpose == "renameCollection" || purpose.starts_with("convertToCapped."),
        _ => false,
    }
}

/// `a|b|…`: words of which one is at this end of every name that `patterns` match, in some letter
/// case. As they hold no dot, a prefix lies in the database's name and a suffix in the collection's.
fn ends(patterns: &Patterns, end: ExtractKind) -> Option<String> {
    let is_plain = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let mut words = Vec::new();
    for pattern in patterns.texts() {
        let literals = Extractor::new().kind(end.clone()).extract(&regex_syntax::parse(pattern).ok()?);
        for literal in literals.literals()? {
            let bytes = literal.as_bytes();
            let word = match end.is_prefix() {
                true => &bytes[..bytes.iter().take_while(is_plain).count()],
                false => &bytes[bytes.len() - bytes.iter().rev().take_while(is_plain).count()..],
            };
            words.push(String::from_utf8_lossy(word).to_ascii_lowercase());
        }
    }
    words.sort_unstable();
    words.dedup();
    ((1..=MAX_WORDS).contains(&words.len()) && !words[0].is_empty()).then(|| words.join("|"))
}
