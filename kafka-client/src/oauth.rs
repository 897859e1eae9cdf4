//! SASL OAUTHBEARER: its Java settings, and how a token is obtained.
//!
//! librdkafka's own support needs libcurl, and fetches a token for each client. So these settings
//! travel among a client's properties under names of ours, and are taken out before it is made.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rdkafka::types::RDKafkaErrorCode as Code;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value as Json;
use url::{Url, form_urlencoded};

use crate::failure::{Failure, Outcome};
use crate::now_ms;
use crate::security;
use crate::settings::{JavaSettings, Properties, Translation};

pub const ENDPOINT_SETTING: &str = "sasl.oauthbearer.token.endpoint.url";
pub(crate) const ENDPOINT: &str = "sasl.lockgate.endpoint";
pub(crate) const CLIENT_ID: &str = "sasl.lockgate.client.id";
pub(crate) const CLIENT_SECRET: &str = "sasl.lockgate.client.secret";
/// Form-encoded pairs.
pub(crate) const EXTENSIONS: &str = "sasl.lockgate.extensions";
const SCOPE: &str = "sasl.lockgate.scope";
const URLENCODE: &str = "sasl.lockgate.urlencode";

const FETCH_WAIT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// For a token that does not say when it expires.
const ASSUMED_LIFETIME_MS: i64 = 300_000;

pub(crate) fn is_ours(property: &str) -> bool {
    property.starts_with("sasl.lockgate.")
}

pub fn is_file(endpoint: &str) -> bool {
    Url::parse(endpoint).is_ok_and(|url| url.scheme() == "file")
}

/// `None` for a setting that is not known here.
pub(crate) fn translate(name: &str, value: &str) -> Option<Translation> {
    let to = |name| Ok(vec![(name, value.to_owned())]);
    let built_in = |classes: &[&str]| match value.rsplit_once('.') {
        Some((package, class)) if package.starts_with("org.apache.kafka.") && classes.contains(&class) => {
            Ok(Vec::new())
        }
        _ => Err(format!("can only be Kafka's own {}", classes.join(" or "))),
    };
    Some(match name {
        ENDPOINT_SETTING if Url::parse(value).is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "file")) => {
            to(ENDPOINT)
        }
        ENDPOINT_SETTING => Err("must be an `https:`, `http:` or `file:` URL".into()),
        "sasl.oauthbearer.client.credentials.client.id" => to(CLIENT_ID),
        "sasl.oauthbearer.client.credentials.client.secret" => to(CLIENT_SECRET),
        "sasl.oauthbearer.scope" => to(SCOPE),
        "sasl.oauthbearer.header.urlencode" => to(URLENCODE),
        "sasl.login.callback.handler.class" => built_in(&["OAuthBearerLoginCallbackHandler"]),
        "sasl.oauthbearer.jwt.retriever.class" => {
            built_in(&["DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"])
        }
        "sasl.oauthbearer.jwt.validator.class" => built_in(&["DefaultJwtValidator", "ClientJwtValidator"]),
        // The broker reads the claims.
        "sasl.oauthbearer.scope.claim.name" | "sasl.oauthbearer.sub.claim.name" => Ok(Vec::new()),
        _ => return None,
    })
}

/// The settings of their own sort after `sasl.jaas.config`, and so win over these, as in Java.
pub(crate) fn from_jaas(options: JavaSettings) -> Translation {
    let (mut properties, mut extensions) = (Vec::new(), Vec::new());
    for (name, value) in options {
        match (name.as_str(), name.strip_prefix("extension_")) {
            ("clientId", _) => properties.push((CLIENT_ID, value)),
            ("clientSecret", _) => properties.push((CLIENT_SECRET, value)),
            ("scope", _) => properties.push((SCOPE, value)),
            (_, Some(extension)) => extensions.push((extension.to_owned(), value)),
            _ => return Err("takes only `clientId`, `clientSecret`, `scope` and `extension_…` for OAuth".into()),
        }
    }
    if !extensions.is_empty() {
        properties
            .push((EXTENSIONS, form_urlencoded::Serializer::new(String::new()).extend_pairs(extensions).finish()));
    }
    Ok(properties)
}

pub(crate) fn check_complete(properties: &Properties) -> Option<(&'static str, &'static str)> {
    let has_credentials = properties.contains_key(CLIENT_ID) && properties.contains_key(CLIENT_SECRET);
    match properties.get(ENDPOINT) {
        None => Some((ENDPOINT_SETTING, "is needed with OAUTHBEARER")),
        Some(endpoint) if is_file(endpoint) || has_credentials => None,
        Some(_) => Some((
            "sasl.jaas.config",
            "needs a `clientId` and a `clientSecret`, unless `sasl.oauthbearer.client.credentials.*` gives them",
        )),
    }
}

