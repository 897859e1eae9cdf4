//! One connection with one session, to the first address that answers.
//!
//! The library runs it on tasks of its own, which keep up the heartbeats however long a source or a sink waits.

use std::fmt::Debug;
use std::io;
use std::net::Shutdown;
use std::time::Duration;

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::link::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::SenderSettleMode;
use fe2o3_amqp::types::messaging::{Source, Target};
use fe2o3_amqp::types::sasl::SaslCode;
use fe2o3_amqp::{Receiver, Sender, Session};
use lockgate_connector::{Error, Result};
use rustls::pki_types::ServerName;
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::endpoint::{Address, Endpoint};
use crate::fault::{CHECK_LOGIN, Cause, Fault};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

pub struct Connection {
    session: Mutex<SessionHandle<()>>,
    handle: Mutex<ConnectionHandle<()>>,
    socket: Socket,
}

pub fn unique_name() -> String {
    format!("lockgate-{}", uuid::Uuid::new_v4())
}

/// Waits for what a working broker answers at once.
pub async fn answer<T>(request: impl Future<Output = Result<T, impl Into<Fault>>>) -> Result<T, Fault> {
    let answer = timeout(ANSWER_PATIENCE, request).await.map_err(|_| Fault::outage("the broker does not answer"))?;
    answer.map_err(Into::into)
}

impl Connection {
    /// `container` is JMS's client id. It is an outage unless every address refuses for good.
    pub async fn open(endpoint: &Endpoint, container: &str) -> Result<Self> {
        let mut errors = Vec::new();
        for address in &endpoint.addresses {
            let opened = timeout(CONNECT_PATIENCE, Self::open_at(endpoint, address, container)).await;
            match opened.unwrap_or_else(|_| Err(Error::Transient("it does not answer".to_owned()))) {
                Ok(connection) => return Ok(connection),
                Err(error) => errors.push(error.context(format_args!("cannot connect to {address}"))),
            }
        }
        let text = errors.iter().map(Error::to_string).collect::<Vec<_>>().join("; ");
        let may_pass = errors.iter().any(|error| matches!(error, Error::Transient(_)));
        Err(if may_pass { Error::Transient(text) } else { Error::Fatal(text) })
    }

    async fn open_at(endpoint: &Endpoint, address: &Address, container: &str) -> Result<Self> {
        let tls = address.has_tls.then(|| endpoint.tls.connector()).transpose()?;
        let stream = TcpStream::connect((&*address.host, address.port)).await.map_err(io_fault)?;
        let socket = SockRef::from(&stream).try_clone().map_err(io_fault)?;
        stream.set_nodelay(true).map_err(io_fault)?;
        // The library does not watch its idle time-out while a write is stuck.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(Duration::from_millis(endpoint.idle_timeout_ms.into()))).map_err(io_fault)?;
        let mut handle = match tls {
            None => log_in(stream, endpoint, address, container).await,
            Some(tls) => {
                let name = ServerName::try_from(address.host.clone()).map_err(|it| Error::Fatal(it.to_string()))?;
                log_in(tls.connect(name, stream).await.map_err(io_fault)?, endpoint, address, container).await
            }
        }
        .map_err(open_fault)?;
        match Session::begin(&mut handle).await {
            Ok(session) => Ok(Self { session: session.into(), handle: handle.into(), socket }),
            // A broker that refuses a client may first open the connection, and give the reason as it closes it.
            Err(error) => Err(match handle.close().await {
                Err(fe2o3_amqp::connection::Error::RemoteClosedWithError(error)) => {
                    open_fault(OpenError::RemoteClosedWithError(error))
                }
                // The library loses that reason if one of its writes meets the closed socket first.
                _ => Error::Transient(format!("no session after the login ({error}); if that lasts, {CHECK_LOGIN}")),
            }),
        }
    }

    /// The library refuses a message above `max_bytes` (0 for any), or above the limit that the broker announces.
    pub async fn sender(&self, target: Target, max_bytes: u64) -> Result<Sender, Fault> {
        let link = Sender::builder().name(unique_name()).target(target).max_message_size(max_bytes);
        answer(link.attach(&mut *self.session.lock().await)).await
    }

    /// It starts without credit. `name` is also the address of its own end, for replies.
    pub async fn receiver(&self, name: &str, source: Source) -> Result<Receiver, Fault> {
        let link = Receiver::builder().name(name).source(source).target(name);
        let link = link.sender_settle_mode(SenderSettleMode::Unsettled).credit_mode(CreditMode::Manual);
        answer(link.attach(&mut *self.session.lock().await)).await
    }

    /// Returns once the broker has dealt with all that was sent.
    pub async fn close(&self) {
        let close = async {
            let _ = self.session.lock().await.end().await;
            self.handle.lock().await.close().await.map_err(Fault::outage)
        };
        // Whatever went wrong, the connection is gone.
        let _ = answer(close).await;
    }

    /// Nothing more reaches the broker.
    pub fn cut(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Drop for Connection {
    /// The library's tasks would wait for a frozen broker's farewell.
    fn drop(&mut self) {
        self.cut();
    }
}

async fn log_in(
    stream: impl AsyncRead + AsyncWrite + Debug + Send + Unpin + 'static,
    endpoint: &Endpoint,
    address: &Address,
    container: &str,
) -> Result<ConnectionHandle<()>, OpenError> {
    let hostname = address.vhost.as_ref().map_or_else(|| address.host.clone(), |vhost| format!("vhost:{vhost}"));
    let login = address.login.clone();
    fe2o3_amqp::Connection::builder()
        .container_id(container)
        .hostname(&*hostname)
        .idle_time_out(endpoint.idle_timeout_ms)
        .sasl_profile(login.map_or(SaslProfile::Anonymous, SaslProfile::from))
        .open_with_stream(stream)
        .await
}

fn io_fault(error: io::Error) -> Error {
    use rustls::AlertDescription::{BadCertificate, CertificateRequired, UnknownCA};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            Error::Fatal(format!("{error}; check the host's name and ssl.ca.location"))
        }
        Some(rustls::Error::AlertReceived(BadCertificate | CertificateRequired | UnknownCA)) => {
            Error::Fatal(format!("{error}; check ssl.certificate.location"))
        }
        _ => Error::Transient(error.to_string()),
    }
}

fn open_fault(error: OpenError) -> Error {
    match error {
        OpenError::Io(error) => io_fault(error),
        OpenError::SaslError { code: SaslCode::Auth, .. } => {
            Error::Fatal("the broker refuses the user or the password".to_owned())
        }
        OpenError::NotImplemented(_) => {
            Error::Fatal("the broker does not take SASL PLAIN, or ANONYMOUS where no user is set".to_owned())
        }
        OpenError::ProtocolHeaderMismatch(_) => {
            Error::Transient("it does not answer in AMQP 1.0; check the port, and amqp:// or amqps://".to_owned())
        }
        OpenError::RemoteClosedWithError(error) => match Fault::from(error) {
            fault if fault.cause == Cause::Forbidden => Error::Fatal(fault.text),
            fault => Error::Transient(fault.text),
        },
        other => Error::Transient(other.to_string()),
    }
}
