//! How the client commands reach a worker.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use reqwest::{Certificate, Identity, Method, RequestBuilder, Response, Url};
use serde_json::Value;

#[derive(clap::Args)]
pub struct Client {
    /// The worker's address; LOCKGATE_TOKEN holds a token for it, or LOCKGATE_USER_INFO holds user:password
    #[arg(long, env = "LOCKGATE_URL", default_value = "http://127.0.0.1:8083", hide_env_values = true)]
    url: String,
    /// Trust the authorities in this PEM file, in place of the system's
    #[arg(long, env = "LOCKGATE_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// A PEM file with a key and its certificate, for a worker that demands one
    #[arg(long, env = "LOCKGATE_CLIENT_CERT", value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Client {
    pub fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let with_scheme = if self.url.contains("://") { self.url.clone() } else { format!("http://{}", self.url) };
        let mut url = Url::parse(&with_scheme).context("--url is not a URL")?;
        url.path_segments_mut().map_err(|()| anyhow!("--url is not an HTTP URL"))?.pop_if_empty().extend(path);
        let request = self.http(&url)?.request(method, url);
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        Ok(match (variable("LOCKGATE_TOKEN"), variable("LOCKGATE_USER_INFO")) {
            (Some(_), Some(_)) => bail!("both LOCKGATE_TOKEN and LOCKGATE_USER_INFO are set; keep one"),
            (Some(token), None) => request.bearer_auth(token.trim()),
            (None, Some(login)) => {
                let (user, password) =
                    login.trim().split_once(':').context("LOCKGATE_USER_INFO must be user:password")?;
                request.basic_auth(user, Some(password))
            }
            (None, None) => request,
        })
    }

    fn http(&self, url: &Url) -> anyhow::Result<reqwest::Client> {
        let mut client = builder_for(url);
        if let Some(file) = &self.ca_cert {
            let authorities = Certificate::from_pem_bundle(super::read_text(file)?.as_bytes()).ok();
            let authorities = authorities.filter(|found| !found.is_empty());
            client = client.tls_certs_only(authorities.context("--ca-cert holds no PEM certificate")?);
        }
        if let Some(file) = &self.client_cert {
            let identity = Identity::from_pem(super::read_text(file)?.as_bytes()).ok();
            client = client.identity(identity.context("--client-cert must hold a PEM key and its certificate")?);
        }
        Ok(client.build()?)
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Response> {
        send(self.request(Method::GET, path)?.query(query)).await
    }
}

pub fn builder_for(url: &Url) -> reqwest::ClientBuilder {
    // A proxy would be handed the credentials, and could not reach this machine anyway.
    match url.host_str() {
        Some("localhost" | "127.0.0.1" | "[::1]") => reqwest::Client::builder().no_proxy(),
        _ => reqwest::Client::builder(),
    }
}

/// Turns a refusal into an error with the worker's own message.
pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await.map_err(|error| {
        let worker = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let cause = anyhow::Error::new(error).root_cause().to_string();
        if cause.contains("certificate") || cause.contains("Certificate") {
            return anyhow!("TLS with {worker} failed ({cause}); see --ca-cert and --client-cert");
        }
        anyhow!("no worker answers at {worker} ({cause}); start one with `lockgate run`, or pass --url")
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    match response.json::<Value>().await.unwrap_or_default()["message"].as_str() {
        Some(message) => bail!("{message}"),
        None => bail!("the server answered {status}; is --url a Lockgate worker?"),
    }
}

/// A string field of a reply, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
