use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use serde_json::Value;

use super::client::{Client, text};

#[derive(clap::Args)]
pub struct Arguments {
    /// A topic, or a contract version such as customers@2
    topic: String,
    /// Begin with the oldest record, not with the next new one
    #[arg(long)]
    from_start: bool,
    /// Stop at the topic's present end, rather than wait for more
    #[arg(long)]
    to_end: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Arguments { topic, from_start, to_end, client }: Arguments) -> anyhow::Result<ExitCode> {
    let query = [("from_start", &*from_start.to_string()), ("to_end", &*to_end.to_string())];
    let mut response = client.get(&["topics", &topic, "records"], &query).await?;
    let mut unfinished = Vec::new();
    while let Some(chunk) = response.chunk().await.context("the worker went away")? {
        let Some(end) = chunk.iter().rposition(|byte| *byte == b'\n') else {
            unfinished.extend_from_slice(&chunk);
            continue;
        };
        unfinished.extend_from_slice(&chunk[..=end]);
        let last_line =
            unfinished[..unfinished.len() - 1].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        if unfinished[last_line..].starts_with(br#"{"error_code""#) {
            std::io::stdout().write_all(&unfinished[..last_line])?;
            bail!("{}", text(&serde_json::from_slice::<Value>(&unfinished[last_line..])?["message"]));
        }
        std::io::stdout().write_all(&unfinished)?;
        unfinished = chunk[end + 1..].to_vec();
    }
    Ok(ExitCode::SUCCESS)
}
