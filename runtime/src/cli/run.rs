use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use lockgate_connector::{Config, Plugin};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::config::{Settings, problem_lines};
use crate::worker::Worker;

#[derive(clap::Args)]
pub struct Arguments {
    /// A worker.properties file; the flags override it
    properties: Option<PathBuf>,
    /// The API's address [default: 127.0.0.1:8083]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The embedded log's folder [default: lockgate-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Use these Kafka brokers in place of the embedded log
    #[arg(long, value_name = "LIST")]
    bootstrap_servers: Option<String>,
    /// Starts the names of the internal topics on Kafka [default: lockgate]
    #[arg(long, value_name = "ID")]
    group_id: Option<String>,
}

pub async fn run(arguments: Arguments, plugins: Vec<Plugin>) -> anyhow::Result<ExitCode> {
    let filter = EnvFilter::try_from_env("LOCKGATE_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    logger.with_ansi(std::io::stderr().is_terminal()).init();

    let settings = settings(arguments)?;
    let listener = listen(&settings).await?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop_signal = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    tokio::pin!(stop_signal);
    let worker = tokio::select! {
        worker = Worker::open(&settings, plugins) => Arc::new(worker?),
        () = &mut stop_signal => return Ok(ExitCode::SUCCESS),
    };
    worker.control().await.start_all().await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::select! {
        served = crate::rest::serve(listener, worker.clone(), settings.token.clone()) => served?,
        () = stop_signal => tracing::info!("stopping"),
    }
    worker.control().await.stop_all().await;
    Ok(ExitCode::SUCCESS)
}

fn settings(arguments: Arguments) -> anyhow::Result<Settings> {
    let mut config = arguments.properties.as_deref().map(read_properties).transpose()?.unwrap_or_default();
    let overrides = [
        ("listeners", arguments.listen),
        ("data.dir", arguments.data_dir),
        ("bootstrap.servers", arguments.bootstrap_servers),
        ("group.id", arguments.group_id),
        ("api.token", std::env::var("LOCKGATE_TOKEN").ok().filter(|token| !token.is_empty())),
    ];
    config.extend(overrides.into_iter().filter_map(|(setting, value)| Some((setting.to_owned(), value?))));
    Settings::read(config).map_err(|problems| anyhow!("the worker's settings are invalid:{}", problem_lines(&problems)))
}

fn read_properties(path: &Path) -> anyhow::Result<Config> {
    let text = super::read_text(path)?;
    let mut config = Config::new();
    java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|setting, value| _ = config.insert(setting, value))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(config)
}

async fn listen(settings: &Settings) -> anyhow::Result<TcpListener> {
    let cannot = || format!("cannot listen on {}; choose another HOST:PORT with --listen", settings.listen);
    let addresses: Vec<_> = tokio::net::lookup_host(&settings.listen).await.with_context(cannot)?.collect();
    if settings.token.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
        bail!(
            "{} can be reached from other machines, so the API needs credentials: set LOCKGATE_TOKEN or api.token, \
             or listen on 127.0.0.1",
            settings.listen
        );
    }
    TcpListener::bind(&addresses[..]).await.with_context(cannot)
}
