//! Publishes each line of a file as a string, and follows the file as it grows and is rotated.

mod follower;
mod lines;
mod offset;
mod rotation;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::schemas::{Schema, Type};
use lockgate_connector::{
    Adopted, Connector, Error, Kind, Needs, OptionSpec, Options, Plugin, Result, Role, Source, SourceBatch,
    SourceConnector, SourceContext, async_trait,
};
use serde_json::{Value as Json, json};

use crate::location::{Location, on_disk};
use follower::Follower;
use offset::Offset;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("file", Kind::Text, "The file to read, within the worker's `files.readable.paths`.").required(),
    OptionSpec::new("topic", Kind::Text, "The topic that its lines go to.").required(),
    OptionSpec::new("max.line.bytes", Kind::Int { min: 1, max: 128 << 20 }, "A longer line is a bad record.")
        .default("1000000"),
    OptionSpec::new(
        "on.gap",
        Kind::Choice(&["fail", "warn"]),
        "If lines may have been missed: stop the task, or warn and go on in the present file.",
    )
    .default("fail"),
    OptionSpec::tuning("batch.size"),
];

pub fn plugin() -> Plugin {
    Plugin {
        class: "org.apache.kafka.connect.file.FileStreamSourceConnector",
        role: Role::Source,
        options: OPTIONS.to_vec(),
        configure: |options| Connector::Source(Arc::new(FileSource::read(options))),
    }
}

#[derive(Clone)]
struct FileSource {
    location: Location,
    topic: Arc<str>,
    schema: Arc<Schema>,
    max_line_bytes: usize,
    passes_gaps: bool,
}

impl FileSource {
    fn read(options: &Options) -> Self {
        if options.is_set("contracts") {
            options.reject("contracts", "a file has no table to fill a contract from; remove it");
        }
        Self {
            location: Location::read(options, options.files().readable),
            topic: options.text("topic").into(),
            schema: Schema::new(Type::String).into(),
            max_line_bytes: options.int("max.line.bytes") as usize,
            passes_gaps: options.text("on.gap") == "warn",
        }
    }
}

#[async_trait]
impl SourceConnector for FileSource {
    fn partition(&self) -> Json {
        json!({"filename": self.location.path})
    }

    fn shown_offset(&self, stored: &Json) -> Result<Json> {
        Ok(json!({"position": Offset::read(stored)?.position}))
    }

    /// Connect counts characters and resumes by bytes, so beyond ASCII its position is early, and may be inside a line.
    async fn adopt_offset(&self, given: Json, _stored: Option<&Json>, _needs: &Needs) -> Result<Adopted> {
        let Some(position) = given["position"].as_u64() else {
            return Err(Error::Fatal("the offset needs a `position`: a whole number of bytes, 0 or more".to_owned()));
        };
        if position == 0 {
            return Ok(Adopted { offset: None, notes: Vec::new() });
        }
        let location = self.location.clone();
        on_disk(move || {
            let fault = |error| location.fault(error);
            let file = location.open(File::options().read(true)).map_err(fault)?;
            let length = file.metadata().map_err(fault)?.len();
            if position > length {
                let path = location.path.display();
                return Err(Error::Fatal(format!("position {position} is past the {length} bytes of {path}")));
            }
            let start = lines::start_of_line(&file, position).map_err(fault)?;
            let note = format!("position {position} is inside a line; reading goes on from its start, at {start}");
            let offset = Offset::at(&file, start).map_err(fault)?;
            Ok(Adopted {
                offset: (start > 0).then(|| offset.to_json()),
                notes: Vec::from_iter((start < position).then_some(note)),
            })
        })
        .await
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        self.location.resolve().map(drop)
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let (source, stored) = (self.clone(), context.offset.as_ref().map(Offset::read).transpose()?);
        Ok(Box::new(Running(Some(on_disk(move || Follower::open(source, stored)).await?))))
    }
}

/// Empty while the follower is at work on another thread.
struct Running(Option<Follower>);

#[async_trait]
impl Source for Running {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        loop {
            let mut follower = self.0.take().expect("a cancelled poll is the last");
            let (batch, follower) = on_disk(move || (follower.next_batch(), follower)).await;
            self.0 = Some(follower);
            match batch? {
                Some(batch) => return Ok(Some(batch)),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }
}
