//! The subjects of one registry, built in or outside.

use std::sync::Arc;

use lockgate_connector::{Config, Error, Options, Result};
use lockgate_schemas::avro::{AvroSchema, Compatibility, Incompatibility};

use crate::built_in::{self, BuiltIn, Catalog, Entry, Lease, Mode, Refusal, Registration, Scope, Settings};
use crate::outside::{Address, Outside, address_options};
use crate::wire::SchemaId;

#[derive(Clone)]
pub struct Subjects(pub(crate) Backend);

#[derive(Clone)]
pub(crate) enum Backend {
    BuiltIn(Arc<BuiltIn>),
    Outside(Arc<Outside>),
}

/// What registering a schema would do.
#[derive(Debug)]
pub enum Verdict {
    /// The subject has it already, though maybe not as its latest version.
    Known {
        is_latest: bool,
    },
    /// It would be the subject's first version.
    First,
    /// It would be the subject's next version.
    Compatible,
    Incompatible {
        level: Compatibility,
        reasons: Vec<Incompatibility>,
    },
    /// The subject's name or mode, or the schema's size, forbids it, for this reason.
    Forbidden(String),
}

#[derive(Clone)]
pub(crate) struct PastVersion {
    pub number: u32,
    pub schema: Result<Arc<AvroSchema>, String>,
    pub deleted: bool,
}

impl Subjects {
    /// Those of the registry that `schema.registry.url` and `basic.auth.user.info` name, without a worker.
    pub fn outside(config: &Config) -> Result<Self> {
        let specs = address_options!("");
        let options = Options::new(&specs, config);
        let outside = Outside::new(Address::read(&options, ""));
        match (outside, options.into_problems().first()) {
            (_, Some(problem)) => Err(Error::Fatal(format!("{}: {}", problem.option, problem.message))),
            (None, None) => Err(Error::Fatal("the registry's address is empty".to_owned())),
            (Some(outside), None) => Ok(Self(Backend::Outside(outside))),
        }
    }

    /// A subject's schemas, oldest first; none if there is no such subject.
    pub async fn history(&self, subject: &str) -> Result<Vec<Arc<AvroSchema>>> {
        self.latest(subject, usize::MAX).await
    }

    /// The last `most` of [`Self::history`]. The others are not parsed.
    pub async fn latest(&self, subject: &str, most: usize) -> Result<Vec<Arc<AvroSchema>>> {
        let schemas = self.versions(subject, false, most).await?.into_iter().map(|version| version.schema);
        schemas.collect::<Result<_, _>>().map_err(|cause| about(subject)(Error::Fatal(cause)))
    }

    /// Changes nothing.
    pub async fn check(&self, subject: &str, schema: &AvroSchema) -> Result<Verdict> {
        let (known, level, mode) = match &self.0 {
            Backend::BuiltIn(registry) => {
                let (entry, catalog) = (Entry::of(schema), registry.catalog());
                let subject = catalog.resolve(subject);
                let entry = match built_in::check_subject(&subject).and(entry) {
                    Ok(entry) => entry,
                    Err(refusal) => return Ok(Verdict::Forbidden(refusal.message)),
                };
                let known = catalog.look_up(&subject, &entry, Scope::Live).ok().map(|version| version.id);
                (known, catalog.level(&subject), Some(catalog.mode(&subject)))
            }
            Backend::Outside(outside) => {
                let ask = async {
                    let known = outside.look_up(subject, schema).await?;
                    Ok((known, outside.level(subject).await?, outside.mode(subject).await?))
                };
                ask.await.map_err(about(subject))?
            }
        };
        if let Some(id) = known {
            let is_latest = self.latest_id(subject).await?.is_none_or(|latest| latest == id);
            return Ok(Verdict::Known { is_latest });
        }
        if let Some(mode) = mode.filter(|mode| *mode != Mode::ReadWrite) {
            return Ok(Verdict::Forbidden(Refusal::wrong_mode(subject, mode, Mode::ReadWrite).message));
        }
        // At least one, which tells a first version from a later one.
        let history = self.latest(subject, level.depth().max(1)).await?;
        if history.is_empty() {
            return Ok(Verdict::First);
        }
        let reasons = built_in::check(level, Arc::new(schema.clone()), history, Arc::clone).await?;
        Ok(if reasons.is_empty() { Verdict::Compatible } else { Verdict::Incompatible { level, reasons } })
    }

