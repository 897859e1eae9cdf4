//! The two clusters, which speak the same API.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use crate::cli::client::{Client, builder_for};

/// Above Connect's own limit of 90 s.
const ANSWER_TIME: Duration = Duration::from_secs(100);
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const PAUSE: Duration = Duration::from_millis(250);

pub enum Peer<'a> {
    Connect(reqwest::Client, Url),
    Lockgate(&'a Client),
}

/// An answer other than success.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    status: StatusCode,
    message: String,
}

pub fn has_status(error: &anyhow::Error, status: StatusCode) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == status)
}

impl Peer<'_> {
    pub fn connect(address: &str) -> anyhow::Result<Self> {
        let address = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let url = Url::parse(&address).context("Kafka Connect's address is not a URL")?;
        Ok(Self::Connect(builder_for(&url).build()?, url))
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Connect(..) => "Kafka Connect",
            Self::Lockgate(_) => "the Lockgate worker",
        }
    }

    fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let (client, mut url) = match self {
            Self::Lockgate(client) => return client.request(method, path),
            Self::Connect(client, url) => (client, url.clone()),
        };
        url.path_segments_mut()
            .map_err(|()| anyhow!("Kafka Connect's address is not HTTP"))?
            .pop_if_empty()
            .extend(path);
        let request = client.request(method, url);
        Ok(match std::env::var("LOCKGATE_CONNECT_USER_INFO").unwrap_or_default().trim().split_once(':') {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        })
    }

    pub async fn get(&self, path: &[&str]) -> anyhow::Result<Value> {
        self.call(Method::GET, path, Value::Null).await
    }

    /// `None` if there is no such thing.
    pub async fn find(&self, path: &[&str]) -> anyhow::Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if has_status(&error, StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Asks again for as long as Connect is rebalancing. A null `body` sends none.
    pub async fn call(&self, method: Method, path: &[&str], body: Value) -> anyhow::Result<Value> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = self.call_once(method.clone(), path, &body).await;
            let is_conflict = answer.as_ref().is_err_and(|error| has_status(error, StatusCode::CONFLICT));
            if !is_conflict || matches!(self, Self::Lockgate(_)) || Instant::now() > deadline {
                return answer;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn call_once(&self, method: Method, path: &[&str], body: &Value) -> anyhow::Result<Value> {
        let request = self.request(method, path)?.timeout(ANSWER_TIME);
        let request = if body.is_null() { request } else { request.json(body) };
        let silent = |error: reqwest::Error| {
            let place = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization()));
            let cause = anyhow::Error::new(error).root_cause().to_string();
            anyhow!("{} does not answer{} ({cause})", self.name(), place.unwrap_or_default())
        };
        let response = request.send().await.map_err(silent)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(silent)?);
        let body = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice::<Value>(&bytes) };
        if status.is_success() {
            return body.map_err(|_| anyhow!("the answer is not JSON; is that the address of {}?", self.name()));
        }
        let said = body.ok().and_then(|body| body["message"].as_str().map(str::to_owned));
        let message = match (self, said) {
            (Self::Lockgate(_), Some(said)) => said,
            (Self::Connect(..), _) if status == StatusCode::UNAUTHORIZED => {
                "Kafka Connect wants credentials; put user:password in LOCKGATE_CONNECT_USER_INFO".to_owned()
            }
            (_, said) => format!("{} answered {status} {}", self.name(), said.unwrap_or_default()).trim().to_owned(),
        };
        bail!(Refused { status, message })
    }
}
