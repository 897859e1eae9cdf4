//! Records that are no change events: their post processors, their `_id` and their write model.

use lockgate_connector::{Error, Options, Result};
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields};
use lockgate_schemas::{Bson, clip_to};

use super::ids::{IdStrategy, object_id};
use super::input::{Input, Side};
use super::processors::{Chain, process};
use super::time_field::TimeField;
use super::{Intent, refusal};
use crate::sink::identity::same_value;
use crate::sink::options::{TopicOptions, simple_name};
use crate::sink::raw::{self, Checked, ID, Push, is_document, refuse};
use crate::sink::write::{Action, Selector};

const OVERWRITE: &str = "document.id.strategy.overwrite.existing";

pub struct Shaping {
    chain: Chain,
    /// `None` if the config does not say.
    strategy: Option<IdStrategy>,
    overwrites_id: bool,
    time_field: Option<TimeField>,
    model: Model,
    /// The `_id` is not stored: its fields find the document.
    by_business_key: bool,
    deletes_by_business_key: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Model {
    Replace,
    Insert,
    Update { stamps: bool },
    Delete,
}

impl Shaping {
    /// Whether the config leaves it to a contract's key to find the document.
    pub fn takes_contract_key(&self) -> bool {
        self.strategy.is_none() && !self.by_business_key && !self.deletes_by_business_key
    }

    pub fn read(options: &Options, on_contract: bool) -> Self {
        let strategy = IdStrategy::read(options);
        let partial = match &strategy {
            IdStrategy::Partial(side, _) => Some(*side),
            _ => None,
        };
        let (model, by_business_key) = match simple_name(options.text("writemodel.strategy")) {
            "DefaultWriteModelStrategy" if options.is_set("timeseries.timefield") => (Model::Insert, false),
            "InsertOneDefaultStrategy" => (Model::Insert, false),
            "UpdateOneDefaultStrategy" => (Model::Update { stamps: false }, false),
            "UpdateOneTimestampsStrategy" => (Model::Update { stamps: true }, false),
            "DeleteOneDefaultStrategy" => (Model::Delete, false),
            "ReplaceOneBusinessKeyStrategy" => (Model::Replace, true),
            "UpdateOneBusinessKeyTimestampStrategy" => (Model::Update { stamps: true }, true),
            "DeleteOneBusinessKeyStrategy" => (Model::Delete, true),
            _ => (Model::Replace, false),
        };
        if options.is_set("timeseries.timefield") && model != Model::Insert {
            options.reject("writemodel.strategy", "a time series takes only inserts; remove it");
        }
        let tombstone_model = simple_name(options.text("delete.writemodel.strategy"));
        let shaping = Self {
            chain: Chain::read(options, partial),
            strategy: options.is_set("document.id.strategy").then_some(strategy),
            overwrites_id: options.flag(OVERWRITE),
            time_field: TimeField::read(options),
            model,
            by_business_key,
            // No document has a business key as its `_id`, so a delete by that would do nothing.
            deletes_by_business_key: by_business_key || tombstone_model == "DeleteOneTombstoneBusinessKeyStrategy",
        };
        let has_keys = shaping.strategy.as_ref().map_or(on_contract, IdStrategy::reads_key);
        if options.flag("delete.on.null.values") && !has_keys {
            let need = "needs a document.id.strategy that reads the key: FullKey, PartialKey, ProvidedInKey or \
                        UuidProvidedInKeyStrategy";
            options.reject("delete.on.null.values", need);
        }
        shaping
    }

    /// Whether a value may meet a stored document.
    pub(super) fn overwrites(&self) -> bool {
        matches!(self.model, Model::Replace | Model::Update { .. })
    }

    fn strategy(&self, input: &Input) -> &IdStrategy {
        match &self.strategy {
            Some(strategy) => strategy,
            None if input.record.topic.events => &IdStrategy::Position,
            None if !input.is_contract() || input.record.key.is_none() => &IdStrategy::ObjectId,
            None if self.deletes_by_business_key => &IdStrategy::FullKey,
            None => &IdStrategy::ContractKey,
        }
    }

    /// The same for a value and for its tombstone.
    fn id_from_key(&self, strategy: &IdStrategy, input: &Input) -> Checked<Bson> {
        // As in the original, where later steps edit the very document that became the `_id`.
        let later = if matches!(strategy, IdStrategy::FullKey) { &self.chain.after_id[..] } else { &[] };
        let edited = |key: &Bson| {
            process(later, Side::Key, process(&self.chain.before_id, Side::Key, key.clone(), input)?, input)
        };
        strategy.id(input, input.key()?.map(edited).transpose()?.as_ref())
    }

    fn selector(&self, id: Bson, by_business_key: bool, input: &Input) -> Checked<Selector> {
        match by_business_key {
            false => Selector::id(id),
            true if !is_document(&id) => refuse(format!(
                "a business key is an `_id` that is a document of fields; check document.id.strategy, and set \
                 {OVERWRITE}=true if values have an `_id` of their own"
            )),
            true if matches!(self.strategy(input), IdStrategy::Partial(..)) => {
                Selector::fields(raw::document(id.bytes().len(), |paths| flatten("", id.bytes(), paths))?)
            }
            true => Selector::fields(id),
        }
    }

    pub(super) fn tombstone(&self, input: &Input) -> Result<Intent> {
        let strategy = self.strategy(input);
        if !strategy.reads_key() {
            return Err(Error::Fatal(
                "the record is a tombstone, and document.id.strategy does not make an `_id` of its key; remove that \
                 option, or set delete.on.null.values=false"
                    .to_owned(),
            ));
        }
        let id = self.id_from_key(strategy, input).map_err(refusal)?;
        Ok(Intent::Write(self.selector(id, self.deletes_by_business_key, input).map_err(refusal)?, Action::Delete))
    }

