//! How to reach a Postgres server, shared by SQL and replication connections.

mod errors;
mod options;
mod silence;
mod tls;
mod verify;

use std::fmt;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Error, Result};
pub(crate) use postgres_protocol::escape::{escape_identifier as quote_identifier, escape_literal as quote_literal};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode as Encryption;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(crate) use errors::{Fault, classify, is_full};
pub(crate) use silence::SilenceWatch;
pub(crate) use tls::{SslMode, TlsSettings};
pub(crate) use verify::channel_binding;

pub(crate) const APPLICATION_NAME: &str = "lockgate";
/// For one attempt, from the name look-up to the end of the login.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
pub(crate) const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// How long the server's host may leave data or keepalives unacknowledged.
pub(crate) const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(75);

/// Fixes every setting that shapes a value's text, and lifts the time-outs that would cut a long
/// snapshot short. These are statements, since poolers refuse unknown startup parameters and older
/// servers lack the last two settings.
pub(crate) const SESSION_SETUP: &str = "\
    SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0; \
    SET client_encoding = 'UTF8'; SET DateStyle = 'ISO, MDY'; SET TimeZone = 'UTC'; \
    SET IntervalStyle = 'postgres'; SET extra_float_digits = 3; SET bytea_output = 'hex'; SET lc_monetary = 'C'; \
    SET standard_conforming_strings = on; SET array_nulls = on; SET xmloption = 'content'; \
    SET quote_all_identifiers = off; \
    SELECT pg_catalog.set_config(name, '0', false) \
    FROM (VALUES ('idle_session_timeout'), ('transaction_timeout')) AS newer (name) \
    WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

#[derive(Clone)]
pub(crate) struct Settings {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub dbname: String,
    pub tls: TlsSettings,
    pub application_name: String,
}

/// Leaves out the password.
impl fmt::Debug for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "database \"{}\" at {}:{} as \"{}\"", self.dbname, self.host, self.port, self.user)
    }
}

/// A client whose connection ends the moment it is dropped. A bare [`Client`] first waits for its
/// pending statements, which may be a lock wait or the rest of a long `COPY`.
pub(crate) struct Session {
    client: Client,
    connection: AbortHandle,
    news: Arc<Notify>,
}

impl Session {
    fn new<T>(client: Client, mut connection: Connection<Socket, T>) -> Self
    where
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let news = Arc::new(Notify::new());
        let bell = news.clone();
        let task = tokio::spawn(async move {
            while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
                match message {
                    Ok(AsyncMessage::Notification(_)) => bell.notify_one(),
                    Ok(_) => {}
                    Err(error) => {
                        tracing::debug!("a Postgres connection ended: {}", classify(error));
                        break;
                    }
                }
            }
            bell.notify_one();
        });
        Self { client, connection: task.abort_handle(), news }
    }

    /// Waits until a channel that it has run `LISTEN` on is notified, or the connection ends. Either may have
    /// happened since the last call.
    pub async fn notified(&self) {
        self.news.notified().await;
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Settings {
    pub async fn session(&self) -> Result<Session> {
        self.establish(|encryption| self.log_in(encryption)).await
    }

    pub fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// The host without the brackets that URLs put round an IPv6 address.
    pub fn bare_host(&self) -> &str {
        self.host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&self.host)
    }

    /// Runs `attempt` as the SSL mode asks: `allow` and `prefer` try again the other way when the
    /// server turns the first way down.
    pub async fn establish<T, F>(&self, attempt: impl Fn(Encryption) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (first, second) = match self.tls.mode {
            _ if self.is_unix_socket() => (Encryption::Disable, None),
            SslMode::Disable => (Encryption::Disable, None),
            SslMode::Allow => (Encryption::Disable, Some(Encryption::Require)),
            SslMode::Prefer => (Encryption::Prefer, Some(Encryption::Disable)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Encryption::Require, None),
        };
        let timed = |encryption| tokio::time::timeout(CONNECT_TIMEOUT, attempt(encryption));
        let silence = |_| Err(Fault::Outage(format!("no answer in {} seconds", CONNECT_TIMEOUT.as_secs())));
        let mut outcome = timed(first).await.unwrap_or_else(silence);
        if let (Err(fault), Some(second)) = (&outcome, second)
            && fault.depends_on_encryption()
        {
            let again = timed(second).await.unwrap_or_else(silence);
            if !again.as_ref().is_err_and(Fault::depends_on_encryption) {
                outcome = again;
            }
        }
        outcome.map_err(|fault| Error::from(fault).context(format_args!("cannot connect to {self:?}")))
    }

    async fn log_in(&self, encryption: Encryption) -> Result<Session, Fault> {
        let mut config = Config::new();
        config
            .host(self.bare_host())
            .port(self.port)
            .user(&self.user)
            .dbname(&self.dbname)
            .application_name(&self.application_name)
            .ssl_mode(encryption)
            .connect_timeout(CONNECT_TIMEOUT / 2)
            .keepalives_idle(KEEPALIVE_INTERVAL)
            .keepalives_interval(KEEPALIVE_INTERVAL)
            .tcp_user_timeout(UNACKNOWLEDGED_TIMEOUT);
        if let Some(password) = &self.password {
            config.password(password);
        }
        let session = if encryption == Encryption::Disable {
            let (client, connection) = config.connect(NoTls).await?;
            Session::new(client, connection)
        } else {
            let (client, connection) = config.connect(MakeRustlsConnect::new(self.tls.client_config()?)).await?;
            Session::new(client, connection)
        };
        session.batch_execute(SESSION_SETUP).await?;
        Ok(session)
    }
}
