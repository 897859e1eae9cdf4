//! An application that runs a worker inside itself, and prints each line that is added to a file.
//!
//!     cargo run --example subscribe -- /absolute/path/to/a/file

use anyhow::Context;
use lockgate::{Declined, EmbeddedWorker, Received, tokio};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let file = std::env::args().nth(1).context("name a file")?;
    let settings = [("data.dir", "subscribe-data"), ("files.readable.paths", &file)];
    let worker = EmbeddedWorker::start(settings, lockgate::built_in_plugins()).await?;
    worker.subscribe("print", async |message: Received| {
        let payload = message.payload.unwrap_or_default();
        let line = str::from_utf8(&payload).map_err(|error| Declined::Refused(error.to_string()))?;
        println!("{}: {line}", message.topic);
        Ok(())
    });
    let connector = [
        ("connector.class", "FileStreamSource"),
        ("file", &file),
        ("topic", "lines"),
        ("relay", "app"),
        ("relay.app.connector.class", "HandlerSink"),
        ("relay.app.handler", "print"),
    ];
    worker.put_connector("lines", connector).await?;
    tokio::signal::ctrl_c().await?;
    worker.stop().await
}
