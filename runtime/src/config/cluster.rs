//! How a worker presents itself to the others of its cluster.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_log::Session;

use super::ApiSettings;

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(
        "rest.advertised.host.name",
        Kind::Text,
        "Where other workers reach this one. By default the listener's host, or the machine's name if that is 0.0.0.0.",
    ),
    OptionSpec::new("rest.advertised.port", Kind::Int { min: 1, max: 65535 }, "By default the listener's port."),
    OptionSpec::new("rest.advertised.listener", Kind::Choice(&["http", "https"]), "By default the listener's own."),
    OptionSpec::new(
        "session.timeout.ms",
        Kind::Int { min: 1_000, max: 300_000 },
        "How long a worker may be silent before others take its tasks. Brokers allow no less than 6000 by default.",
    )
    .default("8000"),
    OptionSpec::new(
        "heartbeat.interval.ms",
        Kind::Int { min: 50, max: 100_000 },
        "How often a worker calls Kafka's group coordinator, which is how it hears that the leader has left.",
    )
    .default("300"),
];

#[derive(Clone)]
pub struct ClusterSettings {
    scheme: String,
    host: String,
    port: Option<u16>,
    pub session: Session,
}

impl ClusterSettings {
    pub(super) fn read(options: &Options, api: &ApiSettings) -> Self {
        let [timeout, heartbeat] =
            ["session.timeout.ms", "heartbeat.interval.ms"].map(|name| Duration::from_millis(options.int(name) as u64));
        if heartbeat * 2 > timeout {
            options.reject("heartbeat.interval.ms", "must be at most half of session.timeout.ms");
        }
        let listener_host = api.listen.rsplit_once(':').map_or(&*api.listen, |(host, _)| host);
        let host = options.get("rest.advertised.host.name").map_or(listener_host, str::trim).trim_matches(['[', ']']);
        let host = match host.parse::<IpAddr>() {
            Ok(address) if address.is_unspecified() => whoami::hostname().unwrap_or_else(|_| host.to_owned()),
            Ok(IpAddr::V6(address)) => format!("[{address}]"),
            _ => host.to_owned(),
        };
        if options.is_set("rest.advertised.host.name") && url::Host::parse(&host).is_err() {
            options.reject("rest.advertised.host.name", "must be a host's name or address alone, without a port");
        }
        let scheme = match options.is_set("rest.advertised.listener") {
            true => options.text("rest.advertised.listener"),
            false if api.https.is_some() => "https",
            false => "http",
        };
        let port = options.is_set("rest.advertised.port").then(|| options.int("rest.advertised.port") as u16);
        Self {
            scheme: scheme.to_owned(),
            host: host.to_ascii_lowercase(),
            port,
            session: Session { timeout, heartbeat },
        }
    }

    pub fn url(&self, listening_on: SocketAddr) -> String {
        format!("{}://{}:{}", self.scheme, self.host, self.port.unwrap_or(listening_on.port()))
    }
}
