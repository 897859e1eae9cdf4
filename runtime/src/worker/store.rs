//! The worker's state in the log: JSON values, each marked with its format.

use std::collections::BTreeMap;

use lockgate_connector::{Error, Result};
use lockgate_log::Log;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::task::LogResult;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    value: T,
}

pub fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(&Stored { format: FORMAT, value }).expect("state is plain data")
}

/// `what` names the text in an error.
pub fn from_text<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    let unreadable = |cause: String| {
        Error::Fatal(format!("{what} cannot be read ({cause}); run the Lockgate release that wrote it"))
    };
    // The parser's own message could quote a secret.
    let malformed = |_| unreadable("it is malformed".to_owned());
    match serde_json::from_str::<Stored<Json>>(text).map_err(malformed)? {
        Stored { format: FORMAT, value } => serde_json::from_value(value).map_err(malformed),
        Stored { format, .. } => Err(unreadable(format!("it has format {format}, and this release knows {FORMAT}"))),
    }
}

pub async fn save(log: &dyn Log, key: &str, value: &impl Serialize) -> Result<()> {
    log.put_state(key, Some(&to_text(value))).await.for_task()
}

/// Every value under `prefix`, by the rest of its key.
pub async fn load<T: DeserializeOwned>(log: &dyn Log, prefix: &str) -> Result<BTreeMap<String, T>> {
    let read = |(key, text): (String, String)| {
        let value = from_text(&format!("the stored entry {key}"), &text)?;
        Ok((key[prefix.len()..].to_owned(), value))
    };
    log.load_state(prefix).await.for_task()?.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_a_newer_format() {
        assert_eq!(from_text::<u8>("it", &to_text(&7)), Ok(7));
        let error = from_text::<u8>("the entry", r#"{"format":2,"value":7}"#).unwrap_err();
        assert!(error.to_string().starts_with("the entry cannot be read (it has format 2"), "{error}");
    }
}
