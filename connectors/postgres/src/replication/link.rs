//! The connection before it streams: one message at a time, on the async runtime.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::backend::{ERROR_RESPONSE_TAG, NOTICE_RESPONSE_TAG, PARAMETER_STATUS_TAG};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::SslMode as Encryption;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::frames::{self, HEADER_BYTES};
use super::wire::Wire;
use crate::connection::{self, CONNECT_TIMEOUT, Fault, KEEPALIVE_INTERVAL, Settings};

enum Transport {
    Tcp(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
    Unix(UnixStream),
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

impl Transport {
    fn duplex(&mut self) -> &mut dyn Duplex {
        match self {
            Self::Tcp(stream) => stream,
            Self::Tls(stream) => stream,
            Self::Unix(stream) => stream,
        }
    }
}

pub(super) struct Link {
    transport: Transport,
    received: BytesMut,
}

impl Link {
    pub async fn open(settings: &Settings, encryption: Encryption) -> Result<Self, Fault> {
        let transport = if settings.is_unix_socket() {
            Transport::Unix(UnixStream::connect(format!("{}/.s.PGSQL.{}", settings.host, settings.port)).await?)
        } else {
            negotiate(dial(settings).await?, settings, encryption).await?
        };
        Ok(Self { transport, received: BytesMut::new() })
    }

    pub fn channel_binding(&self) -> Option<Vec<u8>> {
        let Transport::Tls(stream) = &self.transport else { return None };
        connection::channel_binding(stream.get_ref().1.peer_certificates()?.first()?)
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Fault> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|error| Fault::Lasting(format!("cannot send this to Postgres: {error}")))?;
        let stream = self.transport.duplex();
        stream.write_all(&message).await?;
        Ok(stream.flush().await?)
    }

    /// The next tag and body. Notices are skipped, and the server's errors are errors.
    pub async fn receive(&mut self) -> Result<(u8, Bytes), Fault> {
        loop {
            match frames::header(&self.received)? {
                Some((tag, length)) if length <= self.received.len() => {
                    let mut body = self.received.split_to(length).freeze();
                    body.advance(HEADER_BYTES);
                    match tag {
                        ERROR_RESPONSE_TAG => return Err(frames::error_response(&body)),
                        NOTICE_RESPONSE_TAG | PARAMETER_STATUS_TAG => {}
                        _ => return Ok((tag, body)),
                    }
                }
                _ => {
                    self.received.reserve(4096);
                    if self.transport.duplex().read_buf(&mut self.received).await? == 0 {
                        return Err(super::wire::closed().into());
                    }
                }
            }
        }
    }

    /// Takes the socket off the runtime, which would otherwise wake for every packet. Also gives
    /// the bytes that were read and not used.
    pub fn into_wire(self) -> io::Result<(Wire, Vec<u8>)> {
        let (socket, tls) = match self.transport {
            Transport::Tcp(stream) => (stream.into_std()?.into(), None),
            Transport::Unix(stream) => (stream.into_std()?.into(), None),
            Transport::Tls(stream) => {
                let (stream, tls) = stream.into_inner();
                (stream.into_std()?.into(), Some(tls))
            }
        };
        let mut received = self.received.to_vec();
        Ok((Wire::new(socket, tls, &mut received)?, received))
    }
}

/// Tries each address of the host, so that a dead one does not use up the whole time-out.
async fn dial(settings: &Settings) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in tokio::net::lookup_host((settings.bare_host(), settings.port)).await? {
        let connect = tokio::time::timeout(CONNECT_TIMEOUT / 2, TcpStream::connect(address));
        outcome = connect.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        if outcome.is_ok() {
            break;
        }
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_INTERVAL).with_interval(KEEPALIVE_INTERVAL))?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(connection::UNACKNOWLEDGED_TIMEOUT))?;
    Ok(stream)
}

async fn negotiate(mut stream: TcpStream, settings: &Settings, encryption: Encryption) -> Result<Transport, Fault> {
    if encryption == Encryption::Disable {
        return Ok(Transport::Tcp(stream));
    }
    let connector = TlsConnector::from(Arc::new(settings.tls.client_config()?));
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await?;
    // Exactly one byte: whatever came with it must not pass for having been encrypted.
    match stream.read_u8().await? {
        b'S' => {
            let name = ServerName::try_from(settings.bare_host().to_owned());
            let name = name.map_err(|_| Fault::Tls("the host's name is not valid for TLS".to_owned()))?;
            Ok(Transport::Tls(Box::new(connector.connect(name, stream).await?)))
        }
        b'N' if encryption == Encryption::Prefer => Ok(Transport::Tcp(stream)),
        b'N' => Err(Fault::no_tls()),
        ERROR_RESPONSE_TAG => Err(Fault::Outage("the server cannot take another connection".to_owned())),
        _ => Err(frames::garbled("an unknown answer to the request for TLS")),
    }
}
