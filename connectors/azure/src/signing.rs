//! The last step before a request leaves: signs it with an account key, which the SDK cannot do.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use azure_core::http::headers::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use azure_core::http::policies::{Policy, PolicyResult};
use azure_core::http::{Context, Method, Request};
use azure_core::time::{OffsetDateTime, to_rfc7231};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use lockgate_connector::async_trait;
use sha2::Sha256;

#[derive(Clone)]
pub struct SharedKey {
    account: String,
    mac: Hmac<Sha256>,
}

impl SharedKey {
    pub fn new(account: &str, key: &[u8]) -> Self {
        Self { account: account.to_owned(), mac: Hmac::new_from_slice(key).expect("a key of any length will do") }
    }

    /// The scheme has a line for each of eleven standard headers, of which our requests use two.
    fn authorization(&self, request: &Request) -> String {
        let (headers, url) = (request.headers(), request.url());
        let length = headers.get_optional_str(&CONTENT_LENGTH).filter(|length| *length != "0").unwrap_or_default();
        let content_type = headers.get_optional_str(&CONTENT_TYPE).unwrap_or_default();
        let mut text = format!("{}\n\n\n{length}\n\n{content_type}\n\n\n\n\n\n\n", request.method().as_str());
        let own = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let own: BTreeMap<_, _> = own.filter(|(name, _)| name.starts_with("x-ms-")).collect();
        text.extend(own.iter().flat_map(|(name, value)| [name, ":", value, "\n"]));
        text.extend(["/", &self.account, url.path()]);
        let parameters: BTreeMap<_, _> = url.query_pairs().collect();
        text.extend(parameters.iter().flat_map(|(name, value)| ["\n", name, ":", value]));
        let signature = self.mac.clone().chain_update(text).finalize().into_bytes();
        format!("SharedKey {}:{}", self.account, STANDARD.encode(signature))
    }
}

pub struct Signing(pub Option<SharedKey>);

impl fmt::Debug for Signing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Signing")
    }
}

/// The errors above it may quote the URL, and so a SAS.
pub fn root_cause(error: &azure_core::Error) -> String {
    let root = std::iter::successors(Some(error as &dyn StdError), |error| (*error).source()).last();
    root.map(ToString::to_string).unwrap_or_default()
}

#[async_trait]
impl Policy for Signing {
    async fn send(&self, context: &Context, request: &mut Request, next: &[Arc<dyn Policy>]) -> PolicyResult {
        if matches!(request.method(), Method::Put | Method::Post) {
            request.insert_header(CONTENT_LENGTH, request.body().len().unwrap_or_default().to_string());
        }
        if let Some(key) = &self.0 {
            request.insert_header("x-ms-date", to_rfc7231(&OffsetDateTime::now_utc()));
            request.insert_header(AUTHORIZATION, key.authorization(request));
        }
        let answer = next[0].send(context, request, &next[1..]).await;
        answer.map_err(|error| azure_core::Error::with_message(error.kind().clone(), root_cause(&error)))
    }
}
