//! A relay on loopback whose connections can be cut.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use lockgate_tests::free_port;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch::{self, Receiver, Sender};

/// How long a server goes on holding a connection that its client has lost.
const ABANDONED_FOR: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// Both ends are closed, and so is each new connection.
    Closed,
    /// Nothing passes, and all arrives late.
    Stalled,
    /// Only the client's end is closed.
    HalfOpen,
}

#[derive(Clone, Copy, Default)]
struct State {
    cut: Option<Cut>,
    /// How often connections have been closed.
    closings: u32,
}

pub struct Proxy {
    pub port: u16,
    state: Sender<State>,
}

impl Proxy {
    pub async fn before(server_port: u16) -> Proxy {
        let port = free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.expect("the port is ours");
        let (state, watched) = watch::channel(State::default());
        tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.expect("a connection");
                tokio::spawn(relay(client, server_port, watched.clone()));
            }
        });
        Proxy { port, state }
    }

    pub fn is_cut(&self) -> bool {
        self.state.borrow().cut.is_some()
    }

    pub async fn cut(&self, cut: Cut, time: Duration) {
        self.state.send_modify(|state| {
            state.cut = Some(cut);
            state.closings += u32::from(cut != Cut::Stalled);
        });
        tokio::time::sleep(time).await;
        self.state.send_modify(|state| state.cut = None);
    }
}

async fn relay(mut client: TcpStream, server_port: u16, state: Receiver<State>) -> io::Result<()> {
    let born = *state.borrow();
    if born.cut == Some(Cut::Closed) {
        return Ok(());
    }
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut closing = state.clone();
    let closed = async { closing.wait_for(|now| now.closings != born.closings).await.ok().and_then(|now| now.cut) };
    let cut = tokio::select! {
        _ = forward(from_client, to_server, state.clone()) => None,
        _ = forward(from_server, to_client, state.clone()) => None,
        cut = closed => cut,
    };
    drop(client);
    if cut == Some(Cut::HalfOpen) {
        tokio::time::sleep(ABANDONED_FOR).await;
    }
    Ok(())
}

async fn forward(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut state: Receiver<State>) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let count = from.read(&mut buffer).await?;
        if state.wait_for(|now| now.cut != Some(Cut::Stalled)).await.is_err() || count == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..count]).await?;
    }
}
