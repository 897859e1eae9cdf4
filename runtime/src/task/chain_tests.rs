//! A transform from outside, on the messages of a queue.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockgate_connector::transform::{Flow, Header, Record, Transform, TransformPlugin};
use lockgate_connector::{
    Config, Connector, Error, Event, Kind, Message, OptionSpec, Outcome, Plugin, Result, Role, Source, SourceBatch,
    SourceConnector, SourceContext, async_trait,
};
use lockgate_log::ReadFrom;
use lockgate_schemas::{Datum, Value};

use crate::config::{Settings, masked};
use crate::worker::{Proposal, ProposedConnector, TargetState, Worker};

static UNDELIVERED: Mutex<Option<Vec<usize>>> = Mutex::new(None);

struct Queue(Vec<&'static str>);

#[async_trait]
impl SourceConnector for Queue {
    fn partition(&self) -> serde_json::Value {
        "words".into()
    }

    async fn open(&self, _: SourceContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(Queue(self.0.clone())))
    }
}

#[async_trait]
impl Source for Queue {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        let message = |word: &'static str| {
            let headers = vec![("zip".to_owned(), Some("007".into()))];
            Event::Message(Message { topic: "words".into(), key: None, value: Some(word.into()), headers })
        };
        let events: Vec<_> = self.0.drain(..).map(message).collect();
        let receipt = |undelivered: &[(usize, Outcome)]| {
            *UNDELIVERED.lock().unwrap() = Some(undelivered.iter().map(|(index, _)| *index).collect());
        };
        Ok((!events.is_empty()).then(|| SourceBatch { events, receipt: Some(Box::new(receipt)), ..Default::default() }))
    }
}

/// Does what each message says.
struct Obey(usize);

impl Transform for Obey {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        let Value::Bytes(word) = &record.value.value else { panic!("not bytes") };
        match &word[..] {
            b"drop" => return Ok(Flow::Drop),
            b"fail" => return Err(Error::Record("as told".to_owned())),
            b"list" => record.value = Datum { schema: None, value: Value::Array(vec![Value::Int(self.0 as i64)]) },
            _ => {}
        }
        record.headers.push(Header::new("number", record.header("zip").unwrap().datum()?));
        record.topic = "obeyed".into();
        Ok(Flow::Keep)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_message_is_acknowledged_and_only_what_is_no_longer_bytes_is_converted() {
    let queue = Plugin {
        class: "Queue",
        role: Role::Source,
        options: Vec::new(),
        configure: |_| Connector::Source(Arc::new(Queue(vec!["keep", "drop", "fail", "list"]))),
    };
    let obey = TransformPlugin {
        class: "com.example.Obey",
        options: vec![OptionSpec::new("pin", Kind::Secret, "")],
        configure: |options| Box::new(Obey(options.text("pin").len())),
    };
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings::read([("data.dir".to_owned(), folder.path().display().to_string())].into()).unwrap();
    let worker = Worker::open(&settings, String::new(), vec![queue.into(), obey.into()]).await.unwrap();
    let options = [
        ("connector.class", "Queue"),
        ("errors.tolerance", "all"),
        ("value.converter", "JsonConverter"),
        ("transforms", "mine"),
        ("transforms.mine.type", "Obey"),
        ("transforms.mine.pin", "48213"),
    ];
    let config = Config::from(options.map(|(option, value)| (option.to_owned(), value.to_owned())));
    let shown = masked(worker.configurer.plugins.options_of(&config), &config);
    assert_eq!((&*shown["transforms.mine.pin"], &*shown["transforms.mine.type"]), ("********", "Obey"));

    let connectors = vec![ProposedConnector { name: "queue".to_owned(), config, initial_state: TargetState::Running }];
    worker.apply(Proposal { connectors, ..Proposal::default() }).await.unwrap();
    let receipt = async {
        while UNDELIVERED.lock().unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    worker.run_until(receipt).await;
    assert_eq!(*UNDELIVERED.lock().unwrap(), Some(vec![2]));

    let from = [(("obeyed".into(), 0), ReadFrom::Start)].into();
    let mut reader = worker.services.log.reader(&from, 1 << 20).await.unwrap();
    let records = reader.poll(Duration::from_secs(60)).await.unwrap();
    let values: Vec<_> = records.iter().map(|record| record.value.clone().unwrap()).collect();
    assert_eq!(values, ["keep", r#"{"schema":null,"payload":[5]}"#]);
    assert_eq!(records[0].headers, [("zip".into(), Some("007".into())), ("number".into(), Some("7".into()))]);
}
