//! MongoDB deployments: replica sets, and clusters of two shards.

mod database;
mod every_type;
mod node;

use std::sync::Arc;

use futures_util::future::join_all;
use mongodb::Client;
use mongodb::bson::{Document, Timestamp, doc};
use mongodb::options::ClientOptions;
use tokio::sync::OnceCell;

pub use database::{MongoDatabase, same_documents};
pub use every_type::every_bson_type;
use node::{Node, Role};

use crate::{Process, eventually};

/// The password of the administrator `root`, on every deployment with access control.
pub const MONGO_PASSWORD: &str = "s3cret-of-mongodb";

const SET_NAME: &str = "rs";
const SHARDS: [&str; 2] = ["shard0", "shard1"];

/// The oplog is tiny, and only this keeps its entries, so that lifting it rolls the oplog at once.
const RETENTION_HOURS: f64 = 24.0;

#[derive(Debug, Clone, Copy)]
pub struct MongoOptions<'a> {
    /// Of the replica set.
    pub members: usize,
    pub access_control: bool,
    /// A `mongos` over the one-member shards `shard0` and `shard1`.
    pub sharded: bool,
    /// For every `mongod`, over the defaults.
    pub arguments: &'a [&'a str],
    /// What the harness's own clients need to get in, such as `tls=true&tlsCAFile=…`. It is not in [`Mongo::uri`].
    pub uri_options: Option<&'a str>,
}

impl Default for MongoOptions<'_> {
    fn default() -> Self {
        MongoOptions { members: 1, access_control: false, sharded: false, arguments: &[], uri_options: None }
    }
}

/// A deployment on `127.0.0.1`, with test commands (fail points) enabled. When idle it writes a no-op every second.
#[derive(Clone)]
pub struct Mongo(Arc<Deployment>);

struct Deployment {
    sets: Vec<ReplicaSet>,
    router: Option<Node>,
    access_control: bool,
    client_options: OnceCell<ClientOptions>,
}

impl Mongo {
    /// The one-member replica set behind [`MongoDatabase::new`]. A test that stops its server, rolls the
    /// oplog or sets a fail point for every client takes a deployment of its own.
    pub async fn shared() -> Mongo {
        static SHARED: OnceCell<Mongo> = OnceCell::const_new();
        let options = MongoOptions { arguments: &["--syncdelay=60"], ..MongoOptions::default() };
        SHARED.get_or_init(|| Mongo::start(options)).await.clone()
    }

    pub async fn start(options: MongoOptions<'_>) -> Mongo {
        let mongo = Mongo(Arc::new(Deployment::lay_out(options).await));
        join_all(mongo.0.sets.iter().map(ReplicaSet::initiate)).await;
        if let Some(router) = &mongo.0.router {
            router.start().await;
            for shard in &mongo.0.sets[1..] {
                router.command(doc! {"addShard": shard.seed(), "name": shard.name}).await;
            }
        }
        if options.access_control {
            let entrance = match &mongo.0.router {
                Some(router) => router,
                None => mongo.0.sets[0].primary().await,
            };
            entrance.command(doc! {"createUser": "root", "pwd": MONGO_PASSWORD, "roles": ["root"]}).await;
        }
        mongo.0.client_options.set(client_options(&mongo.uri(), options).await).expect("they are set once");
        mongo
    }

    /// As its administrator. It has options, so more can follow after a `&`.
    pub fn uri(&self) -> String {
        if self.0.access_control { self.uri_of("root", MONGO_PASSWORD, "admin") } else { self.anonymous_uri() }
    }

    pub fn uri_of(&self, user: &str, password: &str, auth_source: &str) -> String {
        let login = format!("://{}:{}@", percent_encoded(user), percent_encoded(password));
        format!("{}&authSource={}", self.anonymous_uri().replacen("://", &login, 1), percent_encoded(auth_source))
    }

    pub fn anonymous_uri(&self) -> String {
        let option = if self.0.router.is_some() { "directConnection=false" } else { &format!("replicaSet={SET_NAME}") };
        format!("mongodb://{}/?{option}", self.hosts().join(","))
    }

    /// The `address:port` of the router, or else of each member.
    pub fn hosts(&self) -> Vec<String> {
        match &self.0.router {
            Some(router) => vec![router.host()],
            None => self.0.sets[0].hosts(),
        }
    }

    /// A new client, as the administrator. It works only as long as the runtime of the test that asked for it.
    pub fn client(&self) -> Client {
        Client::with_options(self.0.client_options.get().expect("it was started").clone()).expect("a client")
    }

    /// A new, empty database.
    pub async fn database(&self) -> MongoDatabase {
        MongoDatabase::create(self.clone())
    }

    /// The replica set's primary, for signals, its log and its CPU time.
    pub async fn primary(&self) -> Arc<Process> {
        self.only_set().primary().await.process()
    }

    fn only_set(&self) -> &ReplicaSet {
        assert!(self.0.router.is_none(), "a sharded cluster has several replica sets");
        &self.0.sets[0]
    }

