//! Who may call the API: whoever has credentials or, if the worker has none, programs on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::limits::with_whole_body;
use super::listener::admit;
use super::permissions::{is_public, permits};
use super::reply::{Body, error_reply};
pub use crate::config::Role;
use crate::config::{Credentials, User};

/// `None` on a worker without credentials.
#[derive(Clone)]
pub struct UserName(pub Option<String>);

/// Puts the caller's [`Role`] into the request's extensions. One that is there already was vouched for by a worker.
pub async fn guard(State(credentials): State<Arc<Credentials>>, mut request: Request, next: Next) -> Response {
    if request.extensions().get::<Role>().is_some() {
        admit(&request);
        return next.run(request).await;
    }
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    if is_public(&path) && matches!(method, Method::GET | Method::HEAD) {
        return next.run(request).await;
    }
    let forbidden = |message: &str| error_reply(StatusCode::FORBIDDEN, message.to_owned());
    if is_from_another_site(request.headers()) {
        return forbidden("Calls from the pages of other sites are refused");
    }
    let user = presented(&credentials, request.headers());
    let role = match user {
        Some(user) => user.role,
        None if !credentials.is_empty() => return challenge(request.headers()),
        None if names_this_machine(request.headers()) => Role::Admin,
        None => return forbidden("A worker without credentials answers only to localhost; set api.token for others"),
    };
    admit(&request);
    if !permits(role, &method, &path) {
        return forbidden(&format!("The role {role} may not {method} {path}; use an admin's credentials"));
    }
    let topic = percent_decode_str(path.split('/').nth(2).unwrap_or_default()).decode_utf8_lossy();
    if let Some(user) = user.filter(|user| role == Role::Messages && !user.topics.is_match(&topic)) {
        return forbidden(&format!("The topic {topic} is not among api.users.{}.topics", user.name));
    }
    request.extensions_mut().insert(role);
    request.extensions_mut().insert(UserName(user.map(|user| user.name.clone())));
    let mut response = match with_whole_body(request).await {
        Ok(request) => next.run(request).await,
        Err((status, message)) => error_reply(status, message),
    };
    let moves_messages = method == Method::POST && permits(Role::Messages, &method, &path);
    if let Some(user) = user.filter(|_| !moves_messages && !permits(Role::ReadOnly, &method, &path)) {
        tracing::info!(user = user.name, "{method} {path}: {}", response.status());
    }
    // Another site's page could otherwise load a reply as a script.
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// A browser would answer a Basic challenge with a dialog of its own, over the console's form.
fn challenge(headers: &HeaderMap) -> Response {
    let message = "Send a token (LOCKGATE_TOKEN), or a user and password (LOCKGATE_USER_INFO), that this worker knows";
    let mut reply = error_reply(StatusCode::UNAUTHORIZED, message.to_owned());
    let basic = (!headers.contains_key("x-requested-with")).then_some(r#"Basic realm="lockgate", charset="UTF-8""#);
    for scheme in basic.into_iter().chain(["Bearer"]) {
        reply.headers_mut().append(header::WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
    }
    reply
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A browser lets any page post to loopback, and adds the Basic credentials that it has, but tells whose page it is.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    text(headers, header::ORIGIN).is_some_and(|origin| {
        let site = origin.split_once("://").map(|(_, site)| site);
        site.zip(text(headers, header::HOST)).is_none_or(|(site, host)| !site.eq_ignore_ascii_case(host))
    })
}

/// A page whose own name was made to resolve to loopback still sends that name.
fn names_this_machine(headers: &HeaderMap) -> bool {
    let is_local =
        |host: &str| host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    text(headers, header::HOST)
        .is_none_or(|host| host.parse::<Authority>().is_ok_and(|authority| is_local(authority.host())))
}

fn presented<'a>(credentials: &'a Credentials, headers: &HeaderMap) -> Option<&'a User> {
    let (scheme, given) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => credentials.user(None, given.trim().as_bytes()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(given.trim()).ok()?;
            let mut parts = pair.splitn(2, |byte| *byte == b':');
            credentials.user(parts.next(), parts.next()?)
        }
        _ => None,
    }
}

/// The body of `/apply` and `/check`. Even to check a connector makes the worker read its providers and connect to
/// where it says, and "unchanged" would confirm a guessed password.
pub struct ProposalBody(pub Value);

impl<S: Send + Sync> FromRequest<S> for ProposalBody {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let is_admin = request.extensions().get::<Role>() == Some(&Role::Admin);
        let Body(body) = Body::from_request(request, state).await?;
        if !is_admin && body["connectors"].as_array().is_some_and(|connectors| !connectors.is_empty()) {
            let message = "Only an admin may check or put connectors; leave their files out";
            return Err(error_reply(StatusCode::FORBIDDEN, message.to_owned()));
        }
        match super::limits::check_proposal(&body) {
            Ok(()) => Ok(Self(body)),
            Err(message) => Err(error_reply(StatusCode::BAD_REQUEST, message)),
        }
    }
}