    /// Adds `schema` to `subject`, unless it is there already. In a cluster only the leader can.
    pub async fn register(&self, subject: &str, schema: &AvroSchema) -> Result<()> {
        let Backend::BuiltIn(registry) = &self.0 else { return self.lease(subject, schema, true).await.map(drop) };
        let subject = registry.catalog().resolve(subject);
        Ok(registry.register(Registration::new(subject, Entry::of(schema)?)).await.map(drop)?)
    }

    pub async fn set_compatibility(&self, subject: &str, level: Compatibility) -> Result<()> {
        match &self.0 {
            Backend::Outside(outside) => outside.set_level(subject, level).await.map_err(about(subject)),
            Backend::BuiltIn(registry) => {
                let set = move |_: &Catalog, settings: &mut Settings| {
                    settings.config.compatibility = Some(level);
                    Ok(())
                };
                let subject = registry.catalog().resolve(subject);
                Ok(registry.change_settings(Some(subject), set).await.map(drop)?)
            }
        }
    }

    /// The id to write `schema` under; `None` if the subject lacks it, unless it `may_add`.
    pub(crate) async fn lease(
        &self,
        subject: &str,
        schema: &AvroSchema,
        may_add: bool,
    ) -> Result<Option<(u32, Lease)>> {
        match &self.0 {
            Backend::BuiltIn(registry) => {
                let subject = registry.catalog().resolve(subject);
                registry.lease(Registration::new(subject, Entry::of(schema)?), may_add).await
            }
            Backend::Outside(outside) => {
                let id = match may_add {
                    true => outside.register(subject, schema).await.map(Some),
                    false => outside.look_up(subject, schema).await,
                };
                Ok(id.map_err(about(subject))?.map(|id| (id, Lease::default())))
            }
        }
    }

    pub(crate) async fn schema(&self, id: SchemaId) -> Result<Option<Arc<AvroSchema>>> {
        match &self.0 {
            Backend::Outside(outside) => outside.schema(id).await,
            Backend::BuiltIn(registry) => {
                let known = || {
                    let catalog = registry.catalog();
                    let number = match id {
                        SchemaId::Number(number) => Some(number),
                        SchemaId::Guid(guid) => catalog.id_of_guid(guid),
                    };
                    number.and_then(|number| catalog.entry(number))
                };
                // A record can arrive before the news of its schema.
                if known().is_none() {
                    registry.catch_up().await?;
                }
                Ok(known().map(|entry| entry.schema()))
            }
        }
    }

    async fn latest_id(&self, subject: &str) -> Result<Option<u32>> {
        match &self.0 {
            Backend::Outside(outside) => outside.latest_id(subject).await.map_err(about(subject)),
            Backend::BuiltIn(registry) => {
                let catalog = registry.catalog();
                Ok(catalog.versions(&catalog.resolve(subject), Scope::Live).next_back().map(|version| version.id))
            }
        }
    }

    /// The last `most`, oldest first.
    pub(crate) async fn versions(&self, subject: &str, with_deleted: bool, most: usize) -> Result<Vec<PastVersion>> {
        match &self.0 {
            Backend::Outside(outside) => outside.versions(subject, with_deleted, most).await.map_err(about(subject)),
            Backend::BuiltIn(registry) => {
                let newest_first: Vec<_> = {
                    let (catalog, scope) = (registry.catalog(), if with_deleted { Scope::All } else { Scope::Live });
                    catalog.versions(&catalog.resolve(subject), scope).rev().take(most).cloned().collect()
                };
                let past = |version: &built_in::Version| PastVersion {
                    number: version.number,
                    schema: Ok(version.entry.schema()),
                    deleted: version.deleted,
                };
                Ok(newest_first.iter().rev().map(past).collect())
            }
        }
    }
}

fn about(subject: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format_args!("subject {subject}"))
}
