//! A relay before Postgres that lets a counted number of rows through, so that a test can hold a
//! snapshot or a streamed transaction at a known point, however fast the machine is.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use lockgate_tests::{Postgres, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Carries one row of a `COPY`, or one message of a replication stream.
const COPY_DATA: u8 = b'd';

pub struct Valve {
    port: u16,
    rows: Arc<Semaphore>,
}

impl Valve {
    /// It starts shut. Clients must not ask for TLS.
    pub async fn before(server: &Postgres) -> Valve {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let valve = Valve { port: listener.local_addr().unwrap().port(), rows: Arc::new(Semaphore::new(0)) };
        let (server_port, rows) = (server.port(), valve.rows.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server_port, rows.clone()));
            }
        });
        valve
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Lets this many more rows through, and waits until they have gone.
    pub async fn pass(&self, rows: u64) {
        self.rows.add_permits(rows as usize);
        eventually(&format!("{rows} rows to pass the valve"), async || self.rows.available_permits() == 0).await
    }

    pub fn open(&self) {
        self.rows.add_permits(1 << 28);
    }

    pub fn shut(&self) {
        self.rows.forget_permits(usize::MAX);
    }
}

async fn relay(mut client: TcpStream, server_port: u16, rows: Arc<Semaphore>) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, to_client), (from_server, mut to_server)) = (client.split(), server.split());
    tokio::select! {
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
        ended = forward_counting(from_server, to_client, &rows) => ended,
    }
}

async fn forward_counting(server: ReadHalf<'_>, client: WriteHalf<'_>, rows: &Semaphore) -> io::Result<()> {
    let (mut server, mut client) = (BufReader::new(server), BufWriter::new(client));
    let mut body = Vec::new();
    loop {
        let (tag, length) = (server.read_u8().await?, server.read_u32().await?);
        body.resize(length as usize - 4, 0);
        server.read_exact(&mut body).await?;
        if tag == COPY_DATA {
            if rows.available_permits() == 0 {
                client.flush().await?;
            }
            rows.acquire().await.expect("it is never closed").forget();
        }
        client.write_u8(tag).await?;
        client.write_u32(length).await?;
        client.write_all(&body).await?;
        if server.buffer().is_empty() {
            client.flush().await?;
        }
    }
}
