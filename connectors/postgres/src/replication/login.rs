//! The startup message and authentication.

use std::io;

use bytes::{Buf, Bytes};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::{AUTHENTICATION_TAG, READY_FOR_QUERY_TAG};
use postgres_protocol::message::frontend;
use tokio_postgres::config::SslMode as Encryption;

use super::frames::garbled;
use super::link::Link;
use crate::connection::{Fault, Settings};

const ACCEPTED: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub(super) async fn log_in(link: &mut Link, settings: &Settings) -> Result<(), Fault> {
    let (method, data) = introduce(link, settings).await?;
    let password = || settings.password.as_deref().map(str::as_bytes).ok_or_else(Fault::no_password);
    match (method, data.first_chunk()) {
        (ACCEPTED, _) => {}
        (CLEARTEXT, _) => send_password(link, password()?).await?,
        (MD5, Some(salt)) => {
            send_password(link, md5_hash(settings.user.as_bytes(), password()?, *salt).as_bytes()).await?;
        }
        (SASL, _) => scram(link, password()?, &data).await?,
        _ => return Err(unsupported()),
    }
    if method != ACCEPTED {
        expect(link, ACCEPTED).await?;
    }
    while link.receive().await?.0 != READY_FOR_QUERY_TAG {}
    Ok(())
}

/// Asks as `pg_isready` does, without logging in.
pub(super) async fn is_shutting_down(settings: &Settings, encryption: Encryption) -> bool {
    let Ok(mut link) = Link::open(settings, encryption).await else { return false };
    matches!(introduce(&mut link, settings).await, Err(Fault::Server { code, .. }) if code == "57P03")
}

fn unsupported() -> Fault {
    Fault::Lasting("unsupported authentication method; use scram-sha-256, md5, password or cert".to_owned())
}

async fn introduce(link: &mut Link, settings: &Settings) -> Result<(u32, Bytes), Fault> {
    let parameters = [
        ("user", settings.user.as_str()),
        ("database", &settings.dbname),
        ("replication", "database"),
        ("client_encoding", "UTF8"),
        ("application_name", &settings.application_name),
    ];
    link.send(|out| frontend::startup_message(parameters, out)).await?;
    request(link).await
}

async fn request(link: &mut Link) -> Result<(u32, Bytes), Fault> {
    match link.receive().await? {
        (AUTHENTICATION_TAG, mut body) if body.len() >= 4 => Ok((body.get_u32(), body)),
        _ => Err(garbled("an unknown message during the login")),
    }
}

async fn expect(link: &mut Link, step: u32) -> Result<Bytes, Fault> {
    let (method, data) = request(link).await?;
    if method == step { Ok(data) } else { Err(garbled("the steps of the login out of order")) }
}

async fn send_password(link: &mut Link, password: &[u8]) -> Result<(), Fault> {
    link.send(|out| frontend::password_message(password, out)).await
}

async fn scram(link: &mut Link, password: &[u8], mechanisms: &[u8]) -> Result<(), Fault> {
    let offered = |name: &str| mechanisms.split(|byte| *byte == 0).any(|offer| offer == name.as_bytes());
    let (mechanism, binding) = match link.channel_binding() {
        Some(hash) if offered(SCRAM_SHA_256_PLUS) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
        _ if !offered(SCRAM_SHA_256) => return Err(unsupported()),
        // Saying that we could have bound lets the server notice an offer removed on the way.
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let failed = |error: io::Error| Fault::Lasting(format!("SCRAM authentication failed: {error}"));
    let mut exchange = ScramSha256::new(password, binding);
    link.send(|out| frontend::sasl_initial_response(mechanism, exchange.message(), out)).await?;
    exchange.update(&expect(link, SASL_CONTINUE).await?).map_err(failed)?;
    link.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
    exchange.finish(&expect(link, SASL_FINAL).await?).map_err(failed)
}
