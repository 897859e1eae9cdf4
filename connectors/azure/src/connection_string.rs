//! Reads a connection string or a SAS URL. No complaint quotes any of it.

use std::collections::HashMap;

use azure_core::http::Url;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::signing::SharedKey;

/// What `UseDevelopmentStorage=true` stands for. The emulator's key is public.
const EMULATOR: &str = "AccountName=devstoreaccount1;QueueEndpoint=http://127.0.0.1:10001/devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

#[derive(Clone)]
pub struct Endpoint {
    /// With the SAS, if there is one.
    pub url: Url,
    /// It is a queue's own URL, and not the service's.
    pub is_of_queue: bool,
    pub key: Option<SharedKey>,
}

fn url_of(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
    Url::parse(text).ok().filter(is_plain).ok_or("has an address that is not an http:// or https:// URL without a user")
}

fn has_parameter(url: &Url, name: &str) -> bool {
    url.query_pairs().any(|(other, _)| other == name)
}

pub fn sas_url(text: &str) -> Result<Endpoint, &'static str> {
    let url = url_of(text.trim())?;
    if !has_parameter(&url, "sig") {
        return Err("has no signature; it should end in a query with `sig=`");
    }
    // An emulator's path starts with the account, which otherwise is in the host's name.
    let is_emulator = url.domain().is_none_or(|domain| !domain.contains('.'));
    let is_of_queue = url.path().split('/').filter(|segment| !segment.is_empty()).count() > usize::from(is_emulator);
    Ok(Endpoint { url, is_of_queue, key: None })
}

pub fn connection_string(text: &str) -> Result<Endpoint, &'static str> {
    let pairs = text.split(';').map(str::trim).filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').map(|(name, value)| (name.trim().to_lowercase(), value.trim())));
    let pairs: HashMap<_, _> =
        pairs.collect::<Option<_>>().ok_or("must be `Name=value` pairs with `;` between them")?;
    let get = |name: &str| pairs.get(name).copied();
    if get("usedevelopmentstorage").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return connection_string(EMULATOR);
    }
    if get("sharedaccesskeyname").is_some() {
        return Err("is one of Service Bus or Event Hubs; use AmqpSource or AmqpSink for those");
    }
    let mut url = match (get("queueendpoint"), get("accountname")) {
        (Some(endpoint), _) => url_of(endpoint)?,
        (None, Some(account)) => {
            let scheme = get("defaultendpointsprotocol").unwrap_or("https");
            url_of(&format!("{scheme}://{account}.queue.{}", get("endpointsuffix").unwrap_or("core.windows.net")))?
        }
        (None, None) => return Err("needs AccountName or QueueEndpoint; a URL with a signature goes in sas.url"),
    };
    let key = match (get("accountname"), get("accountkey"), get("sharedaccesssignature")) {
        (Some(account), Some(key), None) => {
            Some(SharedKey::new(account, &STANDARD.decode(key).map_err(|_| "has an AccountKey that is not Base64")?))
        }
        (_, None, Some(signature)) => {
            url.set_query(Some(signature.trim_start_matches('?')));
            None
        }
        _ => return Err("needs either AccountName and AccountKey, or SharedAccessSignature"),
    };
    Ok(Endpoint { url, is_of_queue: false, key })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form() {
        let read = |text| connection_string(text).map(|endpoint| (endpoint.url.to_string(), endpoint.key.is_some()));
        let portal = "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=a2V5cw==;EndpointSuffix=core.test\n";
        assert_eq!(read(portal), Ok(("https://shop.queue.core.test/".into(), true)));
        let signed = "QueueEndpoint=https://q.test/;SharedAccessSignature=?sv=1&sig=a%2B;";
        assert_eq!(read(signed), Ok(("https://q.test/?sv=1&sig=a%2B".into(), false)));
        assert_eq!(read("UseDevelopmentStorage=true"), Ok(("http://127.0.0.1:10001/devstoreaccount1".into(), true)));
        for bad in ["AccountName=shop", "AccountName=shop;AccountKey=!", "shop", "https://q.test/?sig=a"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn tells_a_queues_url_from_an_accounts() {
        let is_of_queue = |start| sas_url(&format!("{start}?sig=a")).map(|endpoint| endpoint.is_of_queue);
        let starts =
            ["https://q.test/", "https://q.test/orders", "http://127.0.0.1/shop", "http://azurite/shop/orders"];
        assert_eq!(starts.map(is_of_queue), [Ok(false), Ok(true), Ok(false), Ok(true)]);
    }
}
