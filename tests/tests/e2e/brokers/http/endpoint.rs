//! An HTTP server that notes each request, and answers as a test says.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use lockgate_tests::{eventually, free_port};
use tokio::runtime::{Builder, Runtime};

#[derive(Clone, Debug)]
pub struct Call {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
    pub at: Instant,
    pub status: StatusCode,
}

/// Gives the answer to a body, and how long it takes.
type Script = dyn Fn(&str) -> (Duration, Response) + Send + Sync;

pub struct Endpoint {
    port: u16,
    script: Arc<Script>,
    calls: Arc<Mutex<Vec<Call>>>,
    /// Its own, so that ending it cuts every connection.
    runtime: Mutex<Option<Runtime>>,
}

pub fn at_once(status: u16) -> (Duration, Response) {
    (Duration::ZERO, StatusCode::from_u16(status).unwrap().into_response())
}

impl Endpoint {
    pub async fn start(script: impl Fn(&str) -> (Duration, Response) + Send + Sync + 'static) -> Self {
        let endpoint =
            Self { port: free_port(), script: Arc::new(script), calls: Arc::default(), runtime: Mutex::default() };
        endpoint.listen().await;
        endpoint
    }

    pub async fn listen(&self) {
        let (script, calls) = (self.script.clone(), self.calls.clone());
        let handle = move |uri, headers, body: String| async move {
            let (delay, reply) = script(&body);
            calls.lock().unwrap().push(Call { uri, headers, body, at: Instant::now(), status: reply.status() });
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            reply
        };
        let socket = eventually("the port", async || std::net::TcpListener::bind(("127.0.0.1", self.port))).await;
        socket.set_nonblocking(true).unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(socket).unwrap(), Router::new().fallback(handle)).await
        });
        *self.runtime.lock().unwrap() = Some(runtime);
    }

    pub fn stop(&self) {
        if let Some(runtime) = self.runtime.lock().unwrap().take() {
            runtime.shutdown_background();
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// The bodies that it answered with 2xx.
    pub fn taken(&self) -> Vec<String> {
        self.calls().into_iter().filter(|call| call.status.is_success()).map(|call| call.body).collect()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.stop();
    }
}
