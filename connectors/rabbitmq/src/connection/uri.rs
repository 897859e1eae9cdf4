//! The `uri` option, as RabbitMQ's own clients read it. No message quotes any of it before it is known to be whole.

use std::fmt;
use std::sync::Arc;

use lapin::uri::{AMQPScheme, AMQPUri};
use lockgate_connector::{Kind, OptionSpec, Options};
use url::form_urlencoded;

use super::tls::Tls;

const CLIENT_PARAMETERS: [&str; 5] = ["heartbeat", "connection_timeout", "channel_max", "frame_max", "auth_mechanism"];
const TLS_PARAMETERS: [&str; 5] = ["cacertfile", "certfile", "keyfile", "verify", "server_name_indication"];
const FORM: &str = "write amqp://user:password@host:5672/vhost, with signs such as @ / ? # percent-encoded";

#[derive(Default)]
pub struct Broker {
    pub(super) uri: AMQPUri,
    pub(super) tls: Option<Tls>,
}

impl Broker {
    pub const URI: OptionSpec = OptionSpec::new(
        "uri",
        Kind::Secret,
        "`amqp://user:password@host:5672/vhost`, or `amqps://…?cacertfile=…&certfile=…&keyfile=…`.",
    )
    .required();

    pub fn read(options: &Options) -> Arc<Self> {
        let read = options.get(Self::URI.name).map(|text| Self::parse(text.trim(), options));
        Arc::new(read.and_then(|read| read.map_err(|why| options.reject(Self::URI.name, why)).ok()).unwrap_or_default())
    }

    fn parse(text: &str, options: &Options) -> Result<Self, String> {
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        // A bare slash in a password would make the host and the virtual host of its pieces.
        let is_cut = address.splitn(4, '/').nth(3).is_some_and(|vhost| vhost.contains('@'));
        let mut uri: AMQPUri = text.parse().ok().filter(|_| !is_cut).ok_or(format!("does not read; {FORM}"))?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        let mut tls = Tls::new(&uri.authority.host, options.files().readable);
        let is_secure = uri.scheme == AMQPScheme::AMQPS;
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*name, &*value) {
                (name, _) if CLIENT_PARAMETERS.contains(&name) => {}
                (name, _) if TLS_PARAMETERS.contains(&name) && !is_secure => {
                    return Err(format!("has {name}, but amqp:// is not encrypted; write amqps://"));
                }
                ("cacertfile", path) => tls.authorities = Some(path.into()),
                ("certfile", path) => tls.certificate = Some(path.into()),
                ("keyfile", path) => tls.key = Some(path.into()),
                ("server_name_indication", name) => tls.server_name = name.to_owned(),
                ("verify", "verify_peer") => tls.verifies = true,
                ("verify", "verify_none") => tls.verifies = false,
                ("verify", _) => return Err("its verify is neither verify_peer nor verify_none".to_owned()),
                _ => {
                    let known = [CLIENT_PARAMETERS, TLS_PARAMETERS].concat().join(", ");
                    return Err(format!("has a parameter other than {known}; {FORM}"));
                }
            }
        }
        if tls.key.is_some() && tls.certificate.is_none() {
            return Err("has a keyfile without a certfile; name both".to_owned());
        }
        Ok(Self { uri, tls: is_secure.then_some(tls) })
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AMQPUri { authority, vhost, .. } = &self.uri;
        write!(out, "RabbitMQ at {}:{} (virtual host {vhost})", authority.host, authority.port)
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Broker, String> {
        Broker::parse(text, &Options::new(&[], &Default::default()))
    }

    #[test]
    fn reads_the_virtual_host_and_verifies_unless_told_not_to() {
        for (text, vhost) in [("amqp://h", "/"), ("amqp://h/", "/"), ("amqp://h/%2f", "/"), ("amqp://h/a%2Fb", "a/b")] {
            assert_eq!(parse(text).unwrap().uri.vhost, vhost);
        }
        assert!(parse("amqps://u:p@h/v?heartbeat=5").unwrap().tls.unwrap().verifies);
        assert!(!parse("amqps://h?verify=verify_none").unwrap().tls.unwrap().verifies);
    }

    #[test]
    fn refuses_without_quoting() {
        for text in [
            "secret",
            "secret://h",
            "amqp://u:12/secret@h",
            "amqp://u:12?secret@h",
            "amqp://u:secret#1@h",
            "amqp://u:secret@h?cacertfile=ca.crt",
            "amqps://u:secret@h?verify=secret",
            "amqps://h?password=secret",
            "amqps://h?keyfile=secret",
        ] {
            assert!(!parse(text).unwrap_err().contains("secret"), "{text}");
        }
    }
}
