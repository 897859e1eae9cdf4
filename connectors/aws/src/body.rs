//! A payload as a body, which is text and never empty.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_messaging::textual::xml_text;

/// The attribute that names the form of a body that is not the payload itself.
pub const FORM: &str = "lockgate.body";
/// Stands in for an empty or null payload.
const NOTHING: &str = "-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Base64IfNeeded,
    Base64,
}

impl Encoding {
    pub const OPTION: OptionSpec = OptionSpec::new(
        "body.encoding",
        Kind::Choice(&["text", "base64-if-needed", "base64"]),
        "`text` refuses a payload that is empty, or not text that SQS allows. The others send it in Base64, marked by \
         an attribute, and `SqsSource` undoes that.",
    )
    .default("text");

    pub fn read(options: &Options) -> Self {
        match options.text(Self::OPTION.name) {
            "base64" => Self::Base64,
            "base64-if-needed" => Self::Base64IfNeeded,
            _ => Self::Text,
        }
    }

    /// The body and its [`FORM`].
    pub fn encode(self, payload: Option<&Bytes>) -> Result<(String, Option<&'static str>), String> {
        let (fault, body, form) = match payload {
            None => ("is null".to_owned(), NOTHING.to_owned(), "null"),
            Some(bytes) if bytes.is_empty() => ("is empty".to_owned(), NOTHING.to_owned(), "empty"),
            Some(bytes) if self == Self::Base64 => return Ok((STANDARD.encode(bytes), Some("base64"))),
            Some(bytes) => match xml_text(bytes) {
                Ok(text) => return Ok((text.to_owned(), None)),
                Err(fault) => (fault, STANDARD.encode(bytes), "base64"),
            },
        };
        match self {
            Self::Text => {
                Err(format!("the payload {fault}, and so cannot be a body; set body.encoding=base64-if-needed"))
            }
            _ => Ok((body, Some(form))),
        }
    }
}

pub fn decode(body: &Bytes, form: Option<&[u8]>) -> Result<Option<Bytes>, String> {
    match form {
        None => Ok(Some(body.clone())),
        Some(b"null") if body == NOTHING => Ok(None),
        Some(b"empty") if body == NOTHING => Ok(Some(Bytes::new())),
        Some(b"base64") if let Ok(bytes) = STANDARD.decode(body) => Ok(Some(bytes.into())),
        Some(_) => Err(format!("its body is not in the form that its attribute {FORM} names; mend its producer")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_text_refuses_comes_back_from_base64() {
        for payload in [None, Some(&b""[..]), Some(b"\xff"), Some(b"a\0")].map(|it| it.map(Bytes::from_static)) {
            assert!(Encoding::Text.encode(payload.as_ref()).unwrap_err().contains("body.encoding"));
            let (body, form) = Encoding::Base64IfNeeded.encode(payload.as_ref()).unwrap();
            assert_eq!(decode(&body.into(), form.map(str::as_bytes)), Ok(payload));
        }
        assert_eq!(Encoding::Base64IfNeeded.encode(Some(&"a\r\n".into())), Ok(("a\r\n".to_owned(), None)));
        assert_eq!(Encoding::Base64.encode(Some(&"a".into())), Ok(("YQ==".to_owned(), Some("base64"))));
        assert!(decode(&"real".into(), Some(b"null")).is_err());
    }
}