/// All that decides which token a client gets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Login(BTreeMap<&'static str, String>);

pub(crate) struct Token {
    pub value: String,
    pub expires_ms: i64,
}

impl Login {
    /// Leaves only what librdkafka knows. `None` unless the client logs in with a token.
    pub fn take(properties: &mut Properties) -> Option<Self> {
        let ours = properties.extract_if(.., |name, _| is_ours(name)).collect();
        (security::mechanism(properties) == Some("OAUTHBEARER")).then_some(Self(ours))
    }

    fn get(&self, property: &str) -> &str {
        self.0.get(property).map_or("", String::as_str)
    }

    /// Names and values in turn.
    pub fn extensions(&self) -> Vec<String> {
        let pairs = form_urlencoded::parse(self.get(EXTENSIONS).as_bytes());
        pairs.flat_map(|(name, value)| [name.into_owned(), value.into_owned()]).collect()
    }

    pub async fn fetch(&self) -> Outcome<Token> {
        let url = Url::parse(self.get(ENDPOINT)).map_err(|error| refusal(&error.to_string()))?;
        let (value, lifetime_s) =
            if url.scheme() == "file" { (read_file(&url)?, None) } else { self.request(url).await? };
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(outage("it gave no token"));
        }
        let in_ms = |seconds: f64| (seconds.clamp(0.0, 1e11) * 1000.0) as i64;
        let told_ms = expiry_claim(&value).map(in_ms).or(lifetime_s.map(|seconds| now_ms() + in_ms(seconds)));
        match told_ms.unwrap_or(now_ms() + ASSUMED_LIFETIME_MS) {
            expires_ms if expires_ms > now_ms() => Ok(Token { value, expires_ms }),
            _ => Err(outage("its token has expired")),
        }
    }

    /// The client credentials grant of RFC 6749. Gives the token, and its lifetime in seconds if that is told.
    async fn request(&self, url: Url) -> Outcome<(String, Option<f64>)> {
        let [id, secret] =
            [CLIENT_ID, CLIENT_SECRET].map(|part| match self.get(URLENCODE).eq_ignore_ascii_case("true") {
                true => form_urlencoded::byte_serialize(self.get(part).as_bytes()).collect(),
                false => self.get(part).to_owned(),
            });
        let scope = self.0.get(SCOPE).map(|scope| ("scope", scope.as_str()));
        let form = [("grant_type", "client_credentials")].into_iter().chain(scope);
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        // A redirect could carry the credentials to another host.
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let request = http.timeout(FETCH_WAIT).build().map_err(unreached)?.post(url).basic_auth(id, Some(secret));
        let request =
            request.header(ACCEPT, "application/json").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (mut reply, mut body) = (request.body(form).send().await.map_err(unreached)?, Vec::new());
        while let Some(chunk) = reply.chunk().await.map_err(unreached)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(outage(&format!("its reply is over {MAX_REPLY_BYTES} bytes")));
            }
        }
        let (status, json) = (reply.status(), serde_json::from_slice::<Json>(&body).unwrap_or_default());
        if status.is_success() {
            return Ok((json["access_token"].as_str().unwrap_or_default().to_owned(), json["expires_in"].as_f64()));
        }
        // Only the standard codes are quoted, since any other text may repeat the secret.
        let codes =
            ["invalid_request", "invalid_client", "unauthorized_client", "unsupported_grant_type", "invalid_scope"];
        let code = codes.iter().find(|code| json["error"] == **code).map(|code| format!(" ({code})"));
        let answer = format!("it answered {status}{}", code.unwrap_or_default());
        Err(match status.as_u16() {
            400 | 401 | 403 => refusal(&format!("{answer}: check the client's id, secret and scope")),
            _ => outage(&answer),
        })
    }
}

fn read_file(url: &Url) -> Outcome<String> {
    let path = url.to_file_path().map_err(|()| refusal("it is not a local file"))?;
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MAX_REPLY_BYTES as u64).read_to_string(&mut text));
    read.map_err(|error| outage(&error.to_string()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

/// In seconds since 1970, if the token is a JWT.
fn expiry_claim(token: &str) -> Option<f64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<Json>(&claims).ok()?["exp"].as_f64()
}

fn unreached(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |cause| (*cause).source());
    outage(&causes.last().map(|cause| cause.to_string()).unwrap_or_default())
}

pub(crate) fn outage(why: &str) -> Failure {
    Failure { code: Code::BrokerTransportFailure, ..refusal(why) }
}

fn refusal(why: &str) -> Failure {
    Failure::new(Code::Authentication, format!("no OAuth token from `{ENDPOINT_SETTING}`: {why}"))
}
