//! A proxy before moto that notes what the worker asks, and makes the outages and partial failures that moto cannot.
//!
//! moto loses a message that is sent while another is deleted, so requests pass one at a time. A long poll would hold
//! up the others, so it is repeated as a short one.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::sleep;

/// The access key of the tests' own clients.
pub const TESTER: &str = "tester";
const POLL_AGAIN: Duration = Duration::from_millis(300);
const JSON: &str = "application/x-amz-json-1.0";

#[derive(Debug, Clone)]
pub enum Mishap {
    /// The whole request fails with status 400.
    Request { code: &'static str },
    /// The entry with this body fails, and the others arrive.
    Entry { body: String, code: &'static str, sender_fault: bool },
    /// All arrive, and the connection closes in place of the answer.
    LostAnswer,
}

#[derive(Debug, Clone)]
pub struct Exchange {
    /// Of SQS. Empty for the other services.
    pub action: String,
    pub access_key: String,
    pub request: Value,
    pub answer: Value,
}

#[derive(Default)]
pub struct State {
    is_cut: bool,
    pub cuts: usize,
    pub mishaps: Vec<Mishap>,
    pub exchanges: Vec<Exchange>,
}

pub struct Front {
    pub url: String,
    moto: String,
    client: reqwest::Client,
    turn: tokio::sync::Mutex<()>,
    /// Tells long polls to look again.
    changed: watch::Sender<()>,
    state: Mutex<State>,
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    fn of(status: u16, body: &Value) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON.parse().expect("a header"))]);
        Self { status, headers, body: body.to_string().into() }
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

async fn read_request(client: &mut BufReader<TcpStream>) -> Option<(HeaderMap, Vec<u8>)> {
    let (mut headers, mut line) = (HeaderMap::new(), String::new());
    while line != "\r\n" {
        line.clear();
        client.read_line(&mut line).await.ok().filter(|count| *count > 0)?;
        if let Some((name, value)) = line.trim_end().split_once(": ") {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
    }
    let mut body = vec![0; headers.remove(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()?];
    client.read_exact(&mut body).await.ok()?;
    Some((headers, body))
}

async fn write_answer(client: &mut BufReader<TcpStream>, Answer { status, headers, body }: Answer) -> io::Result<()> {
    let mut head = format!("HTTP/1.1 {status} Status\r\ncontent-length: {}\r\n", body.len());
    for (name, value) in headers.iter().filter(|(name, _)| name == &CONTENT_TYPE || name.as_str().starts_with("x-amz"))
    {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
    }
    client.write_all(&[head.as_bytes(), b"\r\n", &body].concat()).await
}

impl Front {
    pub async fn before(moto_port: u16) -> Arc<Front> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a port");
        let front = Arc::new(Front {
            url: format!("http://{}", listener.local_addr().expect("an address")),
            moto: format!("http://127.0.0.1:{moto_port}"),
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("an HTTP client"),
            turn: tokio::sync::Mutex::default(),
            changed: watch::Sender::default(),
            state: Mutex::default(),
        });
        let serving = front.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(BufReader::new(client)));
            }
        });
        front
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.state().is_cut = is_cut;
        self.changed.send_replace(());
    }

    /// `None` if the worker is cut off.
    fn admit(&self, is_worker: bool) -> Option<()> {
        let mut state = self.state();
        let is_cut = is_worker && state.is_cut;
        state.cuts += usize::from(is_cut);
        (!is_cut).then_some(())
    }

    /// Closes the connection by returning.
    async fn serve(self: Arc<Self>, mut client: BufReader<TcpStream>) -> Option<()> {
        loop {
            let (headers, body) = read_request(&mut client).await?;
            let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            let action = text("x-amz-target").trim_start_matches("AmazonSQS.").to_owned();
            let access_key = text("authorization").split(['=', '/']).nth(1)?.to_owned();
            let (is_worker, request) = (access_key != TESTER, serde_json::from_slice(&body).unwrap_or(Value::Null));
            self.admit(is_worker)?;
            let answer = match &*action {
                "ReceiveMessage" => self.receive(&headers, request.clone(), is_worker, &mut client).await?,
                "SendMessageBatch" if is_worker => self.send(&headers, request.clone()).await?,
                _ => self.forward(&headers, body).await,
            };
            if action != "ReceiveMessage" && !action.starts_with("Get") {
                self.changed.send_replace(());
            }
            self.admit(is_worker)?;
            if is_worker {
                self.state().exchanges.push(Exchange { action, access_key, request, answer: answer.json() });
            }
            write_answer(&mut client, answer).await.ok()?;
        }
    }

    async fn forward(&self, headers: &HeaderMap, body: impl Into<reqwest::Body>) -> Answer {
        let _turn = self.turn.lock().await;
        let response =
            self.client.post(&self.moto).headers(headers.clone()).body(body).send().await.expect("moto answers");
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answer { status, headers, body: response.bytes().await.expect("a whole answer").into() }
    }

    async fn receive(
        &self,
        headers: &HeaderMap,
        mut request: Value,
        is_worker: bool,
        client: &mut BufReader<TcpStream>,
    ) -> Option<Answer> {
        let wait = std::mem::replace(&mut request["WaitTimeSeconds"], json!(0)).as_u64().unwrap_or_default();
        let deadline = Instant::now() + Duration::from_secs(wait);
        loop {
            let mut changed = self.changed.subscribe();
            let answer = self.forward(headers, request.to_string()).await;
            if answer.status != 200 || answer.json()["Messages"][0].is_object() || Instant::now() >= deadline {
                return Some(answer);
            }
            tokio::select! {
                biased;
                _ = client.fill_buf() => return None,
                _ = changed.changed() => {}
                () = sleep(POLL_AGAIN) => {}
            }
            self.admit(is_worker)?;
        }
    }

    async fn send(&self, headers: &HeaderMap, mut request: Value) -> Option<Answer> {
        let entries = request["Entries"].as_array_mut()?;
        let place_of = |entries: &[Value], body: &str| entries.iter().position(|entry| entry["MessageBody"] == body);
        let fits =
            |mishap: &mut Mishap| !matches!(mishap, Mishap::Entry { body, .. } if place_of(entries, body).is_none());
        let mishap = self.state().mishaps.extract_if(.., fits).next();
        match mishap {
            None => Some(self.forward(headers, request.to_string()).await),
            Some(Mishap::Request { code }) => Some(Answer::of(400, &json!({"__type": code, "message": "arranged"}))),
            Some(Mishap::LostAnswer) => {
                self.forward(headers, request.to_string()).await;
                None
            }
            Some(Mishap::Entry { body, code, sender_fault }) => {
                let entry = entries.remove(place_of(entries, &body)?);
                let mut answer = match entries.is_empty() {
                    true => json!({}),
                    false => self.forward(headers, request.to_string()).await.json(),
                };
                answer["Failed"] =
                    json!([{"Id": entry["Id"], "Code": code, "SenderFault": sender_fault, "Message": "arranged"}]);
                Some(Answer::of(200, &answer))
            }
        }
    }
}
