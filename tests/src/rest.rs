//! A client of the Kafka Connect REST API and whatever else shares its port.

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::wait::PATIENCE;
use crate::{Description, Outcome, eventually};

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    /// Null for an empty body, and a string for one that is not JSON.
    pub body: Value,
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> Reply {
        let response = request.send().await.expect("the server answers");
        let (status, text) = (response.status().as_u16(), response.text().await.expect("a whole body"));
        let body =
            if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap_or(Value::String(text)) };
        Reply { status, body }
    }

    /// The body, given that the status is this one.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// The body, given that the status is 2xx.
    #[track_caller]
    pub fn success(self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.body);
        self.body
    }

    /// An error's `message`, given that the status is this one.
    #[track_caller]
    pub fn refusal(self, status: u16) -> String {
        let body = self.expect(status);
        body["message"].as_str().unwrap_or_else(|| panic!("no message in {body}")).to_owned()
    }
}

pub struct Rest {
    url: String,
    client: Client,
    is_lockgate: bool,
}

impl Rest {
    pub fn new(url: String) -> Rest {
        // No idle connections, which a restart of the server would break. No trusted roots, which are slow to load.
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]).timeout(PATIENCE);
        // A worker's certificate is one that its own test has made.
        let client = client.tls_danger_accept_invalid_certs(true);
        Rest { url, client: client.build().expect("an HTTP client"), is_lockgate: false }
    }

    /// Its replies to [`Rest::send`] must be as its OpenAPI description says.
    pub(crate) fn of_lockgate(url: String) -> Rest {
        Rest { is_lockgate: true, ..Rest::new(url) }
    }

    /// `None` if no worker has given it yet, and this one has just gone.
    async fn description(&self) -> Option<&'static Description> {
        static DESCRIPTION: OnceCell<Description> = OnceCell::const_new();
        let fetch = async || {
            let response = self.request(Method::GET, "/openapi.json").send().await?.error_for_status()?;
            response.json().await.map(|document| Description::new(&document))
        };
        DESCRIPTION.get_or_try_init(fetch).await.ok()
    }

    /// Such as `http://127.0.0.1:20001`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// For unusual requests; finish it with [`Reply::of`], or send it yourself.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// A null `body` sends none, here and in the methods below.
    pub async fn send(&self, method: Method, path: &str, body: Value) -> Reply {
        let request = self.request(method.clone(), path);
        let reply = Reply::of(if body.is_null() { request } else { request.json(&body) }).await;
        if self.is_lockgate
            && let Some(Err(fault)) = self.description().await.map(|it| it.check(&method, path, &reply))
        {
            panic!("the reply to {method} {path} is not as /openapi.json says: {fault}\n{reply:?}");
        }
        reply
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, Value::Null).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, Value::Null).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PUT, path, body).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PATCH, path, body).await
    }

    /// Creates or updates a connector.
    pub async fn put_connector(&self, name: &str, config: Value) -> Reply {
        self.put(&format!("/connectors/{name}/config"), config).await
    }

    /// Creates a connector, which must be accepted.
    pub async fn create(&self, name: &str, config: Value) {
        self.post("/connectors", json!({"name": name, "config": config})).await.expect(201);
    }

    /// Puts a contract at the name and version that it states.
    pub async fn put_contract(&self, contract: Value) -> Reply {
        let path =
            format!("/contracts/{}/versions/{}", contract["name"].as_str().expect("a name"), contract["version"]);
        self.put(&path, contract).await
    }

    pub async fn status(&self, connector: &str) -> Value {
        self.get(&format!("/connectors/{connector}/status")).await.body
    }

    /// Waits until the connector's first task is in `state`, and returns its status entry.
    pub async fn wait_for_task(&self, connector: &str, state: &str) -> Value {
        eventually(&format!("the task of {connector} to be {state}"), async || {
            let status = self.status(connector).await;
            if status["tasks"][0]["state"] == state { Ok(status["tasks"][0].clone()) } else { Err(status) }
        })
        .await
    }

    /// Waits until the connector's task has failed, and returns its trace.
    pub async fn wait_for_failure(&self, connector: &str) -> String {
        self.wait_for_task(connector, "FAILED").await["trace"].as_str().expect("a failed task has a trace").to_owned()
    }

    /// Stops a connector, and waits until its tasks are gone.
    pub async fn stop_connector(&self, connector: &str) {
        self.switch(connector, "stop").await.expect(204);
        eventually(&format!("{connector} to stop"), async || {
            let status = self.status(connector).await;
            if status["connector"]["state"] == "STOPPED" && status["tasks"] == json!([]) { Ok(()) } else { Err(status) }
        })
        .await
    }

    pub async fn resume_connector(&self, connector: &str) {
        self.switch(connector, "resume").await.expect(202);
    }

    /// Asks again after a change of leader, as that answer tells a client to.
    async fn switch(&self, connector: &str, verb: &str) -> Reply {
        let ask = async || match self.put(&format!("/connectors/{connector}/{verb}"), Value::Null).await {
            reply if reply.status == 503 => Err(reply.body),
            reply => Ok(reply),
        };
        eventually("a leader", ask).await
    }

    /// Waits until a contract version is in `state`, and returns its entry.
    pub async fn wait_for_contract(&self, name: &str, version: u32, state: &str) -> Value {
        eventually(&format!("{name}@{version} to be {state}"), async || {
            let contract = self.get(&format!("/contracts/{name}")).await.body;
            let mut versions = contract["versions"].as_array().into_iter().flatten();
            let entry = versions.find(|entry| entry["version"] == version && entry["state"] == state).cloned();
            entry.ok_or(contract)
        })
        .await
    }

    pub async fn assert_no_task_failed(&self) {
        let connectors = self.get("/connectors?expand=status").await.expect(200);
        for (name, connector) in connectors.as_object().expect("connectors by name") {
            for task in connector["status"]["tasks"].as_array().into_iter().flatten() {
                assert!(task["state"] != "FAILED", "{name} failed: {}", task["trace"].as_str().unwrap_or_default());
            }
        }
    }

    /// As [`eventually`], but gives up as soon as any task has failed.
    pub async fn eventually<O: Outcome>(&self, what: &str, mut check: impl AsyncFnMut() -> O) -> O::Value {
        eventually(what, async || {
            let result = check().await.into_result();
            if result.is_err() {
                self.assert_no_task_failed().await;
            }
            result
        })
        .await
    }
}
