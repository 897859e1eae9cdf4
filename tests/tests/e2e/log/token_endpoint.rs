//! An OAuth token endpoint on loopback. Its tokens are unsigned, which a broker's default validator takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use lockgate_log::now_ms;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const LIFETIME_S: i64 = 8;

pub fn token(lifetime_s: i64) -> String {
    let now_s = now_ms() / 1000;
    let parts = [json!({"alg": "none"}), json!({"sub": "app", "iat": now_s - 1, "exp": now_s + lifetime_s})];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}

/// It knows the client `app` with the secret `right`, and the scope `kafka`.
#[derive(Default)]
pub struct TokenEndpoint {
    pub url: String,
    pub issued: AtomicUsize,
    pub is_down: AtomicBool,
}

impl TokenEndpoint {
    pub async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/token", listener.local_addr().unwrap());
        let endpoint = Arc::new(Self { url, ..Self::default() });
        let served = endpoint.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                _ = served.answer(BufReader::new(stream)).await;
            }
        });
        endpoint
    }

    async fn answer(&self, mut stream: BufReader<TcpStream>) -> std::io::Result<()> {
        let mut head = String::new();
        while stream.read_line(&mut head).await? > 2 {}
        let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let mut form = vec![0; header("content-length: ").parse().unwrap_or(0)];
        stream.read_exact(&mut form).await?;
        let credentials = BASE64_STANDARD.decode(header("authorization: Basic ")).unwrap_or_default();
        let (status, body) = if self.is_down.load(Ordering::SeqCst) {
            (503, json!({}))
        } else if credentials != b"app:right" {
            (401, json!({"error": "invalid_client", "error_description": String::from_utf8_lossy(&credentials)}))
        } else if form != b"grant_type=client_credentials&scope=kafka" {
            (400, json!({"error": "invalid_scope"}))
        } else {
            self.issued.fetch_add(1, Ordering::SeqCst);
            (200, json!({"access_token": token(LIFETIME_S), "token_type": "Bearer"}))
        };
        let body = body.to_string();
        let reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(reply.as_bytes()).await
    }
}
