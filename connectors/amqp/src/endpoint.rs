//! The options that say where a broker is and how to log in. No error quotes any part of a secret option.

use std::fmt;

use lockgate_connector::{Kind, OptionSpec, Options};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::broker::Broker;
use crate::tls::Tls;

const MAX_ADDRESSES: usize = 16;

pub fn options() -> Vec<OptionSpec> {
    let own = [
        OptionSpec::new(
            "uri",
            Kind::Secret,
            "`amqp://user:password@host:5672` or `amqps://…`; on RabbitMQ, `/vhost` may follow. Several, with commas \
             between them, are tried in order.",
        ),
        OptionSpec::new("broker", Kind::Choice(Broker::NAMES), "What kind of broker it is. Required with `uri`."),
        OptionSpec::new("username", Kind::Text, "For SASL PLAIN, where a `uri` names no user."),
        OptionSpec::new("password", Kind::Secret, "That user's password."),
        OptionSpec::new(
            "connection.string",
            Kind::Secret,
            "In place of `uri`: an Azure Service Bus connection string with a shared access key.",
        ),
        OptionSpec::new(
            "idle.timeout.ms",
            Kind::Int { min: 2000, max: 3_600_000 },
            "A broker that is silent for this long counts as gone.",
        )
        .default("60000"),
        OptionSpec::new(
            "declare",
            Kind::Bool,
            "Makes missing queues and topics. ActiveMQ does that in any case; other brokers are not asked, so it is \
             refused for them.",
        )
        .default("false"),
    ];
    [&own[..], &Tls::OPTIONS].concat()
}

#[derive(Clone)]
pub struct Endpoint {
    pub broker: Broker,
    pub addresses: Vec<Address>,
    pub tls: Tls,
    pub idle_timeout_ms: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
    pub login: Option<(String, String)>,
    pub vhost: Option<String>,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

impl Endpoint {
    pub fn read(options: &Options) -> Self {
        let named = options.get("broker").map(Broker::named);
        let (option, broker, addresses) = match (options.get("uri"), options.get("connection.string")) {
            (Some(uris), None) => {
                if !options.is_set("broker") {
                    let names = Broker::NAMES.join(", ");
                    options
                        .reject("broker", format!("is required, since each addresses queues in its own way: {names}"));
                }
                let broker = named.unwrap_or(Broker::Other);
                ("uri", broker, read_uris(uris, broker))
            }
            (None, Some(text)) => {
                if named.is_some_and(|broker| broker != Broker::ServiceBus) {
                    options.reject("broker", "must be servicebus with a connection.string");
                }
                ("connection.string", Broker::ServiceBus, read_connection_string(text).map(|address| vec![address]))
            }
            _ => ("uri", named.unwrap_or(Broker::Other), Err("set either this or connection.string")),
        };
        let mut addresses = addresses.inspect_err(|fault| options.reject(option, *fault)).unwrap_or_default();
        match options.get("username") {
            Some(user) => addresses.iter_mut().for_each(|address| {
                address.login.get_or_insert_with(|| (user.to_owned(), options.text("password").to_owned()));
            }),
            None if options.is_set("password") => options.reject("username", "is required with a password"),
            None => {}
        }
        let tls = Tls::read(options);
        if tls.names_files() && addresses.iter().any(|address| !address.has_tls) {
            options.reject(option, "has an address without TLS, though certificates are set; write amqps://");
        }
        if options.flag("declare") && broker != Broker::ActiveMq && !addresses.is_empty() {
            options.reject(
                "declare",
                "only ActiveMQ makes queues for this connector; make them first, or use RabbitMQ's own connectors",
            );
        }
        Self { broker, addresses, tls, idle_timeout_ms: options.int("idle.timeout.ms") as u32 }
    }
}

/// Also as ActiveMQ's clients write a list: `failover:(a,b)`.
fn read_uris(text: &str, broker: Broker) -> Result<Vec<Address>, &'static str> {
    let list = match text.trim().strip_prefix("failover:(") {
        Some(rest) => rest.strip_suffix(')').ok_or("nothing may follow the `)` of a failover list")?,
        None => text,
    };
    let addresses: Vec<_> = list.split(',').map(|uri| read_uri(uri.trim(), broker)).collect::<Result<_, _>>()?;
    if addresses.len() > MAX_ADDRESSES { Err("has more than 16 addresses") } else { Ok(addresses) }
}

