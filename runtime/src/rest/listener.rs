//! The port, with or without TLS, and the client that calls other workers' ports.
//!
//! What must hold: callers without credentials can neither keep others waiting nor use up the worker's sockets.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::Router;
use axum::extract::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_http::normalize_path::NormalizePath;

use crate::config::ApiSettings;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// For a request's headers, and so also the longest that a connection is idle.
const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_STRANGERS: usize = 256;
/// How long a connection has to show credentials before it makes way for another.
const STRANGER_GRACE: Duration = Duration::from_secs(2);
const DRAIN_TIME: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);
const CONNECT_TIME: Duration = Duration::from_secs(5);

type Routes = TowerToHyperService<NormalizePath<Router>>;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

/// A connection is a stranger's until a request on it has been admitted.
#[derive(Clone)]
struct Visit {
    since: Instant,
    /// It was admitted, or has ended.
    settled: CancellationToken,
    evicted: CancellationToken,
}

/// Says that the caller is known, so that its connection never makes way for another.
pub fn admit(request: &Request) {
    if let Some(visit) = request.extensions().get::<Visit>() {
        visit.settled.cancel();
    }
}

impl Listener {
    pub async fn bind(settings: &ApiSettings) -> anyhow::Result<Self> {
        let listen = &settings.listen;
        let cannot = || format!("cannot listen on {listen}; choose another HOST:PORT with --listen");
        let addresses: Vec<_> = tokio::net::lookup_host(listen).await.with_context(cannot)?.collect();
        let is_exposed = !addresses.iter().all(|address| address.ip().is_loopback());
        if is_exposed && settings.credentials.is_empty() {
            bail!(
                "{listen} can be reached from other machines, so the API needs credentials: set LOCKGATE_TOKEN, \
                 api.token or api.users.*, or listen on 127.0.0.1"
            );
        }
        if is_exposed && settings.https.is_none() {
            tracing::warn!("{listen} speaks plain HTTP, so credentials cross the network unencrypted; use https://");
        }
        let socket = TcpListener::bind(&addresses[..]).await.with_context(cannot)?;
        let tls = settings.https.as_ref().map(|https| TlsAcceptor::from(https.server.clone()));
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    pub async fn serve(self, router: Router) -> Infallible {
        // Giving the state builds the routes once, rather than for each request.
        let routes: Routes = TowerToHyperService::new(NormalizePath::trim_trailing_slash(router.with_state(())));
        let mut strangers = VecDeque::new();
        loop {
            let stream = match self.socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            make_room(&mut strangers).await;
            let visit = Visit { since: Instant::now(), settled: Default::default(), evicted: Default::default() };
            strangers.push_back(visit.clone());
            let connection = serve_connection(stream, self.tls.clone(), routes.clone(), visit.clone());
            tokio::spawn(async move {
                let _settled = visit.settled.drop_guard();
                visit.evicted.run_until_cancelled(connection).await;
            });
        }
    }
}

async fn make_room(strangers: &mut VecDeque<Visit>) {
    strangers.retain(|visit| !visit.settled.is_cancelled());
    if strangers.len() >= MAX_STRANGERS
        && let Some(oldest) = strangers.pop_front()
        && timeout_at(oldest.since + STRANGER_GRACE, oldest.settled.cancelled()).await.is_err()
    {
        oldest.evicted.cancel();
    }
}

async fn serve_connection(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Routes, visit: Visit) {
    _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return serve_http(stream, routes, visit).await };
    match timeout(HANDSHAKE_TIME, tls.accept(stream)).await {
        Ok(Ok(stream)) => serve_http(stream, routes, visit).await,
        Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => tracing::debug!("a TLS handshake took over {HANDSHAKE_TIME:?}"),
    }
}

async fn serve_http(mut stream: impl AsyncRead + AsyncWrite + Unpin, routes: Routes, visit: Visit) {
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(visit.clone());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_header_size(MAX_HEADER_BYTES);
    _ = http.serve_connection(TokioIo::new(&mut stream), service).await;
    // Closing on a body that is still arriving resets the connection, and the caller would lose the refusal.
    let drain = async {
        _ = stream.shutdown().await;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = timeout(DRAIN_TIME, drain).await;
}

/// With no proxy and no redirects, a call goes to the worker that it names and nowhere else.
pub fn peer_client(settings: &ApiSettings) -> anyhow::Result<reqwest::Client> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIME)
        // A request must not set out on a connection that the other end is about to close.
        .pool_idle_timeout(HEADER_TIME / 2);
    let client = match &settings.https {
        Some(https) => https.for_peers(client),
        None => client.tls_certs_only([]),
    };
    client.build().context("cannot set up calls to other workers; set listeners.https.ssl.truststore.location")
}
