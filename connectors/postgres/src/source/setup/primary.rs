//! Finds the primary among the hosts of `database.hostname`.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lockgate_connector::{Error, Result};
use tokio::time::{Instant, timeout_at};

use crate::connection::{Settings, classify};
use crate::source::config::Config;

/// How long the other hosts have to answer once a primary has.
const GRACE: Duration = Duration::from_secs(1);

/// Reads `host[:port],…`. An IPv6 address takes a port only in brackets, and a socket's folder takes none.
pub(in crate::source) fn parse_hosts(list: &str, usual_port: u16) -> Option<Vec<(String, u16)>> {
    let parse = |entry: &str| match entry.rsplit_once(':') {
        Some((host, port)) if !host.starts_with('/') && (host.ends_with(']') || !host.contains(':')) => {
            Some((host.to_owned(), port.parse().ok().filter(|port| *port > 0 && !host.is_empty())?))
        }
        _ => (!entry.is_empty()).then(|| (entry.to_owned(), usual_port)),
    };
    list.split(',').map(str::trim).map(parse).collect()
}

/// Of several primaries it is the one that was promoted last, since the others have been left behind.
pub(in crate::source) async fn find_primary(config: &Config) -> Result<Settings> {
    if config.hosts.len() < 2 {
        return Ok(config.connection.clone());
    }
    let at = |(host, port): &(String, u16)| Settings { host: host.clone(), port: *port, ..config.connection.clone() };
    let mut answers: FuturesUnordered<_> = config.hosts.iter().map(at).map(ask).collect();
    let mut faults = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(mut newest) => {
                let deadline = Instant::now() + GRACE;
                while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
                    newest = answer.ok().filter(|(timeline, _)| *timeline > newest.0).unwrap_or(newest);
                }
                return Ok(newest.1);
            }
            Err(fault) => faults.push(fault),
        }
    }
    let mut causes: Vec<String> = faults.iter().map(ToString::to_string).collect();
    causes.sort_unstable();
    let text = format!("none of the hosts in database.hostname is a primary that answers: {}", causes.join("; "));
    let is_lasting = faults.iter().all(|fault| matches!(fault, Error::Fatal(_)));
    Err(if is_lasting { Error::Fatal(text) } else { Error::Transient(text) })
}

/// A primary's timeline, as eight hexadecimal digits.
async fn ask(host: Settings) -> Result<(String, Settings)> {
    let query = "SELECT CASE WHEN NOT pg_catalog.pg_is_in_recovery()
                 THEN pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8) END";
    let timeline: Option<String> = host.session().await?.query_one(query, &[]).await.map_err(classify)?.get(0);
    match timeline {
        Some(timeline) => Ok((timeline, host)),
        None => Err(Error::Transient(format!("{}:{} is a standby", host.host, host.port))),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_hosts;

    #[test]
    fn each_host_may_have_a_port() {
        let hosts = parse_hosts("a, b:6000,::1,[::2]:7,[::3],/run/a:b", 5432).unwrap();
        let hosts: Vec<_> = hosts.iter().map(|(host, port)| format!("{host} {port}")).collect();
        assert_eq!(hosts, ["a 5432", "b 6000", "::1 5432", "[::2] 7", "[::3] 5432", "/run/a:b 5432"]);
        for list in ["a,", "a:x", "a:0", ":1", "a:70000"] {
            assert_eq!(parse_hosts(list, 5432), None, "{list}");
        }
    }
}
