//! Requests between workers, signed with a key that only readers of the state topic have.
//!
//! The key itself never travels, so a stranger at a departed worker's address learns nothing of it.

use axum::http::{HeaderMap, Method};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::config::Role;
use crate::worker::Worker;

const SIGNATURE: &str = "lockgate-signature";
/// The role and the digest of the body, as JSON.
const CLAIM: &str = "lockgate-claim";

/// A request that a worker makes for a caller whose role it has checked, or for itself.
pub struct Vouched {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub role: Role,
    pub body: Bytes,
}

impl Vouched {
    pub fn is_claimed(headers: &HeaderMap) -> bool {
        headers.contains_key(SIGNATURE)
    }

    pub fn digest(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(&self.body))
    }
}

fn mac(key: &str, receiver: &str, method: &Method, path: &str, claim: &str) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(key.as_bytes()).expect("a key of any length will do");
    Mac::chain_update(mac, format!("{receiver}\n{method}\n{path}\n{claim}"))
}

impl Worker {
    pub fn signed(&self, receiver: &str, request: &Vouched) -> reqwest::Result<reqwest::Request> {
        let cluster = self.cluster.as_ref().expect("only a cluster has other workers");
        let mut signed = cluster.http.request(request.method.clone(), format!("{receiver}{}", request.path)).build()?;
        // What is signed is the path as it is sent.
        let query = signed.url().query().map(|query| format!("?{query}")).unwrap_or_default();
        let (path, claim) =
            (format!("{}{query}", signed.url().path()), json!([request.role, request.digest()]).to_string());
        let mac = mac(&self.catalog().placement.key, receiver, &request.method, &path, &claim);
        for (name, value) in [(SIGNATURE, BASE64_STANDARD.encode(mac.finalize().into_bytes())), (CLAIM, claim)] {
            signed.headers_mut().insert(name, value.parse().expect("printable text"));
        }
        *signed.body_mut() = Some(request.body.clone().into());
        Ok(signed)
    }

    pub async fn send(&self, signed: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        self.cluster.as_ref().expect("only a cluster has other workers").http.execute(signed).await
    }

    /// If the signature holds, the role and the [`Vouched::digest`] that another worker vouches for.
    pub fn verify(&self, method: &Method, path: &str, headers: &HeaderMap) -> Option<(Role, String)> {
        let (claim, signature) =
            (headers.get(CLAIM)?.to_str().ok()?, BASE64_STANDARD.decode(headers.get(SIGNATURE)?).ok()?);
        let key = &self.catalog().placement.key;
        let holds = !key.is_empty() && mac(key, &self.url, method, path, claim).verify_slice(&signature).is_ok();
        serde_json::from_str(claim).ok().filter(|_| holds)
    }
}
