//! The registry that a worker or a converter uses: the built-in one, or an outside one.

use std::sync::Arc;

use lockgate_connector::{Config, Error, Options, Result};
use lockgate_log::Log;
use lockgate_schemas::avro::{AvroSchema, Compatibility};

use crate::built_in::{BuiltIn, Identity};
use crate::outside::{Address, Outside, address_options};
use crate::wire::WireEncoder;
use crate::{converter, routes};

pub struct Registry {
    built_in: Arc<BuiltIn>,
    outside: Option<Arc<Outside>>,
    /// False for a registry that a converter names for itself.
    is_workers: bool,
}

impl Registry {
    /// Loads the built-in registry, and checks the worker's registry and converter settings. An
    /// outside registry is not called until it is needed.
    pub async fn open(log: Arc<dyn Log>, worker: &Config) -> Result<Arc<Self>> {
        let specs = address_options!("");
        let options = Options::new(&specs, worker);
        let outside = Outside::new(Address::read(&options, ""));
        let problems = options.into_problems().into_iter().chain(converter::worker_problems(worker));
        let problems: Vec<_> = problems.map(|problem| format!("{}: {}", problem.option, problem.message)).collect();
        if !problems.is_empty() {
            return Err(Error::Fatal(format!("the worker's config is not valid: {}", problems.join("; "))));
        }
        Ok(Arc::new(Self { built_in: BuiltIn::load(log).await?, outside, is_workers: true }))
    }

    /// Confluent's REST API, except `GET /`.
    pub fn routes(self: &Arc<Self>) -> axum::Router {
        routes::router(self.built_in.clone(), self.outside.as_ref().map(|outside| outside.addresses()[0].url.as_str()))
    }

    /// A subject's schemas, oldest first; none if there is no such subject.
    pub async fn history(&self, subject: &str) -> Result<Vec<Arc<AvroSchema>>> {
        match &self.outside {
            Some(outside) => outside.history(subject).await.map_err(about(subject)),
            None => Ok(self.built_in.catalog().history(subject)),
        }
    }

    pub async fn set_compatibility(&self, subject: &str, level: Compatibility) -> Result<()> {
        match &self.outside {
            Some(outside) => outside.set_level(subject, level).await.map_err(about(subject)),
            None => Ok(self.built_in.set_level(Some(subject.to_owned()), Some(level)).await.map(drop)?),
        }
    }

    /// Registers `schema` under `subject`, unless it is there already.
    pub async fn wire_encoder(&self, subject: &str, schema: &AvroSchema) -> Result<WireEncoder> {
        let id = match &self.outside {
            Some(outside) => outside.register(subject, schema).await.map_err(about(subject))?,
            None => self.built_in.register(subject, Arc::new(schema.clone())).await?.id,
        };
        self.check_one_meaning(id, schema)?;
        Ok(WireEncoder::new(id, schema))
    }

    /// `None` unless `subject` already has `schema`.
    pub(crate) async fn existing_encoder(&self, subject: &str, schema: &AvroSchema) -> Result<Option<WireEncoder>> {
        let id = match &self.outside {
            Some(outside) => outside.look_up(subject, schema).await.map_err(about(subject))?,
            None => self.built_in.catalog().look_up(subject, &Identity::of(schema)).ok().map(|version| version.id),
        };
        id.map(|id| self.check_one_meaning(id, schema).map(|()| WireEncoder::new(id, schema))).transpose()
    }

    /// The schema that a record names. If there is none, the record is at fault.
    pub(crate) async fn schema(&self, id: u32) -> Result<Arc<AvroSchema>> {
        let schema = match &self.outside {
            Some(outside) => outside.schema(id).await?,
            None => self.built_in.catalog().schema(id),
        };
        let schema = schema.ok_or_else(|| {
            Error::Record(format!(
                "schema {id} is not in the registry; if the topic was written with another one, name that in the \
                 converter's schema.registry.url"
            ))
        })?;
        self.check_one_meaning(id, &schema)?;
        Ok(schema)
    }

    /// A worker that has moved to an outside registry still has topics with the built-in one's ids.
    /// Registries reprint schemas, so they are compared by what they mean.
    fn check_one_meaning(&self, id: u32, schema: &AvroSchema) -> Result<()> {
        let earlier = self.built_in.catalog().schema(id).filter(|_| self.is_workers && self.outside.is_some());
        match earlier {
            Some(earlier) if earlier.to_connect().ok() != schema.to_connect().ok() => Err(Error::Fatal(format!(
                "schema id {id} means one schema in the outside registry and another in the built-in one, which this \
                 log was written with; import the built-in schemas there under their ids, remove the worker's \
                 schema.registry.url, or start on a new log"
            ))),
            _ => Ok(()),
        }
    }

    /// The registry at `addresses`. It is this one if there are none, or they only repeat its own.
    pub(crate) fn at(self: &Arc<Self>, addresses: Vec<Address>) -> Arc<Self> {
        let own = self.outside.as_ref().map_or(&[][..], |outside| outside.addresses());
        let repeats = |address: &Address| {
            own.iter().any(|own| own == address || (own.url == address.url && address.credentials.is_none()))
        };
        if addresses.iter().all(repeats) {
            return self.clone();
        }
        Arc::new(Self { built_in: self.built_in.clone(), outside: Outside::new(addresses), is_workers: false })
    }

    pub(crate) fn is_workers(&self) -> bool {
        self.is_workers
    }
}

fn about(subject: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format_args!("subject {subject}"))
}
