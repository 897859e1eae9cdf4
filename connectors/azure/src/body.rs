//! A message is one text, with no headers. This is how a payload, and on request all beside it, becomes that text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_messaging::Metadata;
use lockgate_messaging::textual::{from_parts, into_parts, pack, unpack, xml_json, xml_text};
use serde_json::{Value as Json, json};

const MAX_BYTES: usize = 64 << 10;
/// The member that marks an envelope, and holds its format.
const MARK: &str = "lockgate.envelope";
const FORMAT: u32 = 1;

#[derive(Debug, Default, PartialEq)]
pub struct Content {
    pub key: Option<Bytes>,
    pub payload: Option<Bytes>,
    pub metadata: Metadata,
}

#[derive(Clone, Copy)]
pub struct Form {
    base64: bool,
    envelope: bool,
}

impl Form {
    pub const OPTIONS: [OptionSpec; 2] = [
        OptionSpec::new(
            "body.encoding",
            Kind::Choice(&["text", "base64"]),
            "`text` is the default of Azure's current SDKs, and `base64` that of Azure Functions.",
        )
        .default("text"),
        OptionSpec::new("envelope", Kind::Bool, "A message is JSON that holds the payload, its key, id and headers.")
            .default("false"),
    ];

    pub fn read(options: &Options) -> Self {
        Self { base64: options.text("body.encoding") == "base64", envelope: options.flag("envelope") }
    }

    /// Fails with why it can never be sent.
    pub fn encode(self, content: Content) -> Result<String, String> {
        let bytes = match self.envelope {
            true => wrap(content).into(),
            false => content.payload.ok_or("the payload is null; set envelope=true, or filter tombstones out")?,
        };
        let unfit =
            |fault: &str| format!("the payload {fault}, and so cannot be sent as text; set body.encoding=base64");
        let text = match self.base64 {
            true => STANDARD.encode(&bytes),
            false if bytes.contains(&b'\r') => return Err(unfit("has a carriage return, which XML readers change")),
            false => xml_text(&bytes).map_err(|fault| unfit(&fault))?.to_owned(),
        };
        if text.len() > MAX_BYTES {
            return Err(format!(
                "the message has {} bytes as it is sent, and the limit is {MAX_BYTES}; send less",
                text.len()
            ));
        }
        Ok(text)
    }

    /// Where envelopes are expected, what is none passes as it is.
    pub fn decode(self, text: &Bytes) -> Result<Content, String> {
        let bytes = match self.base64 {
            true => STANDARD
                .decode(text)
                .map_err(|_| "it is not Base64; set body.encoding=text, or mend its producer")?
                .into(),
            false => text.clone(),
        };
        let json = self.envelope.then(|| serde_json::from_slice::<Json>(&bytes).ok()).flatten();
        match json.filter(|json| json.get(MARK).is_some()) {
            Some(json) => unwrap(&json).ok_or_else(|| {
                "its envelope is in no format that this release knows; upgrade, or mend its producer".into()
            }),
            None => Ok(Content { payload: Some(bytes), ..Content::default() }),
        }
    }
}

fn wrap(Content { key, payload, metadata }: Content) -> String {
    let mut envelope = json!({MARK: FORMAT, "headers": pack(&into_parts(key.as_ref(), metadata))});
    match payload.as_ref().map(|bytes| str::from_utf8(bytes).map_err(|_| STANDARD.encode(bytes))) {
        Some(Ok(text)) => envelope["text"] = text.into(),
        Some(Err(encoded)) => envelope["base64"] = encoded.into(),
        None => envelope["text"] = Json::Null,
    }
    xml_json(&envelope)
}

fn unwrap(envelope: &Json) -> Option<Content> {
    let payload = match (envelope.get("text"), envelope.get("base64")) {
        (Some(Json::Null), None) => None,
        (Some(Json::String(text)), None) => Some(text.clone().into()),
        (None, Some(Json::String(encoded))) => Some(STANDARD.decode(encoded).ok()?.into()),
        _ => return None,
    };
    let (key, metadata) = from_parts(unpack(&envelope["headers"])?);
    (envelope[MARK] == FORMAT).then_some(Content { key, payload, metadata })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_envelope_takes_what_text_refuses() {
        for payload in [None, Some(&b"a\r\n"[..]), Some(b"\0"), Some(b"\xff")].map(|it| it.map(Bytes::from_static)) {
            let metadata = Metadata { id: Some("m".into()), ..Metadata::default() };
            let content = || Content { key: Some("k".into()), payload: payload.clone(), metadata: metadata.clone() };
            assert!(Form { base64: false, envelope: false }.encode(content()).is_err());
            for form in [false, true].map(|base64| Form { base64, envelope: true }) {
                assert_eq!(form.decode(&form.encode(content()).unwrap().into()), Ok(content()));
            }
        }
        let later = r#"{"lockgate.envelope": 2, "headers": [], "text": ""}"#;
        assert!(Form { base64: false, envelope: true }.decode(&later.into()).is_err());
    }

    #[test]
    fn the_limit_is_on_the_encoded_text() {
        let content = |size| Content { payload: Some(vec![b'a'; size].into()), ..Content::default() };
        let fits = |base64, size| Form { base64, envelope: false }.encode(content(size)).is_ok();
        assert!(fits(false, 65_536) && !fits(false, 65_537) && fits(true, 49_152) && !fits(true, 49_153));
    }

    #[test]
    fn no_envelope_panics() {
        let samples = [
            json!({MARK: FORMAT, "headers": [["lockgate.key", "bytes", "/w=="], ["n", "i32", "7"]], "text": "é"}),
            json!({MARK: FORMAT, "headers": [["t", "table", r#"{"a": ["bool", "true"]}"#]], "base64": "/w=="}),
        ];
        let form = Form { base64: false, envelope: true };
        lockgate_fuzz::json(&samples, 3000, |json| {
            form.decode(&json.to_string().into()).and_then(|content| form.encode(content)).is_ok()
        });
    }
}
