//! The registry that a worker or a converter uses: the built-in one, or an outside one.

use std::ops::Deref;
use std::sync::Arc;

use lockgate_connector::{Config, Error, Options, Result};
use lockgate_log::Log;
use lockgate_schemas::avro::AvroSchema;

use crate::built_in::BuiltIn;
use crate::outside::{Address, Outside, address_options};
use crate::subjects::{Backend, Subjects};
use crate::wire::{SchemaId, WireEncoder};
use crate::{converter, routes};

pub struct Registry {
    pub(crate) built_in: Arc<BuiltIn>,
    subjects: Subjects,
    /// False for a registry that a converter names for itself.
    is_workers: bool,
}

impl Deref for Registry {
    type Target = Subjects;

    fn deref(&self) -> &Subjects {
        &self.subjects
    }
}

impl Registry {
    /// Loads the built-in registry, and checks the worker's registry and converter settings. An
    /// outside registry is not called until it is needed.
    pub async fn open(log: Arc<dyn Log>, worker: &Config) -> Result<Arc<Self>> {
        let specs = address_options!("");
        let options = Options::new(&specs, worker);
        let addresses = Address::read(&options, "");
        let problems = options.into_problems().into_iter().chain(converter::worker_problems(worker));
        let problems: Vec<_> = problems.map(|problem| format!("{}: {}", problem.option, problem.message)).collect();
        if !problems.is_empty() {
            return Err(Error::Fatal(format!("the worker's config is not valid: {}", problems.join("; "))));
        }
        Ok(Self::new(BuiltIn::load(log).await?, addresses, true))
    }

    fn new(built_in: Arc<BuiltIn>, addresses: Vec<Address>, is_workers: bool) -> Arc<Self> {
        let backend = Outside::new(addresses).map_or_else(|| Backend::BuiltIn(built_in.clone()), Backend::Outside);
        Arc::new(Self { built_in, subjects: Subjects(backend), is_workers })
    }

    /// Confluent's REST API, except `GET /`. `owner` names the contract version that a subject belongs to.
    pub fn routes(
        &self,
        owner: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> utoipa_axum::router::OpenApiRouter {
        let replaced_by = self.addresses().first().map(|address| address.url.as_str());
        routes::router(self.built_in.clone(), replaced_by, Arc::new(owner))
    }

    /// Registers `schema` under `subject`, unless it is there already.
    pub async fn wire_encoder(&self, subject: &str, schema: &AvroSchema) -> Result<WireEncoder> {
        Ok(self.encoder(subject, schema, true).await?.expect("a schema that may be added has an id"))
    }

    /// `None` if `subject` lacks `schema`, unless it `may_add`.
    pub(crate) async fn encoder(
        &self,
        subject: &str,
        schema: &AvroSchema,
        may_add: bool,
    ) -> Result<Option<WireEncoder>> {
        let Some((id, lease)) = self.lease(subject, schema, may_add).await? else { return Ok(None) };
        self.check_one_meaning(id, schema)?;
        Ok(Some(WireEncoder::new(id, lease, schema)))
    }

    /// The schema that a record names. If there is none, the record is at fault.
    pub(crate) async fn schema_of_record(&self, id: SchemaId) -> Result<Arc<AvroSchema>> {
        let schema = self.schema(id).await?.ok_or_else(|| {
            Error::Record(format!(
                "schema {id} is not in the registry; if it was deleted, register it again, and if the topic was \
                 written with another registry, name that in the converter's schema.registry.url"
            ))
        })?;
        if let SchemaId::Number(id) = id {
            self.check_one_meaning(id, &schema)?;
        }
        Ok(schema)
    }

    /// A worker that has moved to an outside registry still has topics with the built-in one's ids.
    /// Registries reprint schemas, so they are compared by what they mean.
    fn check_one_meaning(&self, id: u32, schema: &AvroSchema) -> Result<()> {
        let earlier = self.built_in.catalog().entry(id).filter(|_| self.is_workers && !self.addresses().is_empty());
        match earlier {
            Some(earlier) if earlier.schema().to_connect().ok() != schema.to_connect().ok() => {
                Err(Error::Fatal(format!(
                    "schema id {id} means one schema in the outside registry and another in the built-in one, which this \
                 log was written with; import the built-in schemas there under their ids, remove the worker's \
                 schema.registry.url, or start on a new log"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Empty for the built-in registry.
    fn addresses(&self) -> &[Address] {
        match &self.subjects.0 {
            Backend::BuiltIn(_) => &[],
            Backend::Outside(outside) => outside.addresses(),
        }
    }

    /// The registry at `addresses`. It is this one if there are none, or they only repeat its own.
    pub(crate) fn at(self: &Arc<Self>, addresses: Vec<Address>) -> Arc<Self> {
        let repeats = |address: &Address| {
            let mut own = self.addresses().iter();
            own.any(|own| own == address || (own.url == address.url && address.credentials.is_none()))
        };
        if addresses.iter().all(repeats) { self.clone() } else { Self::new(self.built_in.clone(), addresses, false) }
    }

    pub(crate) fn is_workers(&self) -> bool {
        self.is_workers
    }
}
