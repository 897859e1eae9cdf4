use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ExchangeKind, Queue};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::process::read_text;
use crate::tools::installed;
use crate::{Process, amend, eventually, free_port, make_certificates, run, scratch_folder, unique};

/// Of the user `tester`, who may do anything in every virtual host.
pub const RABBITMQ_PASSWORD: &str = "carrot-7Qx";
const NODE: &str = "rabbit@localhost";

#[derive(Debug, Clone, Copy, Default)]
pub struct RabbitMqOptions<'a> {
    /// Further lines for `rabbitmq.conf`.
    pub settings: &'a [(&'a str, &'a str)],
    pub plugins: &'a [&'a str],
    /// Also listens for TLS, where it demands a client's certificate. See [`RabbitMq::folder`].
    pub tls: bool,
    /// Uses every core, and not one.
    pub full_speed: bool,
}

/// One RabbitMQ node, which speaks AMQP 0-9-1 and 1.0 on one port. Tests work in a [`Vhost`] of their own.
#[derive(Clone)]
pub struct RabbitMq(Arc<Node>);

struct Node {
    process: Mutex<Option<Arc<Process>>>,
    /// Erlang's name service. Unless the node finds one, it starts a daemon that outlives it.
    _epmd: Process,
    ports: Ports,
    cookie: String,
    full_speed: bool,
    folder: TempDir,
}

struct Ports {
    amqp: u16,
    tls: u16,
    epmd: u16,
    distribution: u16,
}

impl RabbitMq {
    /// For tests that do not stop, block or reconfigure it.
    pub async fn shared() -> RabbitMq {
        static SHARED: OnceCell<RabbitMq> = OnceCell::const_new();
        SHARED.get_or_init(|| RabbitMq::start(RabbitMqOptions::default())).await.clone()
    }

