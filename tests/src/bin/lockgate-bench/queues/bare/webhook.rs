//! Posts each message by itself, over connections that stay open.

use futures_util::{StreamExt, stream};
use lockgate_tests::Reply;
use reqwest::{Client, RequestBuilder};

use super::{messages, timed, total};
use crate::timing::Timing;

/// The default of `max.in.flight`.
const IN_FLIGHT: usize = 16;

pub async fn post(url: &str, count: u64) -> Timing {
    let client = Client::builder().no_proxy().tls_certs_only([]).build().expect("an HTTP client");
    // The endpoint stores these headers, so they are part of the work.
    let request = |(key, payload): (String, String)| {
        let request = client.post(url).header("content-type", "application/octet-stream");
        request.header("idempotency-key", format!("{key:0>36}")).header("lockgate-key", key).body(payload)
    };
    let requests: Vec<RequestBuilder> = messages(count).map(request).collect();
    timed(count, total(stream::iter(requests).map(accepted), IN_FLIGHT)).await
}

async fn accepted(request: RequestBuilder) -> u64 {
    Reply::of(request).await.success()["accepted"].as_u64().expect("a count")
}
