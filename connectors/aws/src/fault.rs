//! Whether an error of SQS or SNS is an outage, a bad message, or something to mend.

use std::error::Error as StdError;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use lockgate_connector::Error;

/// Throttling, a slow upload, and credentials or a clock that may be renewed. SQS has two spellings of most codes.
const PASSING: [&str; 10] = [
    "throttl",
    "overlimit",
    "requestlimitexceeded",
    "timeout",
    "expired",
    "skewed",
    "invalidclienttokenid",
    "unrecognizedclient",
    "queuedeletedrecently",
    "internal",
];
const OF_THE_MESSAGE: [&str; 5] =
    ["invalidmessagecontents", "invalidparameter", "parametervalueinvalid", "batchrequesttoolong", "invalidattribute"];

#[derive(Debug, Clone)]
pub struct Fault {
    /// In lower case. Empty if the service itself has not answered.
    code: String,
    text: String,
    is_ours: bool,
}

/// A complaint about a signature goes on to quote the request, with its session token. Where the SDK passes on one of
/// STS's, its line ends may be escaped.
fn first_line(text: &str) -> &str {
    text.lines().next().and_then(|line| line.split(r"\n").next()).unwrap_or_default()
}

impl<E: ProvideErrorMetadata + StdError + 'static> From<SdkError<E>> for Fault {
    fn from(error: SdkError<E>) -> Self {
        let status = error.raw_response().map(|response| response.status().as_u16());
        if let Some(code) = error.code() {
            return Self::new(code, error.message(), matches!(status, Some(400..=428)));
        }
        let causes = std::iter::successors(Some(&error as &dyn StdError), |error| (*error).source());
        let text = match status {
            Some(status) => format!("an answer with status {status} could not be read"),
            None => causes.map(|cause| first_line(&cause.to_string()).to_owned()).collect::<Vec<_>>().join(": "),
        };
        Self { code: String::new(), text, is_ours: false }
    }
}

impl Fault {
    pub fn new(code: &str, message: Option<&str>, sender_fault: bool) -> Self {
        let message = message.map_or("no reason was given", first_line);
        Self { code: code.to_lowercase(), text: format!("{code}: {message}"), is_ours: sender_fault }
    }

    pub fn unanswered_entry() -> Self {
        Self { code: String::new(), text: "the answer leaves out a message".to_owned(), is_ours: false }
    }

    fn is_one_of(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.code.contains(part))
    }

    pub fn can_pass(&self) -> bool {
        !self.is_ours || self.is_one_of(&PASSING) || self.text.contains("Signature expired")
    }

    pub fn is_of_the_message(&self) -> bool {
        !self.can_pass() && self.is_one_of(&OF_THE_MESSAGE)
    }

    pub fn is_missing(&self) -> bool {
        self.is_one_of(&["nonexistentqueue", "queuedoesnotexist"]) || self.code == "notfound"
    }

    pub fn is_denied(&self) -> bool {
        self.is_one_of(&["accessdenied", "authorizationerror"])
    }

    /// `doing` is such as "reading SQS queue orders".
    pub fn error(&self, doing: &str) -> Error {
        let text = format!("{doing}: {}", self.text);
        match () {
            () if self.can_pass() => Error::Transient(text),
            () if self.is_denied() => Error::Fatal(format!("{text}; allow it in the policy of these credentials")),
            () => Error::Fatal(text),
        }
    }

    /// For a request that carried just one message.
    pub fn error_of_one(&self, doing: &str) -> Error {
        if self.is_of_the_message() { Error::Record(format!("{doing}: {}", self.text)) } else { self.error(doing) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bad_message_is_poison() {
        let error =
            |code, sender_fault| Fault::new(code, Some("why\nx-amz-security-token"), sender_fault).error_of_one("a");
        for code in
            ["RequestThrottled", "ThrottlingException", "KMS.ThrottlingException", "ExpiredToken", "RequestTimeout"]
        {
            assert_eq!(error(code, true), Error::Transient(format!("a: {code}: why")));
        }
        assert!(matches!(error("InvalidParameterValue", false), Error::Transient(_)));
        for code in ["AccessDenied", "KMS.DisabledException", "SignatureDoesNotMatch", "SomethingNew"] {
            assert!(matches!(error(code, true), Error::Fatal(_)), "{code}");
        }
        assert!(matches!(error("InvalidMessageContents", true), Error::Record(_)));
    }

    #[test]
    fn a_failure_to_assume_a_role_quotes_no_request() {
        for cause in ["mismatch\nx-amz-security-token:a", r"mismatch\nx-amz-security-token:a"] {
            let error = SdkError::<aws_sdk_sqs::error::ErrorMetadata, _>::construction_failure(cause);
            assert!(Fault::from(error).text.ends_with(": mismatch"));
        }
    }
}