fn read_uri(text: &str, broker: Broker) -> Result<Address, &'static str> {
    const FORM: &str =
        "must be amqp://user:password@host:port or amqps://…, with `,/?#@%` in a password percent-encoded";
    let url = Url::parse(text).map_err(|_| FORM)?;
    let has_tls = match url.scheme() {
        "amqp" => false,
        "amqps" | "amqp+ssl" => true,
        _ => return Err(FORM),
    };
    // An `@` further on means that a password's tail was taken for the path, and its head for the port.
    if url.fragment().is_some() || url.path().contains('@') {
        return Err(FORM);
    }
    if url.query().is_some() {
        return Err("takes no parameters; certificates go in the ssl.* options");
    }
    let decode = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| FORM);
    let vhost = Some(url.path().trim_start_matches('/')).filter(|path| !path.is_empty()).map(decode).transpose()?;
    if vhost.is_some() && broker != Broker::RabbitMq {
        return Err("may have a path only for a RabbitMQ vhost; name queues in the option queue");
    }
    let login = match url.username() {
        "" => None,
        user => Some((decode(user)?, decode(url.password().unwrap_or_default())?)),
    };
    let host = match url.host().ok_or(FORM)? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    Ok(Address { host, port: url.port().unwrap_or(if has_tls { 5671 } else { 5672 }), has_tls, login, vhost })
}

/// Service Bus takes a shared access policy's name and key as SASL PLAIN's user and password.
fn read_connection_string(text: &str) -> Result<Address, &'static str> {
    const FORM: &str = "must be Endpoint=sb://HOST/;SharedAccessKeyName=NAME;SharedAccessKey=KEY; \
                        signatures and Entra ID are not supported";
    let part = |name: &str| {
        let mut parts = text.split(';').filter_map(|part| part.split_once('='));
        parts.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    };
    let url = part("Endpoint").and_then(|url| Url::parse(url).ok()).filter(|url| url.scheme() == "sb").ok_or(FORM)?;
    let (user, key) = part("SharedAccessKeyName").zip(part("SharedAccessKey")).ok_or(FORM)?;
    let has_tls = !part("UseDevelopmentEmulator").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    Ok(Address {
        host: url.host_str().ok_or(FORM)?.to_owned(),
        port: url.port().unwrap_or(if has_tls { 5671 } else { 5672 }),
        has_tls,
        login: Some((user.to_owned(), key.to_owned())),
        vhost: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_failover_list() {
        let list = read_uris("failover:(amqps://a%40b:p%2C@one, amqp://[::1]:9/%2F)", Broker::RabbitMq).unwrap();
        assert_eq!(
            (list[0].to_string(), list[0].login.clone()),
            ("one:5671".into(), Some(("a@b".into(), "p,".into())))
        );
        assert_eq!((&*list[1].host, list[1].has_tls, list[1].vhost.as_deref()), ("::1", false, Some("/")));
    }

    #[test]
    fn refuses_what_it_would_misread() {
        for uri in ["tcp://a", "amqp://u:12/34@a", "amqp://u:1,2@a", "amqp://a?verify=none", "failover:(amqp://a)?x=1"]
        {
            assert!(read_uris(uri, Broker::RabbitMq).is_err(), "{uri}");
        }
        assert!(read_uris("amqp://a/orders", Broker::ActiveMq).is_err());
    }

    #[test]
    fn reads_a_connection_string() {
        let text = "Endpoint=sb://shop.example/;SharedAccessKeyName=send;SharedAccessKey=a+b/c=;EntityPath=orders";
        let address = read_connection_string(text).unwrap();
        assert_eq!((address.to_string(), address.has_tls), ("shop.example:5671".into(), true));
        assert_eq!(address.login, Some(("send".into(), "a+b/c=".into())));
        assert!(read_connection_string("Endpoint=sb://shop.example/;SharedAccessSignature=x").is_err());
    }
}
