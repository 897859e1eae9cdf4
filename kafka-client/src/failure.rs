//! librdkafka's errors, and which of them are outages.

use std::ffi::{CStr, c_char};
use std::fmt::Display;

use rdkafka::bindings as sys;
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};

use crate::Error;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, Clone)]
pub struct Failure {
    pub code: Code,
    pub text: String,
}

impl Failure {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }

    pub fn is_fenced(&self) -> bool {
        matches!(self.code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch)
    }

    /// Whether asking again cannot help. Anything else is taken for an outage.
    pub fn is_permanent(&self) -> bool {
        self.is_fenced()
            || matches!(
                self.code,
                Code::Authentication
                    | Code::SaslAuthenticationFailed
                    | Code::UnsupportedSASLMechanism
                    | Code::TopicAuthorizationFailed
                    | Code::GroupAuthorizationFailed
                    | Code::ClusterAuthorizationFailed
                    | Code::TransactionalIdAuthorizationFailed
                    | Code::PolicyViolation
                    | Code::TopicDeletionDisabled
                    | Code::UnsupportedFeature
                    | Code::UnsupportedVersion
                    | Code::UnsupportedCompressionType
                    | Code::NotImplemented
                    | Code::InvalidArgument
                    | Code::InvalidConfig
                    | Code::InvalidRequest
                    | Code::InvalidTopic
                    | Code::InvalidGroupId
                    | Code::InvalidPartitions
                    | Code::InvalidReplicationFactor
                    | Code::InvalidTransactionTimeout
                    | Code::InvalidTimestamp
                    | Code::InvalidRecord
                    | Code::InvalidDifferentRecord
                    | Code::MessageSizeTooLarge
                    | Code::MessageBatchTooLarge
                    | Code::BadCompression
            )
    }

    /// `attempt` completes "cannot …".
    pub fn into_error(self, attempt: impl Display) -> Error {
        let text = format!("cannot {attempt}: {}", self.text);
        if self.is_permanent() && !self.is_fenced() { Error::Fatal(text) } else { Error::Transient(text) }
    }
}

impl From<KafkaError> for Failure {
    fn from(error: KafkaError) -> Self {
        match error.rdkafka_error_code() {
            Some(code) => Self::new(code, code.to_string()),
            None => Self::new(Code::InvalidArgument, error.to_string()),
        }
    }
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}

pub fn check(code: RDKafkaRespErr) -> Outcome {
    // SAFETY: a null detail is allowed.
    unsafe { check_with(code, std::ptr::null()) }
}

/// # Safety
/// `detail` is null or a C string.
pub unsafe fn check_with(code: RDKafkaRespErr, detail: *const c_char) -> Outcome {
    if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Ok(());
    }
    let detail = unsafe { text(if detail.is_null() { sys::rd_kafka_err2str(code) } else { detail }) };
    Err(Failure::new(code.into(), detail))
}

/// # Safety
/// `error` is null or a live error object.
pub unsafe fn check_borrowed(error: *const sys::rd_kafka_error_t) -> Outcome {
    if error.is_null() {
        return Ok(());
    }
    unsafe { check_with(sys::rd_kafka_error_code(error), sys::rd_kafka_error_string(error)) }
}

/// # Safety
/// `error` is null or an error object that the caller owns, and gives up.
pub unsafe fn check_owned(error: *mut sys::rd_kafka_error_t) -> Outcome {
    let outcome = unsafe { check_borrowed(error) };
    if !error.is_null() {
        unsafe { sys::rd_kafka_error_destroy(error) };
    }
    outcome
}
