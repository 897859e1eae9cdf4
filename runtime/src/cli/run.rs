use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use lockgate_connector::{AnyPlugin, Config};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::{Settings, parse_properties, problem_lines};
use crate::rest::{Listener, Unfinished};
use crate::worker::Worker;

/// How long a worker that has handed its tasks over waits for changes that are under way.
const REQUEST_GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// A worker.properties file; the flags override it
    properties: Option<PathBuf>,
    /// The API's address, with https:// before it for TLS [default: 127.0.0.1:8083]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The embedded log's folder [default: lockgate-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Use these Kafka brokers in place of the embedded log
    #[arg(long, value_name = "LIST")]
    bootstrap_servers: Option<String>,
    /// Workers on Kafka with the same id form a cluster [default: lockgate]
    #[arg(long, value_name = "ID")]
    group_id: Option<String>,
    /// How the worker's own log is written to standard error
    #[arg(long, env = "LOCKGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: crate::logging::Format,
}

pub async fn run(arguments: Arguments, plugins: Vec<AnyPlugin>) -> anyhow::Result<ExitCode> {
    crate::logging::start(arguments.log_format)?;
    let settings = settings(arguments)?;
    let listener = Listener::bind(&settings.api).await?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop_signal = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    tokio::pin!(stop_signal);
    let worker = tokio::select! {
        worker = Worker::open(&settings, settings.cluster.url(listener.local_addr()), plugins) => worker?,
        () = &mut stop_signal => return Ok(ExitCode::SUCCESS),
    };
    let (stop, unfinished) = (CancellationToken::new(), Unfinished::default());
    let address = format!("{}://{}", listener.scheme(), listener.local_addr());
    let announce = async {
        worker.ready().await;
        println!("listening on {address}");
        tracing::info!("the console is at {address}/ui");
        std::future::pending().await
    };
    let pass_signal_on = async {
        stop_signal.await;
        tracing::info!("stopping");
        stop.cancel();
        std::future::pending().await
    };
    let work = async {
        worker.run(&stop).await?;
        _ = tokio::time::timeout(REQUEST_GRACE, unfinished.closed()).await;
        anyhow::Ok(())
    };
    let credentials = settings.api.credentials.clone();
    tokio::select! {
        never = crate::rest::serve(listener, worker.clone(), credentials, unfinished.clone()) => match never {},
        () = announce => {}
        () = pass_signal_on => {}
        outcome = work => outcome?,
    }
    Ok(ExitCode::SUCCESS)
}

fn settings(arguments: Arguments) -> anyhow::Result<Settings> {
    let mut config = arguments.properties.as_deref().map(read_properties).transpose()?.unwrap_or_default();
    if let Some(group) = arguments.group_id {
        crate::config::choose_group(&mut config, group);
    }
    let overrides = [
        ("listeners", arguments.listen),
        ("data.dir", arguments.data_dir),
        ("bootstrap.servers", arguments.bootstrap_servers),
        ("api.token", std::env::var("LOCKGATE_TOKEN").ok().filter(|token| !token.is_empty())),
    ];
    config.extend(overrides.into_iter().filter_map(|(setting, value)| Some((setting.to_owned(), value?))));
    Settings::read(config).map_err(|problems| anyhow!("the worker's settings are invalid:{}", problem_lines(&problems)))
}

fn read_properties(path: &Path) -> anyhow::Result<Config> {
    parse_properties(&super::read_text(path)?).map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))
}
