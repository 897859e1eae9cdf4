//! The client of an outside registry.

mod address;
mod failure;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lockgate_connector::{Error, Result};
use lockgate_schemas::avro::{AvroSchema, Compatibility};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, ClientBuilder, Method};
use schema_registry_converter::async_impl::schema_registry::{self as calls, SrSettings};
use schema_registry_converter::schema_registry_common::{RegisteredSchema, SchemaType, SrCall};
use serde_json::json;

pub(crate) use self::address::{Address, address_options};
use self::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(crate) struct Outside {
    addresses: Vec<Address>,
    /// Made on first use, since that reads the system's certificates.
    clients: OnceLock<Result<Vec<SrSettings>>>,
    /// The address that answered last.
    preferred: AtomicUsize,
}

impl Outside {
    /// `None` without addresses.
    pub fn new(addresses: Vec<Address>) -> Option<Arc<Self>> {
        (!addresses.is_empty())
            .then(|| Arc::new(Self { addresses, clients: OnceLock::new(), preferred: AtomicUsize::new(0) }))
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub async fn register(&self, subject: &str, schema: &AvroSchema) -> Result<u32> {
        let (subject, body) = (escape(subject), request_body(schema));
        self.call(|client, _| id_from(client, SrCall::PostNew(&subject, &body))).await
    }

    pub async fn look_up(&self, subject: &str, schema: &AvroSchema) -> Result<Option<u32>> {
        let (subject, body) = (escape(subject), request_body(schema));
        self.call(|client, _| if_found(id_from(client, SrCall::PostForVersion(&subject, &body)))).await
    }

    /// A schema that is there but cannot be used is an [`Error::Record`].
    pub async fn schema(&self, id: u32) -> Result<Option<Arc<AvroSchema>>> {
        let found = self.call(|client, _| if_found(calls::get_schema_by_id(id, client))).await?;
        found.map(|found| parse(&found).map_err(Error::Record)).transpose()
    }

    pub async fn history(&self, subject: &str) -> Result<Vec<Arc<AvroSchema>>> {
        let subject = escape(subject);
        let numbers = self.call(|client, _| if_found(calls::get_all_versions(client, subject.clone()))).await?;
        let mut numbers = numbers.unwrap_or_default();
        numbers.sort_unstable();
        let mut history = Vec::with_capacity(numbers.len());
        for number in numbers {
            let fetch = |client, _| calls::get_schema_by_subject_and_version(client, &subject, Some(number));
            history.push(parse(&self.call(fetch).await?).map_err(Error::Fatal)?);
        }
        Ok(history)
    }

    /// Writes only a level that differs, so an account without that right works once it is set.
    pub async fn set_level(&self, subject: &str, level: Compatibility) -> Result<()> {
        let client = http().build().map_err(no_client)?;
        let current = self.call(|_, address| if_found(config(&client, address, subject, None))).await?;
        if current.is_none_or(|current| current["compatibilityLevel"] != json!(level)) {
            self.call(|_, address| config(&client, address, subject, Some(level))).await?;
        }
        Ok(())
    }

    /// Moves on to the next address after an outage only. The library would do so after any
    /// error, and hide one server's refusal behind another's outage.
    async fn call<'a, T, E, F>(&'a self, request: impl Fn(&'a SrSettings, &'a Address) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Failure>,
    {
        let clients = self.clients.get_or_init(|| self.addresses.iter().map(client_for).collect());
        let clients = clients.as_ref().map_err(Error::clone)?;
        let first = self.preferred.load(Ordering::Relaxed);
        let mut outages = Vec::new();
        for index in (first..clients.len()).chain(0..first) {
            let address = &self.addresses[index];
            match request(&clients[index], address).await.map_err(|failure| failure.into().into_error(address)) {
                Err(Error::Transient(outage)) => outages.push(outage),
                answer => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
        Err(Error::Transient(outages.join("; ")))
    }
}

/// Like Confluent's client, it takes no proxy from the environment.
fn http() -> ClientBuilder {
    Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT)
}

fn client_for(address: &Address) -> Result<SrSettings> {
    let mut builder = SrSettings::new_builder(address.url.clone());
    if let Some((user, password)) = &address.credentials {
        builder.set_basic_authorization(user, Some(password));
    }
    builder.set_timeout(CALL_TIMEOUT).build_with(http()).map_err(no_client)
}

fn no_client(cause: impl std::fmt::Display) -> Error {
    Error::Fatal(format!("cannot set up the schema registry's client; are CA certificates installed? {cause}"))
}

/// The library escapes only slashes, and not in every call.
fn escape(subject: &str) -> String {
    utf8_percent_encode(subject, ESCAPED).to_string()
}

fn request_body(schema: &AvroSchema) -> String {
    json!({"schema": schema.json.to_string()}).to_string()
}

async fn id_from(client: &SrSettings, call: SrCall<'_>) -> Result<u32, Failure> {
    calls::perform_sr_call(client, call).await?.id.ok_or_else(|| Failure::Garbled("the reply has no id".to_owned()))
}

async fn if_found<T>(call: impl Future<Output = Result<T, impl Into<Failure>>>) -> Result<Option<T>, Failure> {
    match call.await.map_err(Into::into) {
        Err(failure) if failure.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}

/// Reads a subject's config, or sets its level. The library has no call for either.
async fn config(
    client: &Client,
    address: &Address,
    subject: &str,
    level: Option<Compatibility>,
) -> Result<serde_json::Value, Failure> {
    let method = if level.is_some() { Method::PUT } else { Method::GET };
    let mut request = client.request(method, format!("{}/config/{}", address.url, escape(subject)));
    if let Some(level) = level {
        request = request.json(&json!({"compatibility": level}));
    }
    if let Some((user, password)) = &address.credentials {
        request = request.basic_auth(user, Some(password));
    }
    let reply = request.send().await?;
    match reply.status() {
        status if status.is_success() => Ok(reply.json().await?),
        status => Err(Failure::from_reply(status.as_u16(), reply.json().await.ok().as_ref())),
    }
}

fn parse(found: &RegisteredSchema) -> Result<Arc<AvroSchema>, String> {
    let id = found.id;
    if found.schema_type != SchemaType::Avro {
        return Err(format!("schema {id} is of type {:?}, and only Avro is supported", found.schema_type));
    }
    if !found.references.is_empty() {
        return Err(format!("schema {id} has references, which are not supported"));
    }
    AvroSchema::parse(&found.schema).map(Arc::new).map_err(|error| format!("schema {id} is not valid: {error}"))
}