    pub(super) fn value(&self, input: &Input, options: &TopicOptions) -> Checked<Intent> {
        if self.model == Model::Delete && !self.by_business_key {
            let Some(key) = input.key()? else { return refuse("the record has no key to delete by") };
            return Ok(Intent::Write(Selector::id(key.get(ID)?.unwrap_or_else(|| key.clone()))?, Action::Delete));
        }
        let (id, mut document, has_own_id) = self.identified(input, options)?;
        if let Some(time_field) = &self.time_field {
            document = time_field.convert(document)?;
        }
        let selector = self.selector(id, self.by_business_key, input)?;
        if self.by_business_key || matches!(self.model, Model::Update { .. }) {
            document = raw::without(&document, |name| name == ID)?;
        }
        let may_be_incomplete = input.is_row() && !input.is_contract();
        if may_be_incomplete && self.model == Model::Replace && !has_own_id {
            return Ok(Intent::Write(selector, options.placeholder.put(document, true, input)?));
        }
        let unchanged = if may_be_incomplete { options.placeholder.unchanged_fields(&document)? } else { Vec::new() };
        if !unchanged.is_empty() {
            document = raw::without(&document, |name| unchanged.iter().any(|left_out| left_out == name))?;
        }
        let action = match self.model {
            Model::Replace => Action::put(document, true),
            // A position comes again in a topic that is made anew.
            Model::Insert if matches!(self.strategy(input), IdStrategy::Position) => {
                Action::Insert { document, has_own_id: false }
            }
            Model::Insert => Action::Insert { document, has_own_id },
            Model::Update { stamps } => Action::Set(operators(&document, stamps, input)?),
            Model::Delete => Action::Delete,
        };
        Ok(Intent::Write(selector, action))
    }

    /// The `_id`, the processed value with it, and whether no other record has that `_id`.
    fn identified(&self, input: &Input, options: &TopicOptions) -> Checked<(Bson, Bson, bool)> {
        let strategy = self.strategy(input);
        let value = input.value()?.clone();
        let mut document = process(&self.chain.before_id, Side::Value, value, input)?;
        let is_provided =
            |id: &Bson| !matches!(strategy, IdStrategy::Provided { .. }) || id.kind() != ElementType::Null;
        let (mut id, mut is_made) = match document.get(ID)?.filter(|id| !self.overwrites_id && is_provided(id)) {
            Some(id) => (id, false),
            None if strategy.reads_key() => (self.id_from_key(strategy, input)?, true),
            None => (strategy.id(input, Some(&document))?, true),
        };
        let mut has_own_id = is_made && strategy.generates();
        if is_made {
            document = raw::with_id(&id, &document)?;
        }
        if !self.chain.after_id.is_empty() {
            document = process(&self.chain.after_id, Side::Value, document, input)?;
            match document.get(ID)? {
                Some(edited) => (is_made, id) = (is_made && edited == id, edited),
                None if self.model == Model::Insert => {
                    (id, has_own_id) = (object_id(input), true);
                    document = raw::with_id(&id, &document)?;
                }
                None => return refuse("a post processor removed `_id`; put it before DocumentIdAdder in the chain"),
            }
        }
        let deletes = options.tombstones.unwrap_or(input.is_contract());
        let is_deleted_by_id =
            deletes && strategy.reads_key() && (self.by_business_key || !self.deletes_by_business_key);
        if is_deleted_by_id && !is_made && !same_value(&id, &self.id_from_key(strategy, input)?) {
            return refuse(format!(
                "the value's `_id` {} is not the one that its key gives, so a tombstone would miss its document; set \
                 {OVERWRITE}=true, or change document.id.strategy",
                id.describe()
            ));
        }
        Ok((id, document, has_own_id))
    }
}

fn flatten(prefix: &str, document: &[u8], paths: &mut DocumentWriter) -> Checked<()> {
    fields(document).try_for_each(|field| match field? {
        (name, ElementType::EmbeddedDocument, bytes) => flatten(&[prefix, name, "."].concat(), bytes, paths),
        (name, kind, bytes) => paths.push(&[prefix, name].concat(), kind, bytes),
    })
}

/// The stamps are the record's time and not the clock's, so that a replay writes the same.
fn operators(values: &Bson, stamps: bool, input: &Input) -> Checked<Bson> {
    const STAMPS: [&str; 2] = ["_modifiedTS", "_insertedTS"];
    let is_operator = |name: &&str| name.starts_with('$') || name.contains(".$");
    if let Some(name) = fields(values.bytes()).flatten().map(|field| field.0).find(is_operator) {
        return refuse(format!(
            "an update cannot set the field `{}`; rename it, or replace documents",
            clip_to(name, 80)
        ));
    }
    let time = input.record.timestamp_ms.to_le_bytes();
    let stale = input.absent_fractions(values)?;
    raw::document(values.bytes().len() + 96, |update| {
        update.nested("$set", |set| {
            set.fields_of(values, |name| !stamps || !STAMPS.contains(&name))?;
            if stamps { set.push(STAMPS[0], ElementType::DateTime, &time) } else { Ok(()) }
        })?;
        if !stale.is_empty() {
            update.nested("$unset", |unset| stale.iter().try_for_each(|name| unset.flag(name, true)))?;
        }
        if stamps {
            update.nested("$setOnInsert", |set| set.push(STAMPS[1], ElementType::DateTime, &time))
        } else {
            Ok(())
        }
    })
}