    pub async fn start(options: RabbitMqOptions<'_>) -> RabbitMq {
        let ports = Ports { amqp: free_port(), tls: free_port(), epmd: free_port(), distribution: free_port() };
        let folder = scratch_folder();
        let write = |name, text: String| fs::write(folder.path().join(name), text).expect("the settings");
        if options.tls {
            make_certificates(folder.path(), "tester").await;
        }
        write("rabbitmq.conf", settings(options, &ports, folder.path()));
        write("plugins", format!("[{}].", options.plugins.join(",")));
        // The node looks for epmd under the machine's name.
        let machine = read_text(Path::new("/proc/sys/kernel/hostname"));
        let hosts = format!(r#"{{host, {{127,0,0,1}}, ["localhost", "{}"]}}."#, machine.trim());
        write("inetrc", format!("{hosts}\n{{hosts_file, \"\"}}.\n{{resolv_conf, \"\"}}.\n{{lookup, [file]}}.\n"));

        let mut epmd = Command::new(installed("rabbitmq/bin/epmd"));
        epmd.args(["-address", "127.0.0.1", "-port", &ports.epmd.to_string()]);
        let _epmd = Process::spawn("epmd", epmd, &folder.path().join("epmd.log"), libc::SIGKILL);
        eventually("epmd to start", async || std::net::TcpStream::connect(("127.0.0.1", ports.epmd))).await;
        // Whoever knows it can run code in the node.
        let cookie = read_text(Path::new("/proc/sys/kernel/random/uuid")).trim().to_owned();
        let full_speed = options.full_speed;
        let server = RabbitMq(Arc::new(Node { process: Mutex::default(), _epmd, ports, cookie, full_speed, folder }));
        server.start_again().await;
        server
    }

    /// On the same ports and data.
    pub async fn start_again(&self) {
        let (Ports { epmd, distribution, .. }, folder) = (&self.0.ports, self.folder());
        let mut command = Command::new(installed("rabbitmq/lib/rabbitmq/sbin/rabbitmq-server"));
        command.current_dir(folder).env_clear().env("HOME", folder).env("LANG", "C.UTF-8");
        command.env("PATH", format!("{}:/usr/bin:/bin", installed("rabbitmq/bin").display()));
        for (variable, file) in [
            ("ERL_INETRC", "inetrc"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ] {
            command.env(variable, folder.join(file));
        }
        command.envs([
            ("RABBITMQ_NODENAME", NODE),
            ("RABBITMQ_DIST_PORT", &distribution.to_string()),
            ("ERL_EPMD_PORT", &epmd.to_string()),
            ("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"),
            // Otherwise the one scheduler of every node is bound to the same core.
            ("RABBITMQ_SCHEDULER_BIND_TYPE", "u"),
            // The script then becomes the node, so that signals reach it.
            ("RUNNING_UNDER_SYSTEMD", "true"),
        ]);
        // A node that is named from the start does not probe its port on every interface.
        let named = format!("-sname {NODE} -setcookie {} -kernel", self.0.cookie);
        let listening = format!("inet_dist_listen_min {distribution} inet_dist_listen_max {distribution}");
        command.args(named.split(' ')).args(listening.split(' '));
        if !self.0.full_speed {
            command.args(["+S", "1:1", "+SDcpu", "1:1", "+SDio", "2"]);
        }
        let log = folder.join("log");
        fs::write(&log, "").expect("an empty log");
        let process = Arc::new(Process::spawn("RabbitMQ", command, &log, libc::SIGKILL));
        *self.0.process.lock().unwrap() = Some(process.clone());
        eventually("RabbitMQ to start", async || {
            process.assert_running();
            process.log().contains("Server startup complete")
        })
        .await;
    }

    /// An orderly shutdown.
    pub async fn stop(&self) {
        self.process().stop(libc::SIGTERM).await;
    }

    pub async fn kill(&self) {
        self.process().stop(libc::SIGKILL).await;
    }

    /// Kills it, and starts it again.
    pub async fn restart(&self) {
        self.kill().await;
        self.start_again().await;
    }

    pub fn process(&self) -> Arc<Process> {
        self.0.process.lock().unwrap().clone().expect("the node was started")
    }

    pub fn port(&self) -> u16 {
        self.0.ports.amqp
    }

    pub fn tls_port(&self) -> u16 {
        self.0.ports.tls
    }

    /// With TLS, it holds the files of [`make_certificates`], for the client `tester`.
    pub fn folder(&self) -> &Path {
        self.0.folder.path()
    }

    /// Like `rabbitmqctl eval`, at a hundredth of its cost. Gives the value of the Erlang expressions.
    pub async fn eval(&self, expressions: &str) -> String {
        let mut call = Command::new("sh");
        call.args(["-c", r#"printf '%s.\n' "$1" | "$0" -address "127.0.0.1:$2" -c "$3" -R -e"#]);
        call.arg(installed("rabbitmq/lib/erlang/bin/erl_call")).arg(expressions);
        call.arg(self.0.ports.distribution.to_string()).arg(&self.0.cookie);
        let answer = run(call).await.success();
        let value = answer.trim().strip_prefix("{ok, ").and_then(|rest| rest.strip_suffix('}'));
        value.unwrap_or_else(|| panic!("{expressions} gave {answer}")).to_owned()
    }

    /// A new, empty virtual host.
    pub async fn vhost(&self) -> Vhost {
        self.vhost_named(&unique("vhost")).await
    }

    /// Makes it if it is missing. `/` is the one that clients get unasked.
    pub async fn vhost_named(&self, name: &str) -> Vhost {
        let (host, all) = (format!(r#"<<"{name}">>"#), r#"<<".*">>"#);
        self.eval(&format!(
            r#"rabbit_vhost:add({host}, <<"test">>),
               ok = rabbit_auth_backend_internal:set_permissions(<<"tester">>, {host}, {all}, {all}, {all}, <<"test">>)"#
        ))
        .await;
        Vhost { server: self.clone(), name: name.to_owned(), connection: Arc::default() }
    }
}

fn settings(options: RabbitMqOptions<'_>, ports: &Ports, folder: &Path) -> String {
    let mut settings = format!(
        "listeners.tcp.default = 127.0.0.1:{}\ndefault_user = tester\ndefault_pass = {RABBITMQ_PASSWORD}\n\
         log.console = true\nlog.console.use_colors = off\nlog.file = false\n",
        ports.amqp
    );
    if options.tls {
        let folder = folder.display();
        settings += &format!(
            "listeners.ssl.default = 127.0.0.1:{}\nssl_options.cacertfile = {folder}/ca.crt\n\
             ssl_options.certfile = {folder}/server.crt\nssl_options.keyfile = {folder}/server.key\n\
             ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n",
            ports.tls
        );
    }
    settings.extend(options.settings.iter().map(|(name, value)| format!("{name} = {value}\n")));
    settings
}

/// A virtual host, with a client that connects again after a restart. Its queues and exchanges are durable.
#[derive(Clone)]
pub struct Vhost {
    pub server: RabbitMq,
    pub name: String,
    connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
}

impl Vhost {
    pub fn uri(&self) -> String {
        let name = self.name.replace('/', "%2f");
        format!("amqp://tester:{RABBITMQ_PASSWORD}@127.0.0.1:{}/{name}", self.server.port())
    }

    pub async fn try_channel(&self) -> lapin::Result<Channel> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = &*connection
            && let Ok(channel) = open.create_channel().await
        {
            return Ok(channel);
        }
        let new = Connection::connect(&self.uri(), ConnectionProperties::default()).await?;
        connection.insert(new).create_channel().await
    }

    pub async fn channel(&self) -> Channel {
        self.try_channel().await.expect("RabbitMQ answers")
    }

    /// A classic queue.
    pub async fn declare(&self, queue: &str) {
        self.declare_with(queue, &[]).await;
    }

    /// With arguments, such as `("x-queue-type", "quorum")`. Digits become a number.
    pub async fn declare_with(&self, queue: &str, arguments: &[(&str, &str)]) {
        let mut table = FieldTable::default();
        for &(name, text) in arguments {
            table.insert(name.into(), text.parse().map_or(AMQPValue::LongString(text.into()), AMQPValue::LongLongInt));
        }
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel().await.queue_declare(queue.into(), durable, table).await.expect("a queue");
    }

    pub async fn declare_exchange(&self, exchange: &str, kind: ExchangeKind) {
        let (channel, durable) = (self.channel().await, ExchangeDeclareOptions { durable: true, ..Default::default() });
        channel.exchange_declare(exchange.into(), kind, durable, FieldTable::default()).await.expect("an exchange");
    }

    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let channel = self.channel().await;
        let bind =
            channel.queue_bind(queue.into(), exchange.into(), key.into(), Default::default(), Default::default());
        bind.await.expect("a binding");
    }

    pub async fn delete(&self, queue: &str) {
        self.channel().await.queue_delete(queue.into(), Default::default()).await.expect("the queue goes");
    }

    /// Its counts of consumers and of messages that no consumer holds. Fails if there is no such queue.
    pub async fn try_inspect(&self, queue: &str) -> lapin::Result<Queue> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.try_channel().await?.queue_declare(queue.into(), passive, FieldTable::default()).await
    }

    /// How many messages no consumer holds.
    pub async fn depth(&self, queue: &str) -> usize {
        self.try_inspect(queue).await.expect("the queue exists").message_count() as usize
    }

    /// How many messages are not yet acknowledged, whether a consumer holds them or not.
    pub async fn unsettled(&self, queue: &str) -> usize {
        let count = format!(
            r#"{{ok, Q}} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"{}">>, queue, <<"{queue}">>)),
               case amqqueue:get_pid(Q) of
                 {{_, _}} = Ra -> element(2, element(2, ra:local_query(Ra, fun rabbit_fifo:query_messages_total/1)));
                 _ -> proplists:get_value(messages, rabbit_amqqueue:info(Q, [messages]))
               end"#,
            self.name
        );
        self.server.eval(&count).await.parse().expect("a count")
    }

    /// The config of a relay from here to `other`, whose one destination is `to`.
    pub fn relay_config(&self, other: &Vhost, changes: Value) -> Value {
        let config = json!({
            "connector.class": "RabbitMqSource",
            "uri": self.uri(),
            "relay": "to",
            "relay.to.connector.class": "RabbitMqSink",
            "relay.to.uri": other.uri(),
        });
        amend(config, changes)
    }

    /// Straight to a queue.
    pub async fn publish<B: AsRef<[u8]>>(&self, queue: &str, bodies: impl IntoIterator<Item = B>) {
        let messages = bodies.into_iter().map(|body| (body, BasicProperties::default()));
        self.try_publish("", queue, messages).await.expect("RabbitMQ takes the messages");
    }

    /// In order and persistent. It succeeds once each is confirmed by at least one queue.
    pub async fn try_publish<B: AsRef<[u8]>>(
        &self,
        exchange: &str,
        routing_key: &str,
        messages: impl IntoIterator<Item = (B, BasicProperties)>,
    ) -> Result<(), String> {
        let messages: Vec<_> = messages.into_iter().collect();
        let confirmed = async {
            let channel = self.try_channel().await?;
            channel.confirm_select(Default::default()).await?;
            let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
            let mut sends = Vec::new();
            for (body, properties) in &messages {
                let persistent = properties.clone().with_delivery_mode(2);
                sends.push(channel.basic_publish(
                    exchange.into(),
                    routing_key.into(),
                    mandatory,
                    body.as_ref(),
                    persistent,
                ));
            }
            try_join_all(stream::iter(sends).buffered(256).try_collect::<Vec<_>>().await?).await
        };
        let confirmed = tokio::time::timeout(crate::wait::PATIENCE / 2, confirmed).await;
        let confirmed = confirmed.map_err(|_| format!("no confirmation from `{exchange}` for {routing_key}"))?;
        let confirmations = confirmed.map_err(|error| error.to_string())?;
        let all_taken = confirmations.iter().all(|it| *it == Confirmation::Ack(None));
        all_taken.then_some(()).ok_or_else(|| "a message was returned or rejected".to_owned())
    }

    /// Takes at least what is in the queue now, in order.
    pub async fn drain(&self, queue: &str) -> Vec<Delivery> {
        self.try_drain(queue).await.expect("the queue is read")
    }

    pub async fn try_drain(&self, queue: &str) -> lapin::Result<Vec<Delivery>> {
        let (count, mut taken) = (self.try_inspect(queue).await?.message_count() as usize, Vec::new());
        if count == 0 {
            return Ok(taken);
        }
        let channel = self.try_channel().await?;
        let mut consumer =
            channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
        // Some may expire, or go to another consumer.
        while taken.len() < count
            && let Ok(Some(Ok(delivery))) = timeout(Duration::from_secs(5), consumer.next()).await
        {
            taken.push(delivery);
            // A quorum queue hands out only so many at once.
            if taken.len() % 500 == 0 || taken.len() == count {
                let _ = taken[taken.len() - 1].ack(BasicAckOptions { multiple: true }).await;
            }
        }
        // What was acknowledged must reach the caller, even if the node has just died.
        if let Some(last) = taken.last() {
            let _ = last.ack(BasicAckOptions { multiple: true }).await;
        }
        let _ = channel.close(200, "".into()).await;
        Ok(taken)
    }

    /// The bodies of [`Self::drain`].
    pub async fn drain_text(&self, queue: &str) -> Vec<String> {
        let text = |delivery: Delivery| String::from_utf8(delivery.data).expect("a body of text");
        self.drain(queue).await.into_iter().map(text).collect()
    }
}
