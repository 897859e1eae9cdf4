//! Who may call the API: whoever has the token or, without one, programs on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use super::reply::error_reply;

pub async fn guard(State(token): State<Option<Arc<str>>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    if request.uri().path() == "/health" {
        return next.run(request).await;
    }
    if is_from_another_site(headers) || (token.is_none() && !names_this_machine(headers)) {
        let message =
            "Calls from web pages are refused, and so are host names other than localhost unless api.token is set";
        return error_reply(StatusCode::FORBIDDEN, message.to_owned());
    }
    if token.is_some_and(|token| !presented(headers).is_some_and(|given| given.ct_eq(token.as_bytes()).into())) {
        let message = "Send the worker's api.token as a bearer token (LOCKGATE_TOKEN), or as the Basic password";
        let mut reply = error_reply(StatusCode::UNAUTHORIZED, message.to_owned());
        reply.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return reply;
    }
    next.run(request).await
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A browser lets any page post to loopback, but tells whose page it is.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    text(headers, header::ORIGIN)
        .is_some_and(|origin| origin.split_once("://").map(|(_, site)| site) != text(headers, header::HOST))
}

/// A page whose own name was made to resolve to loopback still sends that name.
fn names_this_machine(headers: &HeaderMap) -> bool {
    let is_local =
        |host: &str| host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    text(headers, header::HOST)
        .is_none_or(|host| host.parse::<Authority>().is_ok_and(|authority| is_local(authority.host())))
}

fn presented(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return scheme.eq_ignore_ascii_case("bearer").then(|| credentials.trim().into());
    }
    let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
    pair.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec)
}
