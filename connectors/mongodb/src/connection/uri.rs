//! Connection strings as users of the Java connectors have them.

use mongodb::error::ErrorKind;
use mongodb::options::ConnectionString;

/// These tune the Java driver and cannot change the data. Ours would refuse them.
const TUNING: [&str; 7] = [
    "compressors",
    "maxLifeTimeMS",
    "socketTimeoutMS",
    "streamType",
    "timeoutMS",
    "waitQueueMultiple",
    "zlibCompressionLevel",
];

const CHECKS_NAMES: &str = "a certificate is checked with its host name or not at all: connect by a name that it \
                            holds, or set tlsInsecure=true";

const UNSUPPORTED: [(&str, &str); 3] = [
    ("tlsAllowInvalidHostnames", CHECKS_NAMES),
    ("sslInvalidHostNameAllowed", CHECKS_NAMES),
    ("tlsCertificateKeyFilePassword", "decrypt the key with `openssl pkey`, into a file that only the worker may read"),
];

/// The error never quotes the text, which may hold a password anywhere if it is malformed.
pub fn parse(text: &str) -> Result<ConnectionString, String> {
    let text = text.trim();
    let (address, query) = text.split_once('?').unwrap_or((text, ""));
    let mut kept = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        match UNSUPPORTED.iter().find(|(known, _)| is(known)) {
            Some(_) if value == "false" => {}
            Some((known, advice)) => return Err(format!("{known} is not supported; {advice}")),
            None if TUNING.into_iter().any(is) => {}
            None => kept.push(pair),
        }
    }
    ConnectionString::parse(format!("{address}?{}", kept.join("&"))).map_err(|error| {
        let form = "write it as mongodb://user:password@host:27017/?option=value, and percent-encode : / ? # [ ] @ % \
                    in a user name or password";
        match *error.kind {
            // With an @ after the ?, the driver may have taken a password for a host or an option.
            ErrorKind::InvalidArgument { message, .. } if !query.contains('@') => format!("{message}; {form}"),
            _ => format!("is malformed; {form}"),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_what_only_tunes_the_java_driver() {
        let text = " mongodb://app:p%40ss@a:1,b:2/?socketTimeoutMS=5&replicaSet=rs0&COMPRESSORS=zstd,snappy&\
                    sslInvalidHostNameAllowed=false\n";
        let parsed = parse(text).unwrap();
        assert_eq!(parsed.replica_set.as_deref(), Some("rs0"));
        assert_eq!(parsed.credential.unwrap().password.as_deref(), Some("p@ss"));
    }

    #[test]
    fn a_fault_names_its_cause_and_no_password() {
        for (text, cause) in [
            ("app:hunter2@db", "no scheme"),
            ("mongodb://app:hunter2@x@db", "percent-encode"),
            ("mongodb://app:hunter2/x@db", "percent-encode"),
            ("mongodb://app:hunter2?x@db", "percent-encode"),
            ("mongodb://app:1?w=1&tls=hunter2@db", "percent-encode"),
            ("mongodb://app:hunter2%zz@db", "percent-encode"),
            ("mongodb://app:hunter2", "host identifier 1"),
            ("mongodb://app:hunter2@db/?replicaSt=rs0", "replicaset"),
            ("mongodb://app:hunter2@db/?tlsCertificateKeyFilePassword=hunter2", "openssl pkey"),
            ("mongodb://app:hunter2@db/?tlsAllowInvalidHostnames=true", "tlsInsecure"),
        ] {
            let fault = parse(text).unwrap_err();
            assert!(fault.contains(cause) && !fault.contains("hunter2"), "{text}: {fault}");
        }
    }
}
