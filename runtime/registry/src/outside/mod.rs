//! The client of an outside registry.

mod address;
mod failure;
mod http;

use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_schemas::avro::{AvroSchema, Compatibility};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value as Json, json};

pub(crate) use self::address::{Address, address_options};
use self::http::Http;
use crate::built_in::Mode;
use crate::references::{Gathering, Reference, Source};
use crate::subjects::PastVersion;
use crate::wire::SchemaId;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(crate) struct Outside(Http);

/// What a registry says of a schema. Each route gives some of it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    #[serde(default)]
    id: u32,
    schema_type: Option<String>,
    schema: String,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Identified {
    id: u32,
}

impl Outside {
    /// `None` without addresses.
    pub fn new(addresses: Vec<Address>) -> Option<Arc<Self>> {
        (!addresses.is_empty()).then(|| Arc::new(Self(Http::new(addresses))))
    }

    pub fn addresses(&self) -> &[Address] {
        self.0.addresses()
    }

    pub async fn register(&self, subject: &str, schema: &AvroSchema) -> Result<u32> {
        let path = format!("subjects/{}/versions", escape(subject));
        let Identified { id } = self.0.call(Method::POST, &path, Some(json!(Source::of(schema)))).await?;
        Ok(id)
    }

    pub async fn look_up(&self, subject: &str, schema: &AvroSchema) -> Result<Option<u32>> {
        let path = format!("subjects/{}", escape(subject));
        let found = self.0.find(Method::POST, &path, Some(json!(Source::of(schema)))).await?;
        Ok(found.map(|Identified { id }| id))
    }

    /// A schema that is there but cannot be used is an [`Error::Record`].
    pub async fn schema(&self, id: SchemaId) -> Result<Option<Arc<AvroSchema>>> {
        let path = match id {
            SchemaId::Number(number) => format!("schemas/ids/{number}"),
            SchemaId::Guid(guid) => format!("schemas/guids/{guid}"),
        };
        let Some(found) = self.get(&path).await? else { return Ok(None) };
        self.read(found).await.map(Some).map_err(|error| error.context(format_args!("schema {id}")))
    }

    /// The last `most`, oldest first. A version that cannot be used has the cause in place of its schema.
    pub async fn versions(&self, subject: &str, with_deleted: bool, most: usize) -> Result<Vec<PastVersion>> {
        let live = self.numbers(subject, "").await?;
        let numbers = if with_deleted { self.numbers(subject, "?deleted=true").await? } else { live.clone() };
        let mut versions = Vec::new();
        for number in numbers {
            if versions.len() == most {
                break;
            }
            let Some(found) = self.version(subject, number.cast_signed()).await? else { continue };
            let schema = match self.read(found).await {
                Err(Error::Record(cause)) => Err(format!("version {number}: {cause}")),
                other => Ok(other?),
            };
            versions.push(PastVersion { number, schema, deleted: !live.contains(&number) });
        }
        versions.reverse();
        Ok(versions)
    }

    pub async fn latest_id(&self, subject: &str) -> Result<Option<u32>> {
        for number in self.numbers(subject, "").await? {
            if let Some(found) = self.version(subject, number.cast_signed()).await? {
                return Ok(Some(found.id));
            }
        }
        Ok(None)
    }

    /// The level in force.
    pub async fn level(&self, subject: &str) -> Result<Compatibility> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Config {
            compatibility_level: Option<Compatibility>,
        }
        for path in [&format!("config/{}?defaultToGlobal=true", escape(subject)), "config"] {
            if let Some(Config { compatibility_level: Some(level) }) = self.get(path).await? {
                return Ok(level);
            }
        }
        Ok(Compatibility::Backward)
    }

    /// `None` where the registry has no modes, or does not show them to this account.
    pub async fn mode(&self, subject: &str) -> Result<Option<Mode>> {
        match self.get::<Json>(&format!("mode/{}?defaultToGlobal=true", escape(subject))).await {
            Err(outage @ Error::Transient(_)) => Err(outage),
            answer => Ok(answer.ok().flatten().and_then(|body| Mode::deserialize(&body["mode"]).ok())),
        }
    }

    /// Writes only a level that differs, so an account without that right works once it is set.
    pub async fn set_level(&self, subject: &str, level: Compatibility) -> Result<()> {
        let path = format!("config/{}", escape(subject));
        if self.get::<Json>(&path).await?.is_none_or(|current| current["compatibilityLevel"] != json!(level)) {
            self.0.call::<IgnoredAny>(Method::PUT, &path, Some(json!({"compatibility": level}))).await?;
        }
        Ok(())
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.0.find(Method::GET, path, None).await
    }

    /// Of a subject's versions, newest first.
    async fn numbers(&self, subject: &str, query: &str) -> Result<Vec<u32>> {
        let path = format!("subjects/{}/versions{query}", escape(subject));
        let mut numbers: Vec<u32> = self.get(&path).await?.unwrap_or_default();
        numbers.sort_unstable();
        numbers.reverse();
        Ok(numbers)
    }

    async fn version(&self, subject: &str, number: i32) -> Result<Option<Described>> {
        self.get(&format!("subjects/{}/versions/{number}?deleted=true", escape(subject))).await
    }

    async fn read(&self, found: Described) -> Result<Arc<AvroSchema>> {
        let source = found.into_source()?;
        let mut gathering = Gathering::new(&source).map_err(Error::Record)?;
        while let Some(reference) = gathering.wanted() {
            let found = self.version(&reference.subject, reference.version).await?;
            let found = found.ok_or_else(|| Error::Record(format!("it refers to {reference}, which is missing")))?;
            gathering.add(&reference, &found.into_source()?).map_err(Error::Record)?;
        }
        let linked = gathering.link(&source).map_err(|cause| Error::Record(format!("it is not valid: {cause}")))?;
        Ok(Arc::new(linked.schema))
    }
}

impl Described {
    fn into_source(self) -> Result<Source> {
        match self.schema_type.filter(|kind| kind != "AVRO") {
            Some(kind) => Err(Error::Record(format!("it is of type {kind}, and only Avro is supported"))),
            None => Ok(Source { schema: self.schema, references: self.references.unwrap_or_default() }),
        }
    }
}

fn escape(subject: &str) -> String {
    utf8_percent_encode(subject, ESCAPED).to_string()
}
