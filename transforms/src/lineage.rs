//! Versions that derive from other versions.
//!
//! A linked version holds its base, and so stands for the whole way from the table to its records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockgate_schemas::{Field, Table};

use crate::Contract;
use crate::suggest::did_you_mean;

/// Each derived version works out its bases' records again.
const MAX_BASES: usize = 8;

/// By name and version.
pub type Contracts = BTreeMap<(String, u32), Arc<Contract>>;

/// Links each derived version to its base as `all` has it now. A version keeps its `Arc` unless one
/// of its bases has changed. One with a missing base, a cycle or too many bases is unlinked.
pub fn link(all: &mut Contracts) {
    let derived = all.iter().filter(|(_, contract)| contract.base().is_some());
    let mut derived: Vec<_> =
        derived.map(|(id, it)| (it.bases_in(all).map(|bases| bases.len()).ok(), id.clone())).collect();
    derived.sort();
    for (depth, id) in derived {
        let (contract, base) = (&all[&id], depth.and_then(|_| all[&id].base_in(all)));
        if contract.linked_base.as_ref().map(Arc::as_ptr) != base.map(Arc::as_ptr) {
            let mut linked = Contract::parse(contract.definition().clone()).expect("a normal form parses");
            linked.linked_base = base.cloned();
            all.insert(id, Arc::new(linked));
        }
    }
}

impl Contract {
    pub(crate) fn label(&self) -> String {
        format!("{}@{}", self.name(), self.version())
    }

    /// Itself, and then its linked bases.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |contract| contract.linked_base.as_deref())
    }

    pub(crate) fn root(&self) -> &Self {
        self.lineage().last().unwrap_or(self)
    }

    /// The version whose topic its readers read: itself, or its nearest base that has one. `None`
    /// for a layer over some other topic.
    pub fn stored(&self) -> Option<&Self> {
        self.lineage().find(|contract| contract.materialize())
    }

    /// The topic that its readers read.
    pub fn read_topic(&self) -> &str {
        self.stored().map_or_else(|| self.from(), Self::topic)
    }

    /// Whether each key field is made alike in some chain of each, going by the words alone. One chain
    /// in common is enough, since every chain of a version gives a row the same key.
    pub fn spells_key_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.root(), other.root());
        let spellings = |contract: &Self, field: &str| -> BTreeSet<String> {
            contract.parts.chains.iter().flat_map(|chain| chain.spellings_of(field)).collect()
        };
        ours.has_key_types_of(theirs)
            && ours.key().iter().all(|field| !spellings(ours, field).is_disjoint(&spellings(theirs, field)))
    }

    /// Where its key's fields are in its value.
    pub(crate) fn key_positions(&self) -> Vec<usize> {
        let position = |name: &String| self.of_rows.value.iter().position(|field| field.name == *name);
        self.key().iter().filter_map(position).collect()
    }

    /// Its records, as the table that a derived version reads.
    pub fn as_table(&self) -> Arc<Table> {
        Arc::new(table_of_records(self.label(), self.of_rows.value.clone(), self.key_positions()))
    }

    fn base_in<'a>(&self, all: &'a Contracts) -> Option<&'a Arc<Self>> {
        self.base().and_then(|(name, version)| all.get(&(name.to_owned(), version)))
    }

    /// Nearest first.
    fn bases_in<'a>(&'a self, all: &'a Contracts) -> Result<Vec<&'a Self>, String> {
        let (mut bases, mut last) = (Vec::<&Self>::new(), self);
        while let Some((name, _)) = last.base() {
            let (label, from) = (last.label(), &last.parts.from);
            last = last.base_in(all).ok_or_else(|| {
                let versions: Vec<_> = all.keys().filter(|(known, _)| known == name).map(|id| id.1).collect();
                let hint = match versions.is_empty() {
                    true => did_you_mean(name, all.keys().map(|(known, _)| known.as_str())),
                    false => format!("; its versions are {versions:?}"),
                };
                format!("{label} derives from {from}, which has not been put{hint}")
            })?;
            let is_cycle = [self].iter().chain(&bases).any(|seen| seen.label() == *from);
            bases.push(last);
            let way = || [self].iter().chain(&bases).map(|step| step.label()).collect::<Vec<_>>().join(" from ");
            if is_cycle {
                return Err(format!("versions derive from each other ({}); have one of them read the table", way()));
            }
            if bases.len() > MAX_BASES {
                return Err(format!("a version may have at most {MAX_BASES} bases ({}); skip some", way()));
            }
        }
        Ok(bases)
    }

    /// Checks a derived version against its base in `all`, and gives the chains and steps that are set aside.
    pub fn check_lineage(&self, all: &Contracts) -> Result<Vec<String>, String> {
        let bases = self.bases_in(all)?;
        let Some((base, root)) = bases.first().zip(bases.last()) else { return Ok(Vec::new()) };
        let (label, from) = (self.label(), &self.parts.from);
        if self.is_events() != base.is_events() {
            let kind = if base.is_events() { "events" } else { "table" };
            return Err(format!("{label} must have `kind: {kind}`, as its base {from} has"));
        }
        if self.materialize() && !root.materialize() {
            return Err(format!(
                "no source could publish {label}, since {} is a layer over a topic; give it `materialize: false` too",
                root.label()
            ));
        }
        self.plan(&base.as_table()).map(|plan| plan.set_aside().to_vec()).map_err(|misfit| misfit.to_string())
    }
}

/// A tombstone is a delete whose old row has the `key` columns. No other change has an old row.
pub fn table_of_records(topic: String, columns: Vec<Field>, key: Vec<usize>) -> Table {
    Table {
        name: topic.clone(),
        topic,
        database: String::new(),
        namespace: String::new(),
        columns,
        unique_keys: if key.is_empty() { Vec::new() } else { vec![key.clone()] },
        old_columns: key.clone(),
        key,
        full_old_rows: false,
        full_old_rows_statement: String::new(),
        native: Arc::new(()),
        documents: false,
    }
}
