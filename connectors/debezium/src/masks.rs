//! `column.mask.*` and `column.truncate.*`, whose settings are a part of the options' names.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_schemas::{ByteString, Value};
use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use crate::patterns::Patterns;

const MASK: &str = "column.mask.";
const TRUNCATE: &str = "column.truncate.to.";
const MAX_STARS: usize = 1 << 16;

#[derive(Debug, Clone, PartialEq)]
pub enum Mask {
    Stars(ByteString),
    Hash(Hash),
    /// To this many UTF-16 units, or bytes.
    Truncate(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hash {
    algorithm: Algorithm,
    salt: String,
    /// The first version hashes the string as Java serialises it, and the second its UTF-8.
    serialised: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Hash {
    /// From `[v2.]<algorithm>.with.salt.<salt>`.
    fn parse(setting: &str) -> Option<Self> {
        let (name, salt) = setting.split_once(".with.salt.").filter(|(_, salt)| !salt.is_empty())?;
        let second = name.strip_prefix("v2.");
        let algorithm = match second.unwrap_or(name).to_ascii_uppercase().replace('-', "").as_str() {
            "MD5" => Algorithm::Md5,
            "SHA" | "SHA1" => Algorithm::Sha1,
            "SHA224" => Algorithm::Sha224,
            "SHA256" => Algorithm::Sha256,
            "SHA384" => Algorithm::Sha384,
            "SHA512" => Algorithm::Sha512,
            _ => return None,
        };
        Some(Self { algorithm, salt: salt.to_owned(), serialised: second.is_none() })
    }

    fn of(&self, text: &str) -> String {
        match self.algorithm {
            Algorithm::Md5 => self.by::<Md5>(text),
            Algorithm::Sha1 => self.by::<Sha1>(text),
            Algorithm::Sha224 => self.by::<Sha224>(text),
            Algorithm::Sha256 => self.by::<Sha256>(text),
            Algorithm::Sha384 => self.by::<Sha384>(text),
            Algorithm::Sha512 => self.by::<Sha512>(text),
        }
    }

    fn by<D: Digest>(&self, text: &str) -> String {
        let mut digest = D::new_with_prefix(&self.salt);
        if self.serialised {
            serialise(text, |bytes| digest.update(bytes));
        } else {
            digest.update(text);
        }
        hex::encode(digest.finalize())
    }
}

/// What `ObjectOutputStream` writes for a string: in its UTF-8, each half of a surrogate pair takes three bytes.
/// No database's text has a NUL, which it would also spell its own way.
fn serialise(text: &str, mut write: impl FnMut(&[u8])) {
    let is_pair = |character: char| character.len_utf16() == 2;
    let length = text.len() + 2 * text.matches(is_pair).count();
    write(&[0xac, 0xed, 0, 5]);
    match u16::try_from(length) {
        Ok(short) => [&[0x74][..], &short.to_be_bytes()].into_iter().for_each(&mut write),
        Err(_) => [&[0x7c][..], &(length as u64).to_be_bytes()].into_iter().for_each(&mut write),
    }
    let mut written = 0;
    for (at, pair) in text.match_indices(is_pair) {
        write(&text.as_bytes()[written..at]);
        for unit in pair.encode_utf16() {
            write(&[0xe0 | (unit >> 12) as u8, 0x80 | (unit >> 6) as u8 & 0x3f, 0x80 | unit as u8 & 0x3f]);
        }
        written = at + pair.len();
    }
    write(&text.as_bytes()[written..]);
}

impl Mask {
    /// Whether it is there to keep values secret, and not only short.
    pub fn hides(&self) -> bool {
        !matches!(self, Self::Truncate(_))
    }

    /// A hash is cut to `max_chars`, the column's own limit.
    pub fn apply(&self, text: ByteString, max_chars: usize) -> Value {
        match self {
            Self::Stars(stars) => Value::Text(stars.clone()),
            Self::Hash(hash) => {
                let mut digits = hash.of(&text);
                digits.truncate(max_chars);
                Value::text(digits)
            }
            Self::Truncate(most) if text.len() <= *most => Value::Text(text),
            Self::Truncate(most) => {
                let mut units = 0;
                let excess = text.find(|character: char| {
                    units += character.len_utf16();
                    units > *most
                });
                Value::Text(text.slice_ref(&text[..excess.unwrap_or(text.len())]))
            }
        }
    }

    /// Stars also hide that there is no value.
    pub fn null(&self) -> Value {
        if let Self::Stars(stars) = self { Value::Text(stars.clone()) } else { Value::Null }
    }
}

/// Each with the columns that it is for. Those that hide the most come first.
pub struct Masks(Vec<(Patterns, Mask)>);

impl Masks {
    pub const SPECS: [OptionSpec; 2] = [
        OptionSpec::new(
            "column.mask.*",
            Kind::List,
            "Patterns for the schema.table.column names of text to hide: column.mask.with.<n>.chars puts n stars, and \
             column.mask.hash[.v2].<algorithm>.with.salt.<salt> a hash.",
        ),
        OptionSpec::new(
            "column.truncate.to.*",
            Kind::List,
            "As column.truncate.to.<n>.chars: patterns for the schema.table.column names to cut to that length.",
        ),
    ];

    pub fn read(options: &Options) -> Self {
        let count = |setting: &str| setting.strip_suffix(".chars")?.parse::<usize>().ok();
        let mut masks = Vec::new();
        for prefix in [MASK, TRUNCATE] {
            for setting in options.with_prefix(prefix).into_keys() {
                let (mask, form) = match setting.split_once('.') {
                    _ if prefix == TRUNCATE => (count(&setting).map(Mask::Truncate), "<n>.chars"),
                    Some(("hash", rest)) => (
                        Hash::parse(rest).map(Mask::Hash),
                        "hash[.v2].<algorithm>.with.salt.<salt>, with MD5, SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512",
                    ),
                    _ => {
                        let stars = setting.strip_prefix("with.").and_then(count).filter(|stars| *stars <= MAX_STARS);
                        (stars.map(|stars| Mask::Stars("*".repeat(stars).into())), "with.<n>.chars, with n up to 65536")
                    }
                };
                let option = format!("{prefix}{setting}");
                match mask {
                    Some(mask) => masks.push((Patterns::read(options, &option), mask)),
                    None => options.reject(&option, format!("must be named {prefix}{form}")),
                }
            }
        }
        masks.sort_by_key(|(_, mask)| match mask {
            Mask::Stars(_) => (0, 0),
            Mask::Hash(_) => (1, 0),
            Mask::Truncate(most) => (2, *most),
        });
        Self(masks)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// That of a column which goes by any of these whole names.
    pub fn of(&self, names: &[String]) -> Option<&Mask> {
        self.0.iter().find(|(columns, _)| names.iter().any(|name| columns.matches(name))).map(|(_, mask)| mask)
    }

    /// The patterns of the masks that hide.
    pub fn secrets(&self) -> impl Iterator<Item = &Patterns> {
        self.0.iter().filter(|(_, mask)| mask.hides()).map(|(columns, _)| columns)
    }
}
