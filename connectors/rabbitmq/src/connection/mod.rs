//! The way to a broker, and one connection to it.

mod faults;
mod tls;
mod uri;

use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties};
use lockgate_connector::{Error, Result};
use tokio::time::timeout;

pub use faults::{is_forbidden, is_missing, reply_text};
pub use uri::Broker;

const CONNECT_PATIENCE: Duration = Duration::from_secs(30);
pub const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
const REPLY_SUCCESS: u16 = 200;

/// The client's own thread answers heartbeats, however long nothing else is done with it.
pub struct Session {
    pub broker: Arc<Broker>,
    /// Taken on closing.
    parts: Option<(Connection, Socket)>,
}

/// The client waits for the broker's word before it closes, which a blocked or frozen broker never gives.
struct Socket(Arc<OnceLock<TcpStream>>);

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.0.get().map(|socket| socket.shutdown(Shutdown::Both));
    }
}

impl Broker {
    /// `purpose` is shown in the broker's list of connections.
    pub async fn connect(self: &Arc<Self>, purpose: &str) -> Result<Session> {
        let tls = self.tls.as_ref().map(|tls| tls.connector().map(|it| (it, tls.server_name.clone()))).transpose()?;
        let properties = ConnectionProperties::default().with_connection_name(format!("Lockgate: {purpose}").into());
        let (runtime, socket) = (lapin::runtime::default_runtime().map_err(self.fault())?, Socket(Arc::default()));
        let dialled = socket.0.clone();
        let connecting = Connection::connector(
            self.uri.clone(),
            runtime,
            async move |uri, runtime| {
                let address = runtime.to_socket_addrs((uri.authority.host, uri.authority.port));
                let stream = AsyncTcpStream::connect(&runtime, address).await?;
                if let AsyncTcpStream::Plain(plain) = &stream {
                    let _ = dialled.set(plain.get_ref().as_fd().try_clone_to_owned()?.into());
                }
                match &tls {
                    Some((connector, name)) => Ok(stream.into_rustls(connector, name).await?),
                    None => Ok(stream),
                }
            },
            properties,
        );
        let patience = self.uri.query.connection_timeout().unwrap_or(CONNECT_PATIENCE);
        let silence = |_| Error::Transient(format!("{self} has not answered within {patience:?}"));
        let connection = timeout(patience, connecting).await.map_err(silence)?.map_err(self.fault())?;
        Ok(Session { broker: self.clone(), parts: Some((connection, socket)) })
    }
}

impl Session {
    pub async fn channel(&self) -> Result<Channel> {
        self.create_channel().await.map_err(self.broker.fault())
    }

    /// A channel on which the broker confirms each message.
    pub async fn confirming_channel(&self) -> Result<Channel> {
        let channel = self.channel().await?;
        channel.confirm_select(Default::default()).await.map_err(self.broker.fault())?;
        Ok(channel)
    }

    /// The client writes each message as soon as it can. While `sending` runs, the system joins those writes into
    /// large packets, which cost the broker less.
    pub async fn in_bulk<T>(&self, sending: impl Future<Output = T>) -> T {
        let socket = self.parts.as_ref().and_then(|(_, socket)| socket.0.get());
        let _ = socket.map(|socket| socket.set_nodelay(false));
        let sent = sending.await;
        // This also sends what is left.
        let _ = socket.map(|socket| socket.set_nodelay(true));
        sent
    }

    /// Afterwards a broker that answers has all acknowledgements, and has taken back what was not acknowledged.
    pub async fn close(mut self) {
        close(self.parts.take()).await;
    }
}

async fn close(parts: Option<(Connection, Socket)>) {
    if let Some((connection, _socket)) = parts {
        let _ = timeout(CLOSE_PATIENCE, connection.close(REPLY_SUCCESS, "".into())).await;
    }
}

impl Deref for Session {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.parts.as_ref().expect("taken only on closing").0
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (parts @ Some(_), Ok(runtime)) = (self.parts.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(close(parts));
        }
    }
}
