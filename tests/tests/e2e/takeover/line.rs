//! A way to an HTTP server that breaks after a number of changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Lines may share `changes_left`. The last change reaches the server, and its answer is lost.
pub struct Line {
    pub url: String,
    _server: JoinSet<()>,
}

impl Line {
    pub async fn to(url: &str, changes_left: Arc<AtomicI64>) -> Self {
        let (listener, mut server) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), JoinSet::new());
        let (target, url) = (url.replace("http://", ""), format!("http://{}", listener.local_addr().unwrap()));
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, target.clone(), changes_left.clone()));
            }
        });
        Self { url, _server: server }
    }
}

async fn carry(mut client: TcpStream, target: String, changes_left: Arc<AtomicI64>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let is_broken = || changes_left.load(Ordering::Relaxed) <= 0;
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let bytes = &request[..read?];
                let is_change = ["PUT /", "PATCH /", "DELETE /", "POST /connectors"].map(str::as_bytes);
                if bytes.is_empty() || (is_broken() && !bytes.starts_with(b"{")) {
                    return Ok(());
                }
                changes_left.fetch_sub(is_change.iter().any(|start| bytes.starts_with(start)).into(), Ordering::Relaxed);
                server.write_all(bytes).await?;
            }
            read = server.read(&mut answer) => {
                let bytes = &answer[..read?];
                if bytes.is_empty() || is_broken() {
                    return Ok(());
                }
                client.write_all(bytes).await?;
            }
        }
    }
}
