//! Azure Storage queues, as Azurite emulates them, with a client that shares no code with the connectors.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use regex::Regex;
use reqwest::{Client, Method, Response};
use sha2::Sha256;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::tools::installed;
use crate::{Process, eventually, free_port, scratch_folder, unique};

pub const AZURITE_KEY: &str = "ZHVtbXkta2V5LWZvci10ZXN0cw==";
const ACCOUNT: &str = "shop";
const SAS_VERSION: &str = "2019-12-12";
const SAS_EXPIRY: &str = "2999-01-01T00:00:00Z";

#[derive(Clone)]
pub struct Azurite(Arc<Server>);

struct Server {
    process: Mutex<Option<Arc<Process>>>,
    port: u16,
    client: Client,
    folder: TempDir,
}

fn sign(lines: &[&str]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(&STANDARD.decode(AZURITE_KEY).expect("Base64")).expect("a key");
    let signature = STANDARD.encode(mac.chain_update(lines.join("\n")).finalize().into_bytes());
    signature.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D")
}

/// Allows everything.
fn account_sas() -> String {
    let signature = sign(&[ACCOUNT, "rwdlacup", "q", "sco", "", SAS_EXPIRY, "", "", SAS_VERSION, ""]);
    format!("sv={SAS_VERSION}&ss=q&srt=sco&sp=rwdlacup&se={SAS_EXPIRY}&sig={signature}")
}

impl Azurite {
    /// For tests that do not stop it.
    pub async fn shared() -> Azurite {
        static SHARED: OnceCell<Azurite> = OnceCell::const_new();
        SHARED.get_or_init(Azurite::start).await.clone()
    }

    pub async fn start() -> Azurite {
        // No idle connections, which would belong to one test's runtime.
        let client =
            Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]).build().expect("a client");
        let server = Server { process: Mutex::default(), port: free_port(), client, folder: scratch_folder() };
        let azurite = Azurite(Arc::new(server));
        azurite.start_again().await;
        azurite
    }

    pub async fn start_again(&self) {
        let (folder, mut command) = (self.0.folder.path(), Command::new("node"));
        command.current_dir(folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{AZURITE_KEY}"));
        command.arg(installed("azurite/node_modules/azurite/dist/src/queue/main.js"));
        command.args(["--disableTelemetry", "--silent", "--location", "data", "--queueHost", "127.0.0.1"]);
        command.args(["--queuePort", &self.0.port.to_string()]);
        std::fs::write(folder.join("log"), "").expect("an empty log");
        let process = Arc::new(Process::spawn("Azurite", command, &folder.join("log"), libc::SIGKILL));
        *self.0.process.lock().unwrap() = Some(process.clone());
        eventually("Azurite to start", async || {
            process.assert_running();
            process.log().contains("successfully listens")
        })
        .await;
    }

    /// In good order, since it writes its queues to disk only then and every five seconds.
    pub async fn stop(&self) {
        let process = self.0.process.lock().unwrap().clone().expect("it was started");
        process.stop(libc::SIGTERM).await;
    }

    fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}/{ACCOUNT}", self.0.port)
    }

    pub fn connection_string(&self) -> String {
        format!("AccountName={ACCOUNT};AccountKey={AZURITE_KEY};QueueEndpoint={}", self.endpoint())
    }

    pub fn account_sas_url(&self) -> String {
        format!("{}/?{}", self.endpoint(), account_sas())
    }

    /// `permissions` are among `raup`: read, add, update and process.
    pub fn queue_sas_url(&self, queue: &str, permissions: &str) -> String {
        let signature =
            sign(&[permissions, "", SAS_EXPIRY, &format!("/queue/{ACCOUNT}/{queue}"), "", "", "", SAS_VERSION]);
        format!("{}/{queue}?sv={SAS_VERSION}&sp={permissions}&se={SAS_EXPIRY}&sig={signature}", self.endpoint())
    }

    async fn call(&self, method: Method, path: &str, query: &str, body: String) -> Response {
        let url = format!("{}/{path}?{query}&{}", self.endpoint(), account_sas());
        let request = self.0.client.request(method, url).header("content-type", "application/xml").body(body);
        request.send().await.and_then(Response::error_for_status).expect("Azurite does it")
    }

    /// A name that no queue has.
    pub fn name() -> String {
        unique("queue").replace('_', "-")
    }

    /// Makes a queue, and gives its name.
    pub async fn queue(&self) -> String {
        let name = Self::name();
        self.call(Method::PUT, &name, "timeout=30", String::new()).await;
        name
    }

    pub async fn delete(&self, queue: &str) {
        self.call(Method::DELETE, queue, "timeout=30", String::new()).await;
    }

    /// `text` is escaped for XML. Without `seconds_to_live` it has Azure's default.
    pub async fn send(&self, queue: &str, text: &str, seconds_to_live: Option<i32>) {
        let query = seconds_to_live.map_or("timeout=30".to_owned(), |seconds| format!("messagettl={seconds}"));
        let body = format!("<QueueMessage><MessageText>{text}</MessageText></QueueMessage>");
        self.call(Method::POST, &format!("{queue}/messages"), &query, body).await;
    }

    /// Hides all that is visible for an hour, and gives each message's elements, still escaped.
    pub async fn take(&self, queue: &str) -> Vec<BTreeMap<String, String>> {
        static ELEMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<(\w+)>([^<]*)</").expect("a pattern"));
        let (path, mut all) = (format!("{queue}/messages"), Vec::new());
        loop {
            let answer = self.call(Method::GET, &path, "numofmessages=32&visibilitytimeout=3600", String::new()).await;
            let (xml, before) = (answer.text().await.expect("a whole answer"), all.len());
            let elements = |item| ELEMENT.captures_iter(item).map(|it| (it[1].to_owned(), it[2].to_owned())).collect();
            all.extend(xml.split("<QueueMessage>").skip(1).map(elements));
            if all.len() == before {
                return all;
            }
        }
    }

    /// Visible or not.
    pub async fn count(&self, queue: &str) -> usize {
        let answer = self.call(Method::GET, queue, "comp=metadata", String::new()).await;
        answer.headers()["x-ms-approximate-messages-count"].to_str().expect("text").parse().expect("a number")
    }
}
