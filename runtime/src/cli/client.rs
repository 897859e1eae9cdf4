//! How the client commands reach a worker.

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;

#[derive(clap::Args)]
pub struct Client {
    /// The worker's address; LOCKGATE_TOKEN holds its token, if it has one
    #[arg(long, env = "LOCKGATE_URL", default_value = "http://127.0.0.1:8083", hide_env_values = true)]
    url: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Client {
    pub fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let with_scheme = if self.url.contains("://") { self.url.clone() } else { format!("http://{}", self.url) };
        let mut url = Url::parse(&with_scheme).context("--url is not a URL")?;
        url.path_segments_mut().map_err(|()| anyhow!("--url is not an HTTP URL"))?.pop_if_empty().extend(path);
        let request = reqwest::Client::builder().build()?.request(method, url);
        Ok(match std::env::var("LOCKGATE_TOKEN") {
            Ok(token) if !token.is_empty() => request.bearer_auth(token.trim()),
            _ => request,
        })
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Response> {
        send(self.request(Method::GET, path)?.query(query)).await
    }
}

/// Turns a refusal into an error with the worker's own message.
pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await.map_err(|error| {
        let worker = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let cause = anyhow::Error::new(error).root_cause().to_string();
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
