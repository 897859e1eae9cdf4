//! Makes any worker answer as the cluster would: a read follows all writes before it, and a write goes to the leader.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use percent_encoding::percent_decode_str;
use tokio::time::{sleep, timeout};

use super::Api;
use super::access::Role;
use super::console::is_console;
use super::limits::with_whole_body;
use super::permissions::{fits, permits};
use super::reply::{Reply, error_reply};
use crate::worker::{CALL_PATH, Refusal, Vouched, id_of};

const READ_WAIT: Duration = Duration::from_secs(10);
const STATUS_WAIT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// The answer of a worker that was taken for the leader, and has done nothing.
const NOT_THE_LEADER: StatusCode = StatusCode::MISDIRECTED_REQUEST;

/// Marks a request that another worker has signed.
#[derive(Clone, Copy)]
pub struct FromPeer;

#[derive(PartialEq)]
enum Need {
    /// It is about this worker alone.
    Nothing,
    /// It is most wanted in an outage, so it is answered even by a worker that may be behind.
    Status,
    Read,
    Write,
}

fn need_of(request: &Request) -> Need {
    let (path, reads) = (request.uri().path(), matches!(*request.method(), Method::GET | Method::HEAD));
    let is_any = |patterns: &[&str]| patterns.iter().any(|pattern| fits(pattern, path));
    let lists_status = path == "/connectors" && request.uri().query() == Some("expand=status");
    if is_any(&[
        "/",
        "/health",
        "/health/live",
        "/metrics",
        "/openapi.json",
        CALL_PATH,
        "/admin/loggers",
        "/admin/loggers/*",
        "/connector-plugins",
    ]) {
        Need::Nothing
    } else if is_console(path) || path == "/session" {
        // The console is most wanted in an outage.
        Need::Nothing
    } else if reads
        && (lists_status
            || is_any(&["/cluster", "/connectors/*/backlog", "/connectors/*/status", "/connectors/*/tasks/*/status"]))
    {
        Need::Status
    } else if reads && is_any(&["/schemas/ids/*", "/schemas/guids/*"]) {
        // An id never changes its meaning, and consumers need it to read on.
        Need::Status
    } else if reads
        || (request.method() == Method::POST
            && (is_any(&["/subjects/*", "/contracts/*/preview"]) || path.starts_with("/compatibility/")))
        || path.starts_with("/connector-plugins/")
        // Every worker writes the posts that it gets.
        || is_any(&["/topics/*/messages", "/topics/*/batch"])
    {
        Need::Read
    } else {
        Need::Write
    }
}

/// Gives a signed request the role that its sender vouches for. Others are left to the guard.
pub async fn verify(State(api): State<Api>, request: Request, next: Next) -> Response {
    if !Vouched::is_claimed(request.headers()) {
        return next.run(request).await;
    }
    // The headers are signed by themselves, so a stranger's body is never read.
    let Some((role, digest)) = api.worker.verify(request.method(), path_of(&request), request.headers()) else {
        return error_reply(StatusCode::UNAUTHORIZED, "The request is not signed by a worker of this cluster".into());
    };
    let (mut parts, vouched) = match with_whole_body(request).await {
        Ok(request) => vouch_for(request, role).await,
        Err((status, message)) => return error_reply(status, message),
    };
    if !permits(role, &vouched.method, parts.uri.path()) {
        return error_reply(StatusCode::FORBIDDEN, format!("The role {role} may not do this"));
    }
    if vouched.digest() != digest {
        return error_reply(StatusCode::UNAUTHORIZED, "The body is not the one that was signed".into());
    }
    parts.extensions.insert(role);
    parts.extensions.insert(FromPeer);
    next.run(Request::from_parts(parts, vouched.body.into())).await
}

