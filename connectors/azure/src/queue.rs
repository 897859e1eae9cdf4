//! One queue's requests, and what their errors mean.

use std::fmt::Write;
use std::time::Duration;

use azure_core::error::ErrorKind;
use azure_core::http::RequestContent;
use azure_core::http::headers::HeaderName;
use azure_storage_queue::QueueClient;
use azure_storage_queue::models::{
    QueueClientGetPropertiesResultHeaders, QueueClientReceiveMessagesOptions, QueueClientSendMessageOptions,
    ReceivedMessage, ReceivedMessages,
};
use lockgate_connector::{Error, Result};

use crate::signing::root_cause;

const POP_RECEIPT: HeaderName = HeaderName::from_static("x-ms-popreceipt");
const MISSING: &str = "QueueNotFound";
const NOT_PERMITTED: [&str; 2] = ["AuthorizationPermissionMismatch", "AuthorizationResourceTypeMismatch"];
const NOT_OURS: [&str; 2] = ["MessageNotFound", "PopReceiptMismatch"];
const OF_THE_MESSAGE: [&str; 3] = ["RequestBodyTooLarge", "MessageTooLarge", "InvalidXmlDocument"];
const START: &str = "<MessageText>";
const END: &str = "</MessageText>";

pub fn check_name(name: &str) -> Result<(), String> {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    if (3..=63).contains(&name.len()) && name.split('-').all(is_word) {
        return Ok(());
    }
    Err(format!(
        "{name} cannot name an Azure queue: use 3 to 63 lower-case letters, digits and single hyphens between them"
    ))
}

fn code_of(error: &azure_core::Error) -> &str {
    match error.kind() {
        ErrorKind::HttpResponse { error_code: Some(code), .. } => code,
        _ => "",
    }
}

/// An XML reader changes line ends and may drop white space at the edges, but not where they are references.
fn protect_white_space(text: &str, xml: &mut String) {
    for (at, character) in text.char_indices() {
        let is_at_edge = at == 0 || at + character.len_utf8() == text.len();
        if matches!(character, '\r' | '\u{85}' | '\u{2028}') || (is_at_edge && character.is_whitespace()) {
            let _ = write!(xml, "&#{};", u32::from(character));
        } else {
            xml.push(character);
        }
    }
}

fn read_messages(answer: &[u8]) -> Option<Vec<ReceivedMessage>> {
    let (mut rest, mut xml) = (str::from_utf8(answer).ok()?, String::with_capacity(answer.len()));
    while let Some((before, after)) = rest.split_once(START) {
        let (text, after) = after.split_once(END)?;
        xml.extend([before, START]);
        protect_white_space(text, &mut xml);
        xml.push_str(END);
        rest = after;
    }
    let messages: ReceivedMessages = azure_core::xml::from_xml(xml + rest).ok()?;
    Some(messages.items.unwrap_or_default())
}

#[derive(Clone)]
pub struct Handle {
    pub id: String,
    /// Each change of the message's visibility replaces it.
    pub pop_receipt: String,
}

pub struct Queue {
    client: QueueClient,
    pub shown: String,
}

impl Queue {
    pub fn new(client: QueueClient, name: &str) -> Self {
        Self { client, shown: format!("Azure queue {name}") }
    }

    /// An answer's body is left out, since it may quote what was signed.
    fn error(&self, doing: &str, error: &azure_core::Error) -> Error {
        let (doing, code) = (format!("{doing} {}", self.shown), code_of(error));
        let Some(status) = error.http_status().map(u16::from) else {
            return Error::Transient(format!("{doing}: {}", root_cause(error)));
        };
        let text = format!("{doing}: status {status}, {code}");
        match status {
            // The next start makes it, or says how to.
            _ if code == MISSING => Error::Transient(format!("{} does not exist", self.shown)),
            403 if NOT_PERMITTED.contains(&code) => {
                Error::Fatal(format!("{text}; give the signature or identity that permission"))
            }
            403 => Error::Fatal(format!("{text}; check the key, the signature's expiry, the firewall and the clock")),
            400 | 404..=407 | 410..=428 => Error::Fatal(text),
            _ => Error::Transient(text),
        }
    }

    async fn count(&self) -> azure_core::Result<u64> {
        Ok(self.client.get_properties(None).await?.approximate_messages_count()?.unwrap_or_default() as u64)
    }

    pub async fn messages(&self) -> Result<u64> {
        self.count().await.map_err(|error| self.error("looking up", &error))
    }

    /// A permission to send or to process does not allow asking. The queue is then taken to exist.
    async fn exists(&self) -> Result<bool> {
        match self.count().await {
            Err(error) if code_of(&error) == MISSING => Ok(false),
            Err(error) if !NOT_PERMITTED.contains(&code_of(&error)) => Err(self.error("looking up", &error)),
            _ => Ok(true),
        }
    }

