//! The pipeline that a change stream is opened with.

use mongodb::bson::{Document, RawDocumentBuf, cstr, doc, rawdoc};

use crate::source::cursor::Result;
use crate::source::scope::{Name, Scope};
use crate::source::settings::{ExpandedEvents, FullDocument, PreImages, Watch};
use crate::source::token::timestamp;

const SPLIT_STAGE: &str = "$changeStreamSplitLargeEvent";

#[derive(Clone, PartialEq)]
pub(in crate::source) struct Query {
    options: RawDocumentBuf,
    stages: Vec<RawDocumentBuf>,
}

fn options_of(scope: &Scope) -> RawDocumentBuf {
    if scope.settings.watch == Watch::Deployment {
        rawdoc! { "allChangesForCluster": true }
    } else {
        rawdoc! {}
    }
}

/// Whether we fetch the documents that raw topics want with updates. One query for many is far
/// cheaper than the server's one for each, but a user's pipeline must see them.
pub(super) fn looks_up_for_raw(scope: &Scope) -> bool {
    scope.needs.raw && scope.settings.full_document == FullDocument::Lookup && scope.settings.pipeline.is_empty()
}

/// The events that come without `showExpandedEvents` too. The drop of a view, which has no UUID, does not.
fn usual_events() -> Document {
    let others = ["insert", "update", "replace", "delete", "rename", "dropDatabase", "invalidate"];
    doc! { "$match": { "$or": [
        { "operationType": { "$in": others.to_vec() } },
        { "operationType": "drop", "collectionUUID": { "$exists": true } },
    ] } }
}

impl Query {
    /// `post_images` says that a contract's collection has them, and `paths` that `disambiguatedPaths`
    /// are needed by now. `only` lists all that is wanted, if that is known.
    pub fn new(scope: &Scope, post_images: bool, paths: bool, only: Option<Vec<Name>>) -> Result<Self> {
        let (settings, raw) = (&scope.settings, scope.needs.raw);
        let mut options = options_of(scope);
        let after = match settings.full_document {
            FullDocument::Required if raw => "required",
            FullDocument::WhenAvailable if raw => "whenAvailable",
            FullDocument::Lookup if !settings.pipeline.is_empty() => "updateLookup",
            _ if post_images => "whenAvailable",
            _ => "default",
        };
        let before = match settings.pre_images {
            PreImages::Required if raw => "required",
            PreImages::WhenAvailable if raw => "whenAvailable",
            _ if scope.needs.tables.values().any(|table| table.old_rows) => "whenAvailable",
            _ => "off",
        };
        options.append(cstr!("fullDocument"), after);
        options.append(cstr!("fullDocumentBeforeChange"), before);
        options.append(cstr!("showExpandedEvents"), paths || (raw && settings.expanded_events == ExpandedEvents::On));

        let namespace = |name: Name| doc! { "db": name.database, "coll": name.collection };
        let only =
            only.map(|names| doc! { "ns": { "$in": names.into_iter().map(namespace).collect::<Vec<Document>>() } });
        let filter = only.or_else(|| settings.dialect.server_filter());
        // A rename's `ns` is the old name, which need not be captured.
        let filter = filter.map(|filter| doc! { "$match": { "$or": [filter, { "operationType": "rename" }] } });
        let own: Vec<_> = paths.then(usual_events).into_iter().chain(filter).collect();
        let stages = own.iter().chain(settings.pipeline.iter().filter(|stage| !stage.contains_key(SPLIT_STAGE)));
        Ok(Self { options, stages: stages.map(RawDocumentBuf::try_from).collect::<std::result::Result<_, _>>()? })
    }

    /// Every event under the watch, through one stage.
    pub fn unfiltered(scope: &Scope, stage: RawDocumentBuf) -> Self {
        let mut options = options_of(scope);
        options.append(cstr!("showExpandedEvents"), true);
        Self { options, stages: vec![stage] }
    }

    pub fn starting_now(&self) -> Vec<RawDocumentBuf> {
        self.pipeline(self.options.clone())
    }

    /// Right after the token if there is one, and otherwise with the first event of `time`.
    pub(super) fn resumed(&self, after: Option<&RawDocumentBuf>, time: u64, split: bool) -> Vec<RawDocumentBuf> {
        let mut options = self.options.clone();
        match after {
            Some(token) => options.append(cstr!("startAfter"), token),
            None => options.append(cstr!("startAtOperationTime"), timestamp(time)),
        }
        let mut pipeline = self.pipeline(options);
        pipeline.extend(split.then(|| rawdoc! { "$changeStreamSplitLargeEvent": {} }));
        pipeline
    }

    fn pipeline(&self, options: RawDocumentBuf) -> Vec<RawDocumentBuf> {
        std::iter::once(rawdoc! { "$changeStream": options }).chain(self.stages.iter().cloned()).collect()
    }
}