    /// Returns once another member is primary.
    pub async fn step_down(&self) {
        let set = self.only_set();
        assert!(set.members.len() > 1, "a step-down takes several members");
        let old = set.primary().await;
        eventually("another primary", async || {
            let primary = set.primary().await;
            if primary.host() != old.host() {
                return Ok(());
            }
            primary.try_command(doc! {"replSetStepDown": 3, "secondaryCatchUpPeriodSecs": 2}).await?;
            Err("it stepped down, and was elected again".to_owned())
        })
        .await;
    }

    /// An orderly shutdown of every process.
    pub async fn stop(&self) {
        join_all(self.0.router.iter().map(Node::stop)).await;
        for set in self.0.sets.iter().rev() {
            join_all(set.members.iter().map(Node::stop)).await;
        }
    }

    /// On the same ports and data. Returns once it takes writes.
    pub async fn start_again(&self) {
        join_all(self.0.sets.iter().flat_map(|set| &set.members).map(Node::start)).await;
        join_all(self.0.sets.iter().map(ReplicaSet::settle)).await;
        join_all(self.0.router.iter().map(Node::start)).await;
    }

    /// Writes no-ops until every entry that the oplogs hold now is gone.
    pub async fn roll_oplog(&self) {
        join_all(self.0.sets.iter().map(ReplicaSet::roll_oplog)).await;
    }
}

impl Deployment {
    async fn lay_out(options: MongoOptions<'_>) -> Deployment {
        let (sets, router) = if options.sharded {
            assert_eq!(options.members, 1, "each shard has one member");
            let mut sets = vec![ReplicaSet::new("config", Role::Config, options).await];
            for name in SHARDS {
                sets.push(ReplicaSet::new(name, Role::Shard, options).await);
            }
            let router = Node::new(Role::Router, &sets[0].seed(), options).await;
            (sets, Some(router))
        } else {
            (vec![ReplicaSet::new(SET_NAME, Role::Member, options).await], None)
        };
        Deployment { sets, router, access_control: options.access_control, client_options: OnceCell::new() }
    }
}

struct ReplicaSet {
    name: &'static str,
    members: Vec<Node>,
}

impl ReplicaSet {
    async fn new(name: &'static str, role: Role, options: MongoOptions<'_>) -> ReplicaSet {
        ReplicaSet { name, members: join_all((0..options.members).map(|_| Node::new(role, name, options))).await }
    }

    fn hosts(&self) -> Vec<String> {
        self.members.iter().map(Node::host).collect()
    }

    fn seed(&self) -> String {
        format!("{}/{}", self.name, self.hosts().join(","))
    }

    async fn initiate(&self) {
        join_all(self.members.iter().map(Node::start)).await;
        let members: Vec<_> = (0..).zip(self.hosts()).map(|(id, host)| doc! {"_id": id, "host": host}).collect();
        // The election timeout stays long, or a busy machine would hold elections of its own. Ours are asked for.
        let config = doc! {"_id": self.name, "members": members, "settings": {"heartbeatIntervalMillis": 500}};
        self.members[0].command(doc! {"replSetInitiate": config}).await;
        for member in &self.members {
            eventually("a member to join", async || {
                member.is("secondary").await || member.is("isWritablePrimary").await
            })
            .await;
        }
        self.settle().await;
    }

    /// Until a write has reached a majority, the primary cannot read the keys that check a client's cluster time.
    async fn settle(&self) {
        let note = doc! {"appendOplogNote": 1, "data": {}, "writeConcern": {"w": "majority"}};
        eventually("a majority", async || self.primary().await.try_command(note.clone()).await).await;
    }

    /// Calls an election if there is no primary.
    async fn primary(&self) -> &Node {
        eventually("a primary", async || {
            for member in &self.members {
                if member.is("isWritablePrimary").await {
                    return Some(member);
                }
            }
            for member in &self.members {
                if member.try_command(doc! {"replSetStepUp": 1}).await.is_ok() {
                    break;
                }
            }
            None
        })
        .await
    }

    async fn roll_oplog(&self) {
        let primary = self.primary().await;
        let newest = oplog_end(primary, -1).await;
        for member in &self.members {
            member.command(doc! {"replSetResizeOplog": 1, "minRetentionHours": 0.0}).await;
            eventually("the oplog to roll", async || {
                primary.command(doc! {"appendOplogNote": 1, "data": {"filler": "x".repeat(1 << 19)}}).await;
                oplog_end(member, 1).await > newest
            })
            .await;
            member.command(doc! {"replSetResizeOplog": 1, "minRetentionHours": RETENTION_HOURS}).await;
        }
    }
}

/// The time of the first entry in this direction.
async fn oplog_end(node: &Node, direction: i32) -> Timestamp {
    let oplog = node.client().database("local").collection::<Document>("oplog.rs");
    let end = async || oplog.find_one(doc! {}).sort(doc! {"$natural": direction}).projection(doc! {"ts": 1}).await;
    let entry = eventually("the oplog", end).await.expect("an oplog is never empty");
    entry.get_timestamp("ts").expect("every entry has a time")
}

async fn client_options(uri: &str, options: MongoOptions<'_>) -> ClientOptions {
    let more = options.uri_options.map(|more| format!("&{more}")).unwrap_or_default();
    ClientOptions::parse(format!("{uri}&appName=harness{more}")).await.expect("a valid connection string")
}

fn percent_encoded(text: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(encode).collect()
}
