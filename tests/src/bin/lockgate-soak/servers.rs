//! The broker and the databases, and the proxies through which workers reach them.

use std::cell::Cell;

use futures_util::future::join_all;
use lockgate_tests::{
    Database, Kafka, KafkaOptions, Mongo, MongoDatabase, MongoOptions, Postgres, PostgresOptions, STANDBY_SLOT,
    free_port,
};

use crate::proxy::Proxy;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Server {
    Broker,
    Primary,
    Standby,
    Target,
    Mongo,
}

pub struct Servers {
    kafka: Kafka,
    /// One for each worker.
    pub kafka_links: Vec<Proxy>,
    /// The source database on its two servers, which take turns as the primary.
    sources: [Database; 2],
    primary: Cell<usize>,
    pub source_links: [Proxy; 2],
    pub target: Postgres,
    pub target_link: Proxy,
    pub mongo_source: MongoDatabase,
    pub mongo_target: MongoDatabase,
    pub mongo_link: Proxy,
}

impl Servers {
    pub async fn start(workers: usize) -> Servers {
        let sources = async {
            let settings = &[("synchronized_standby_slots", STANDBY_SLOT)];
            let source =
                Postgres::start(PostgresOptions { settings, ..PostgresOptions::default() }).await.database().await;
            let copy = source.on(&source.server().standby().await);
            [source, copy]
        };
        let mongo = Mongo::start(MongoOptions { arguments: &["--syncdelay=20"], ..MongoOptions::default() });
        let ((kafka, kafka_links), sources, target, mongo) =
            tokio::join!(start_kafka(workers), sources, Postgres::start(PostgresOptions::default()), mongo);
        let mongo_port = mongo.hosts()[0].rsplit(':').next().and_then(|port| port.parse().ok()).expect("a port");
        Servers {
            kafka,
            kafka_links,
            source_links: [
                Proxy::before(sources[0].server().port()).await,
                Proxy::before(sources[1].server().port()).await,
            ],
            sources,
            primary: Cell::new(0),
            target_link: Proxy::before(target.port()).await,
            target,
            mongo_source: mongo.database().await,
            mongo_target: mongo.database().await,
            mongo_link: Proxy::before(mongo_port).await,
        }
    }

    /// On the primary.
    pub fn source(&self) -> &Database {
        &self.sources[self.primary.get()]
    }

    pub fn source_link(&self) -> &Proxy {
        &self.source_links[self.primary.get()]
    }

    fn standby(&self) -> &Postgres {
        self.sources[1 - self.primary.get()].server()
    }

    pub async fn restart(&self, server: Server, crash: bool) {
        let postgres = match server {
            Server::Primary => self.source().server(),
            Server::Standby => self.standby(),
            Server::Target => &self.target,
            Server::Broker => {
                self.kafka.process().stop(if crash { libc::SIGKILL } else { libc::SIGTERM }).await;
                return self.kafka.start_again().await;
            }
            Server::Mongo => {
                let mongo = self.mongo_source.server();
                mongo.primary().await.stop(if crash { libc::SIGKILL } else { libc::SIGTERM }).await;
                return mongo.start_again().await;
            }
        };
        if crash {
            postgres.crash().await;
        } else {
            postgres.stop().await;
        }
        postgres.start_again().await;
    }

    pub async fn prepare_promotion(&self, slots: &[&str]) {
        for slot in slots {
            self.standby().wait_for_slot(self.source().server(), slot).await;
        }
    }

    /// The primary crashes, and comes back as a new standby of its successor.
    pub async fn promote(&self) {
        self.source().server().crash().await;
        self.standby().promote().await;
        self.primary.set(1 - self.primary.get());
        self.standby().follow(self.source().server()).await;
    }
}

/// A broker tells its clients where to connect, so each worker has a listener that names its own proxy.
async fn start_kafka(workers: usize) -> (Kafka, Vec<Proxy>) {
    let ports: Vec<u16> = (0..workers).map(|_| free_port()).collect();
    let links = join_all(ports.iter().map(|port| Proxy::before(*port))).await;
    let (own, controller) = (format!("CLIENTS://127.0.0.1:{}", free_port()), format!("127.0.0.1:{}", free_port()));
    let (mut listeners, mut advertised) = (format!("{own},CONTROLLER://{controller}"), own);
    let mut protocols = "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT".to_owned();
    for (index, (port, link)) in ports.iter().zip(&links).enumerate() {
        listeners += &format!(",WORKER{index}://127.0.0.1:{port}");
        advertised += &format!(",WORKER{index}://127.0.0.1:{}", link.port);
        protocols += &format!(",WORKER{index}:PLAINTEXT");
    }
    let settings: &[(&str, &str)] = &[
        ("listeners", &listeners),
        ("advertised.listeners", &advertised),
        ("listener.security.protocol.map", &protocols),
        ("controller.quorum.voters", &format!("1@{controller}")),
        ("num.network.threads", "1"),
    ];
    (Kafka::start(KafkaOptions { settings, ..KafkaOptions::default() }).await, links)
}
