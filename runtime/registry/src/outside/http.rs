//! Sends a request to whichever of a registry's servers answers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lockgate_connector::{Error, Result};
use lockgate_schemas::avro::AvroSchema;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::Address;
use super::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// The largest schema as a JSON string, with room to spare.
const MAX_REPLY_BYTES: usize = 3 * AvroSchema::MAX_TEXT_BYTES;

pub(super) struct Http {
    addresses: Vec<Address>,
    /// Made on first use, since that reads the system's certificates.
    client: OnceLock<Result<Client>>,
    /// The address that answered last.
    preferred: AtomicUsize,
}

impl Http {
    pub fn new(addresses: Vec<Address>) -> Self {
        Self { addresses, client: OnceLock::new(), preferred: AtomicUsize::new(0) }
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Json>) -> Result<T> {
        self.send(method, path, body).await?.map_err(|(failure, address)| failure.into_error(address))
    }

    /// `None` if the registry says that it has no such thing.
    pub async fn find<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Json>) -> Result<Option<T>> {
        match self.send(method, path, body).await? {
            Err((failure, _)) if failure.is_not_found() => Ok(None),
            answer => answer.map(Some).map_err(|(failure, address)| failure.into_error(address)),
        }
    }

    /// Moves on to the next address after an outage only, so that none hides another's refusal.
    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Json>,
    ) -> Result<Result<T, (Failure, &Address)>> {
        let client = self.client.get_or_init(client).as_ref().map_err(Error::clone)?;
        let first = self.preferred.load(Ordering::Relaxed);
        let mut outages = Vec::new();
        for index in (first..self.addresses.len()).chain(0..first) {
            let address = &self.addresses[index];
            let mut request =
                client.request(method.clone(), format!("{}/{path}", address.url)).header(ACCEPT, MEDIA_TYPE);
            if let Some(body) = &body {
                request = request.header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string());
            }
            if let Some((user, password)) = &address.credentials {
                request = request.basic_auth(user, Some(password));
            }
            match exchange(request).await {
                Err(failure) if failure.is_transient() => outages.push(failure.into_error(address).to_string()),
                answer => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(answer.map_err(|failure| (failure, address)));
                }
            }
        }
        Err(Error::Transient(outages.join("; ")))
    }
}

/// Like Confluent's client, it takes no proxy from the environment.
fn client() -> Result<Client> {
    Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT).build().map_err(|cause| {
        Error::Fatal(format!("cannot set up the schema registry's client; are CA certificates installed? {cause}"))
    })
}

async fn exchange<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Failure> {
    let (mut reply, mut body) = (request.send().await?, Vec::new());
    while let Some(chunk) = reply.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(Failure::Garbled(format!("the reply is over {MAX_REPLY_BYTES} bytes")));
        }
    }
    if !reply.status().is_success() {
        return Err(Failure::from_reply(reply.status().as_u16(), &body));
    }
    serde_json::from_slice(&body).map_err(|error| Failure::Garbled(error.to_string()))
}
