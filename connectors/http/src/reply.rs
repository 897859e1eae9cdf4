//! What an endpoint's answer says of a message.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::RETRY_AFTER;

use crate::options::Settings;

/// A short body is read to its end, so that the connection can be used again. A longer one is cut off.
const MAX_BODY_BYTES: usize = 64 << 10;
const EXCERPT_CHARS: usize = 200;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub enum Failure {
    /// The message is at fault.
    Refused(String),
    /// With the wait that the endpoint asks for.
    Outage(String, Option<Duration>),
    /// Any message would fare the same.
    Misconfigured(String),
}

/// The deepest cause, since reqwest's own text has the URL.
pub fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

pub async fn judge(answer: reqwest::Result<Response>, settings: &Settings) -> Result<(), Failure> {
    let origin = &settings.origin;
    let mut reply =
        answer.map_err(|error| Failure::Outage(format!("no answer from {origin}: {}", cause_of(error)), None))?;
    let mut body = Vec::new();
    while body.len() < MAX_BODY_BYTES
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let said = format!("{origin} answers {}", reply.status());
    Err(match reply.status().as_u16() {
        200..300 => return Ok(()),
        408 | 425 | 429 | 500.. => {
            let wait = reply.headers().get(RETRY_AFTER).and_then(|value| wait_of(value.to_str().ok()?));
            Failure::Outage(said, wait)
        }
        401 | 402 | 403 | 407 => Failure::Misconfigured(format!("{said}; check the credentials and their rights")),
        404 | 405 | 410 | 421 | 426 => Failure::Misconfigured(format!("{said}; check url and method")),
        400..500 => Failure::Refused(format!("{said}{}", excerpt(&body, &settings.secrets))),
        _ => Failure::Misconfigured(format!("{said}, and redirects are not followed; set url to the final address")),
    })
}

fn wait_of(retry_after: &str) -> Option<Duration> {
    let until = || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    retry_after.parse().ok().map(Duration::from_secs).or_else(until).map(|wait| wait.min(LONGEST_WAIT))
}

/// Secrets are masked before the cut, which could leave half of one.
fn excerpt(body: &[u8], secrets: &[String]) -> String {
    let text = secrets.iter().fold(String::from_utf8_lossy(body).into_owned(), |text, it| text.replace(it, "***"));
    let start: String = text.trim().chars().take(EXCERPT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if start.is_empty() { start } else { format!(": {start}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date_and_has_a_limit() {
        assert_eq!(wait_of("7"), Some(Duration::from_secs(7)));
        assert_eq!(wait_of("18446744073709551615"), Some(LONGEST_WAIT));
        let in_a_minute = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
        assert!((50..=60).contains(&wait_of(&in_a_minute).unwrap().as_secs()));
        assert_eq!([wait_of("Sun, 06 Nov 1994 08:49:37 GMT"), wait_of("-1"), wait_of("soon")], [None; 3]);
    }
}
