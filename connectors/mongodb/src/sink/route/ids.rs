//! Where a document's `_id` comes from.
//!
//! A generated id is a function of the record's place in its log, so that a replay finds the document
//! that the record wrote before. Changing these functions would duplicate what is replayed across the upgrade.

use lockgate_connector::Options;
use lockgate_schemas::Bson;
use lockgate_schemas::bson::{BinarySubtype, ElementType};
use md5::{Digest, Md5};
use uuid::Uuid;

use super::input::{Input, Side};
use super::projection::Projection;
use crate::sink::options::{reject_unused, simple_name};
use crate::sink::raw::{self, Checked, ID, has_fields, present, refuse};

pub enum IdStrategy {
    ObjectId,
    Uuid {
        is_binary: bool,
    },
    Position,
    /// Its one field's value, or else all of it.
    ContractKey,
    FullKey,
    Provided {
        side: Side,
        is_uuid: bool,
    },
    Partial(Side, Projection),
}

impl IdStrategy {
    pub fn read(options: &Options) -> Self {
        let strategy = match simple_name(options.text("document.id.strategy")) {
            "UuidStrategy" => Self::Uuid { is_binary: options.text("document.id.strategy.uuid.format") == "binary" },
            "KafkaMetaDataStrategy" => Self::Position,
            "FullKeyStrategy" => Self::FullKey,
            "ProvidedInKeyStrategy" => Self::Provided { side: Side::Key, is_uuid: false },
            "ProvidedInValueStrategy" => Self::Provided { side: Side::Value, is_uuid: false },
            "UuidProvidedInKeyStrategy" => Self::Provided { side: Side::Key, is_uuid: true },
            "UuidProvidedInValueStrategy" => Self::Provided { side: Side::Value, is_uuid: true },
            "PartialKeyStrategy" => Self::partial(options, Side::Key),
            "PartialValueStrategy" => Self::partial(options, Side::Value),
            _ => Self::ObjectId,
        };
        if !matches!(strategy, Self::Partial(..)) {
            reject_unused(options, &["document.id.strategy.partial."], "unless document.id.strategy is a partial one");
        }
        strategy
    }

    fn partial(options: &Options, side: Side) -> Self {
        let option = |part| {
            let own = format!("document.id.strategy.partial.{side}.projection.{part}");
            let shared = format!("{side}.projection.{part}");
            if options.is_set(&shared) && !options.is_set(&own) { shared } else { own }
        };
        let allows = match options.text(&option("type")) {
            "AllowList" | "WhiteList" => true,
            "BlockList" | "BlackList" => false,
            _ => {
                options.reject(&option("type"), "must be AllowList or BlockList for this document.id.strategy");
                true
            }
        };
        Self::Partial(side, Projection::new(allows, options.list(&option("list"))))
    }

    pub fn reads_key(&self) -> bool {
        matches!(
            self,
            Self::ContractKey | Self::FullKey | Self::Provided { side: Side::Key, .. } | Self::Partial(Side::Key, _)
        )
    }

    /// Whether each record gets an id that no other has.
    pub fn generates(&self) -> bool {
        matches!(self, Self::ObjectId | Self::Uuid { .. } | Self::Position)
    }

    /// `source` is the key if the strategy reads that, and otherwise the value.
    pub fn id(&self, input: &Input, source: Option<&Bson>) -> Checked<Bson> {
        let source = || source.map_or_else(|| refuse("the record has no key for document.id.strategy to read"), Ok);
        // All records would otherwise overwrite one document.
        let filled = |id: Bson| match has_fields(&id) {
            true => Ok(id),
            false => refuse("the record has none of the fields that document.id.strategy makes its `_id` of"),
        };
        match self {
            Self::ObjectId => Ok(object_id(input)),
            Self::Uuid { is_binary } => {
                let digest = digest(input, &[input.record.offset, input.record.timestamp_ms]);
                let uuid = uuid::Builder::from_random_bytes(digest).into_uuid();
                let mut text = Uuid::encode_buffer();
                Ok(if *is_binary { binary(uuid) } else { raw::text(uuid.hyphenated().encode_lower(&mut text)) })
            }
            Self::Position => Ok(raw::text(&input.position('#'))),
            Self::ContractKey => {
                let mut parts = source()?.elements()?;
                match (parts.next().transpose()?, parts.next()) {
                    (Some((_, only)), None) => Ok(only),
                    _ => filled(source()?.clone()),
                }
            }
            Self::FullKey => filled(source()?.clone()),
            Self::Partial(_, projection) => filled(projection.apply(source()?)?),
            Self::Provided { side, is_uuid } => match present(source()?, ID)? {
                Some(id) if *is_uuid => provided_uuid(id),
                Some(id) => Ok(id),
                None => refuse(format!("the {side} has no `_id` for document.id.strategy to take")),
            },
        }
    }
}

fn digest(input: &Input, numbers: &[i64]) -> [u8; 16] {
    let mut digest = Md5::new();
    for text in [input.log_id, &input.record.topic.original] {
        digest.update(text);
        digest.update([0]);
    }
    digest.update(input.record.partition.to_be_bytes());
    numbers.iter().for_each(|number| digest.update(number.to_be_bytes()));
    digest.finalize().into()
}

/// The record's second, and then its offset counted from a start that looks random. So the ids of one
/// partition never collide, and they ascend, which keeps the index cheap.
pub fn object_id(input: &Input) -> Bson {
    let second = input.record.timestamp_ms.div_euclid(1000);
    let start = u128::from_be_bytes(digest(input, &[second])) as u64;
    let count = start.wrapping_add(input.record.offset.cast_unsigned());
    let bytes = [&(second.clamp(0, u32::MAX.into()) as u32).to_be_bytes()[..], &count.to_be_bytes()].concat();
    Bson::new(ElementType::ObjectId, bytes.into())
}

fn binary(uuid: Uuid) -> Bson {
    Bson::new(ElementType::Binary, [&[16, 0, 0, 0, BinarySubtype::Uuid.into()][..], uuid.as_bytes()].concat().into())
}

fn provided_uuid(id: Bson) -> Checked<Bson> {
    if id.binary().is_some_and(|(subtype, _)| matches!(subtype.into(), BinarySubtype::Uuid | BinarySubtype::UuidOld)) {
        return Ok(id);
    }
    match id.as_str().map(Uuid::try_parse) {
        Some(Ok(uuid)) => Ok(binary(uuid)),
        _ => refuse(format!("the `_id` {} is not a UUID, as document.id.strategy needs", id.describe())),
    }
}
