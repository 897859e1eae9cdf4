//! `./dev soak`: money moves between accounts while workers, servers and connections fail. docs/guarantees.md has
//! the method.

mod audit;
mod bank;
mod dice;
mod faults;
mod history;
mod journal;
mod pipelines;
mod plan;
mod proxy;
mod servers;
mod workers;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use futures_util::future::join_all;
use regex::Regex;

use bank::Bank;
use faults::Weather;
use journal::Journal;
use plan::{Fault, Plan};
use servers::Servers;
use workers::Site;

/// Inflicts faults on workers under load, and checks that nothing was lost, repeated or reordered.
#[derive(Parser)]
#[command(bin_name = "./dev soak")]
struct Arguments {
    /// Chooses the faults, their order and their lengths; runs with other seeds can go on at the same time
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Storms follow one another until there have been this many
    #[arg(long, default_value_t = 500)]
    faults: usize,
    /// How many faults overlap before all is left to recover; with 1, recovery is timed for each kind
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    storm: u16,
    /// Only the kinds of fault whose names match
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
    /// In the cluster
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..10))]
    workers: u16,
    /// Lets a woken worker write, to show that the checks can fail
    #[arg(long)]
    no_fencing: bool,
    /// For the workers' logs and the list of faults [default: soak-<seed> beside this program]
    #[arg(long, value_name = "FOLDER")]
    logs: Option<PathBuf>,
}

/// All runs on one thread.
struct World {
    journal: Journal,
    servers: Servers,
    bank: Bank,
    cluster: Site,
    /// One worker on the embedded log.
    edge: Site,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let Some(plan) = Plan::new(arguments.seed, arguments.storm.into(), arguments.only.as_ref()) else {
        eprintln!("--only matches no kind of fault");
        return ExitCode::from(2);
    };
    let beside = || std::env::current_exe().expect("this program").with_file_name(format!("soak-{}", arguments.seed));
    let journal = Journal::new(arguments.logs.unwrap_or_else(beside));
    let servers = Servers::start(arguments.workers.into()).await;
    let world = World {
        bank: Bank::open(&servers, arguments.seed).await,
        cluster: Site::cluster(&servers, &journal).await,
        edge: Site::edge(&servers, &journal).await,
        servers,
        journal,
    };
    if arguments.no_fencing {
        world.cluster.failpoints.turn_fencing_off();
    }
    tokio::select! {
        () = world.cluster.run(&world.journal) => {}
        () = world.edge.run(&world.journal) => {}
        () = world.journal.first_failure() => {}
        () = soak(&world, plan, arguments.faults) => {}
    }
    for site in [&world.cluster, &world.edge] {
        site.search_logs(&world.journal);
    }
    if world.journal.report() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn soak(world: &World, mut plan: Plan, faults: usize) {
    let mut visitors = Vec::new();
    let storms = async {
        if !plan.has_deployments() {
            pipelines::deploy(world).await;
            recover(world, None).await;
        }
        for number in 0.. {
            if world.journal.faults() >= faults {
                break;
            }
            let storm = plan.storm(number);
            let is_promoting = storm.iter().any(|step| step.fault == Fault::Promotion);
            if is_promoting {
                world.servers.prepare_promotion(&[world.cluster.name, world.edge.name]).await;
            }
            // A new slot is not on the standby at once, so a promotion would rightly stop its source.
            let visitor = (plan.has_deployments() && number > 0 && !is_promoting).then(|| format!("visitor{number}"));
            let deployment = async {
                match &visitor {
                    Some(visitor) => pipelines::admit(world, visitor).await,
                    None if plan.has_deployments() && number == 0 => pipelines::deploy(world).await,
                    None => {}
                }
            };
            let weather = Weather::new(world, &storm);
            let faults_and_recovery = async {
                let inflicted = join_all(storm.iter().map(|step| weather.inflict(step))).await;
                match (&storm[..], &inflicted[..]) {
                    ([step], [true]) => recover(world, Some(&format!("the end of {}", step.fault))).await,
                    // The first has its connectors still to make.
                    ([_, _, ..], _) if number > 0 => recover(world, Some("the end of a storm")).await,
                    _ => recover(world, None).await,
                }
            };
            tokio::join!(deployment, faults_and_recovery);
            if let Some(visitor) = visitor {
                pipelines::dismiss(world, &visitor).await;
                visitors.push(visitor);
            }
            println!("{} faults", world.journal.faults());
        }
        // Once the last transfers have come through, the topics are complete.
        world.bank.close();
        pipelines::wait_for_new_transfers(world).await;
    };
    tokio::join!(storms, world.bank.work(&world.servers));
    audit::audit(world, &visitors).await;
}

async fn recover(world: &World, timed_as: Option<&str>) {
    let started = Instant::now();
    pipelines::wait_for_new_transfers(world).await;
    world.journal.recovered(timed_as, started.elapsed());
    pipelines::wait_until_filled(world).await;
    world.bank.allow_deletes();
}