    fn missing(&self) -> Error {
        Error::Record(format!("{} does not exist; make it, or set declare=true", self.shown))
    }

    /// Changes nothing.
    pub async fn check(&self, declare: bool) -> Result<()> {
        if self.exists().await? || declare { Ok(()) } else { Err(self.missing()) }
    }

    /// [`Error::Record`] if it is missing and stays so.
    pub async fn ensure(&self, declare: bool) -> Result<()> {
        match (self.exists().await?, declare) {
            (true, _) => Ok(()),
            (false, true) => self.make().await,
            (false, false) => Err(self.missing()),
        }
    }

    async fn make(&self) -> Result<()> {
        match self.client.create(None).await {
            Err(error) if code_of(&error) != "QueueAlreadyExists" => Err(self.error("making", &error)),
            _ => Ok(()),
        }
    }

    /// Without `seconds_to_live` it never expires, where Azure's default would discard it after seven days.
    pub async fn send(&self, text: &str, seconds_to_live: Option<i32>) -> Result<()> {
        let mut xml = format!("<QueueMessage>{START}");
        protect_white_space(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), &mut xml);
        xml.extend([END, "</QueueMessage>"]);
        let message_time_to_live = Some(seconds_to_live.unwrap_or(-1));
        let options = QueueClientSendMessageOptions { message_time_to_live, ..Default::default() };
        let sent = self.client.send_message(RequestContent::from(xml.into_bytes()), Some(options)).await;
        sent.map(drop).map_err(|error| match code_of(&error) {
            code if OF_THE_MESSAGE.contains(&code) => {
                Error::Record(format!("{} refuses the message: {code}", self.shown))
            }
            _ => self.error("sending to", &error),
        })
    }

    pub async fn receive(&self, count: usize, lease: Duration) -> Result<Vec<ReceivedMessage>> {
        let options = QueueClientReceiveMessagesOptions {
            number_of_messages: Some(count as i32),
            visibility_timeout: Some(lease.as_secs() as i32),
            ..Default::default()
        };
        let answer =
            self.client.receive_messages(Some(options)).await.map_err(|error| self.error("reading", &error))?;
        read_messages(answer.body())
            .ok_or_else(|| Error::Transient(format!("{} gave an answer that is not XML", self.shown)))
    }

    /// `None` if the message is no longer ours.
    pub async fn hide(&self, Handle { id, pop_receipt }: &Handle, lease: Duration) -> Result<Option<Handle>> {
        match self.client.update_message(id, pop_receipt, lease.as_secs() as i32, None).await {
            Ok(answer) => Ok(answer
                .headers()
                .get_optional_string(&POP_RECEIPT)
                .map(|pop_receipt| Handle { id: id.clone(), pop_receipt })),
            // Azure also refuses to hide a message beyond its expiry.
            Err(error) if NOT_OURS.contains(&code_of(&error)) || code_of(&error) == "InvalidQueryParameterValue" => {
                Ok(None)
            }
            Err(error) => Err(self.error("changing the visibility of a message in", &error)),
        }
    }

    pub async fn delete(&self, Handle { id, pop_receipt }: &Handle) -> Result<()> {
        match self.client.delete_message(id, pop_receipt, None).await {
            Err(error) if !NOT_OURS.contains(&code_of(&error)) => Err(self.error("deleting a message from", &error)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_is_read_as_it_was_written() {
        let texts = [" a\r\nb\r\u{85}\u{2028}\t", " ", "\n\n\n", ""];
        let items = texts.map(|text| format!("<QueueMessage>\r\n{START}{text}{END}</QueueMessage>")).concat();
        let answer = format!("\u{feff}<?xml version=\"1.0\"?>\r\n<QueueMessagesList>{items}</QueueMessagesList>");
        let read = read_messages(answer.as_bytes()).unwrap().into_iter();
        assert_eq!(read.map(|message| message.message_text.unwrap_or_default()).collect::<Vec<_>>(), texts);
    }

    #[test]
    fn no_answer_panics() {
        let sample = "\u{feff}<?xml version=\"1.0\"?><QueueMessagesList><QueueMessage><MessageId>m</MessageId>\
                      <InsertionTime>Fri, 09 Oct 2009 21:04:30 GMT</InsertionTime><PopReceipt>r</PopReceipt>\
                      <DequeueCount>1</DequeueCount><MessageText> é&amp;\r\n\u{2028}</MessageText></QueueMessage>\
                      <QueueMessage><MessageText></MessageText></QueueMessage></QueueMessagesList>";
        lockgate_fuzz::text(&[sample], 3000, |answer| read_messages(answer.as_bytes()).is_some());
    }
}