pub async fn answer_for_cluster(State(api): State<Api>, request: Request, next: Next) -> Response {
    let (worker, is_from_peer) = (&api.worker, request.extensions().get::<FromPeer>().is_some());
    // A client's URL parser would make another path of it on the way to the leader.
    let is_dots = |segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..");
    if request.uri().path().split('/').any(|segment| segment.contains('\\') || is_dots(segment)) {
        return Refusal::Invalid("A path cannot have the segments . and .., or an unescaped \\".into()).into_response();
    }
    let need = need_of(&request);
    if need == Need::Nothing {
        return match is_for_every_worker(&request) && !is_from_peer {
            true => broadcast(&api, request, next).await.into_response(),
            false => next.run(request).await,
        };
    }
    if need == Need::Write {
        return write(&api, request, next, is_from_peer).await.into_response();
    }
    let wait = if need == Need::Status { STATUS_WAIT } else { READ_WAIT };
    let is_up_to_date = matches!(timeout(wait, worker.catch_up_for_reading()).await, Ok(Ok(())));
    let behind = || {
        let advice = "it reaches neither Kafka nor all the others; ask another, or try again";
        Refusal::Unavailable(format!("Worker {} may be behind: {advice}", id_of(&worker.url))).into_response()
    };
    match need {
        _ if is_up_to_date => next.run(request).await,
        Need::Status => {
            Some(next.run(request).await).filter(|reply| reply.status().is_success()).unwrap_or_else(behind)
        }
        _ => behind(),
    }
}

fn path_of(request: &Request) -> &str {
    request.uri().path_and_query().map_or("/", |path| path.as_str())
}

/// The body must be in memory already.
async fn vouch_for(request: Request, role: Role) -> (Parts, Vouched) {
    let (method, path) = (request.method().clone(), path_of(&request).to_owned());
    let (parts, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.expect("it is in memory");
    (parts, Vouched { method, path, role, body })
}

async fn on_behalf(request: Request) -> (Parts, Vouched) {
    let role = *request.extensions().get::<Role>().expect("the guard has let it pass");
    vouch_for(request, role).await
}

async fn write(api: &Api, request: Request, next: Next, is_from_peer: bool) -> Reply<Response> {
    let (worker, (parts, vouched)) = (&api.worker, on_behalf(request).await);
    loop {
        if worker.leads() {
            // A leader that was frozen finds out here that it is one no longer.
            worker.catch_up().await?;
        }
        if worker.leads() {
            return Ok(next.run(Request::from_parts(parts, vouched.body.into())).await);
        }
        if is_from_peer {
            return Ok(NOT_THE_LEADER.into_response());
        }
        let leader = worker.find_leader().await?;
        if leader == worker.url {
            continue;
        }
        let unknown = |cause: &str| {
            Refusal::Unavailable(format!(
                "The leader, {}, {cause}, so the request may or may not have been carried out; look, or repeat it",
                id_of(&leader)
            ))
        };
        let answer = tokio::select! {
            answer = pass_on(api, &leader, &parts, &vouched) => answer,
            () = worker.deposed(&leader) => return Err(unknown("was replaced before it answered")),
        };
        match answer {
            Ok(answer) if answer.status() != NOT_THE_LEADER => return Ok(answer),
            Err(error) if !error.is_connect() => return Err(unknown("broke off its answer")),
            _ => sleep(RETRY_PAUSE).await,
        }
    }
}

async fn pass_on(api: &Api, worker: &str, request: &Parts, vouched: &Vouched) -> reqwest::Result<Response> {
    let mut signed = api.worker.signed(worker, vouched)?;
    for name in [header::CONTENT_TYPE, header::ACCEPT] {
        signed.headers_mut().extend(request.headers.get(&name).map(|value| (name, value.clone())));
    }
    let answer = api.worker.send(signed).await?;
    let mut reply = answer.status().into_response();
    for name in [header::CONTENT_TYPE, header::LOCATION, header::ALLOW] {
        reply.headers_mut().extend(answer.headers().get(&name).map(|value| (name, value.clone())));
    }
    *reply.body_mut() = Body::from(answer.bytes().await?);
    Ok(reply)
}

fn is_for_every_worker(request: &Request) -> bool {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    request.method() == Method::PUT && query.any(|pair| pair.eq_ignore_ascii_case("scope=cluster"))
}

async fn broadcast(api: &Api, request: Request, next: Next) -> Reply<Response> {
    let (parts, vouched) = on_behalf(request).await;
    let own = next.run(Request::from_parts(parts.clone(), vouched.body.clone().into())).await;
    if !own.status().is_success() {
        return Ok(own);
    }
    let missed = async |peer: String| {
        let answer = timeout(READ_WAIT, pass_on(api, &peer, &parts, &vouched)).await;
        (!matches!(answer, Ok(Ok(answer)) if answer.status().is_success())).then(|| id_of(&peer).to_owned())
    };
    let missed: Vec<String> =
        join_all(api.worker.peers().into_iter().map(missed)).await.into_iter().flatten().collect();
    match missed.is_empty() {
        true => Ok(own),
        false => Err(Refusal::Unavailable(format!("It was done on every worker but {}", missed.join(", ")))),
    }
}
