//! The one port: Kafka Connect's API, contracts, the schema registry and `tail`.

mod access;
mod backfills;
mod backlogs;
mod cluster;
mod connectors;
mod console;
mod contracts;
mod dead_letters;
mod draft;
mod forms;
mod forwarding;
mod inspection;
mod life;
mod limits;
mod listener;
mod loggers;
#[cfg(feature = "http")]
mod messages;
mod metrics;
mod openapi;
mod outbox;
mod overview;
mod permissions;
mod plugins;
mod reply;
mod status;
mod tail;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::Response;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::VERSION;
use crate::config::Credentials;
use crate::worker::Worker;
pub use listener::{Listener, peer_client};
use reply::error_reply;

/// The Kafka Connect release whose API this is. Clients switch features on by this number.
const CONNECT_VERSION: &str = "4.3.0";

#[derive(Clone)]
struct Api {
    worker: Arc<Worker>,
}

type Routes = OpenApiRouter<Api>;

/// It has a receiver for each request under way that may change something.
pub type Unfinished = tokio::sync::watch::Sender<()>;

pub async fn serve(
    listener: Listener,
    worker: Arc<Worker>,
    credentials: Arc<Credentials>,
    unfinished: Unfinished,
) -> Infallible {
    let api = Api { worker: worker.clone() };
    let owners = worker.clone();
    let router = Routes::new();
    #[cfg(feature = "http")]
    let router = router.merge(messages::routes(worker.clone()));
    let routes = router
        .routes(routes!(about))
        .merge(cluster::routes())
        .merge(connectors::routes())
        .merge(status::routes())
        .merge(plugins::routes())
        .merge(contracts::routes())
        .merge(console::routes())
        .merge(overview::routes())
        .merge(inspection::routes())
        .merge(dead_letters::routes())
        .merge(backfills::routes())
        .merge(backlogs::routes())
        .merge(draft::routes())
        .merge(life::routes())
        .merge(loggers::routes())
        .merge(metrics::routes())
        .merge(outbox::routes())
        .merge(tail::routes())
        .with_state(api.clone())
        .merge(worker.services.registry.routes(move |subject| owners.catalog().owner_of_subject(subject)));
    let router = openapi::described(routes)
        .fallback(async |uri: Uri| error_reply(StatusCode::NOT_FOUND, format!("There is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            error_reply(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(limits::MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(api.clone(), forwarding::answer_for_cluster))
        .layer(middleware::from_fn_with_state(unfinished, run_to_the_end))
        .layer(middleware::from_fn_with_state(credentials, access::guard))
        .layer(middleware::from_fn_with_state(api, forwarding::verify));
    listener.serve(router).await
}

/// A handler is dropped when its caller hangs up, which must not leave a change half made.
async fn run_to_the_end(State(unfinished): State<Unfinished>, request: Request, next: Next) -> Response {
    // A pull changes nothing, and may wait long.
    if request.method() == Method::GET || permissions::fits("/topics/*/consumers/*/pull", request.uri().path()) {
        return next.run(request).await;
    }
    let bug = |_| error_reply(StatusCode::INTERNAL_SERVER_ERROR, "The request met a bug; see the worker's log".into());
    let _under_way = unfinished.subscribe();
    tokio::spawn(next.run(request)).await.unwrap_or_else(bug)
}

/// Show the worker's version
#[utoipa::path(get, path = "/", responses((status = 200, body = forms::About)))]
async fn about(State(api): State<Api>) -> Json<Value> {
    Json(json!({
        "version": CONNECT_VERSION,
        "commit": format!("lockgate-{VERSION}"),
        "kafka_cluster_id": api.worker.services.log.id(),
        "lockgate_version": VERSION,
    }))
}
