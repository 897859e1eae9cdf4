//! Decides which chains a table can use, and whether its keys and old rows suffice.

use std::collections::BTreeSet;
use std::sync::Arc;

use lockgate_schemas::{Field, Table, nearest};

use super::chain::{Checked, PreparedChain, check_chain};
use super::documents::{Documents, spelled};
use super::fill::Fill;
use super::identity::Identity;
use super::{Plan, Rules};
use crate::definition::{Chain, Problems};
use crate::document::{Names, Spelled};
use crate::expression::{Findings, Node, Op};
use crate::{Contract, Misfit};

const MAX_CAUSES: usize = 20;

/// What the chains need, whatever the table.
#[derive(Debug)]
pub struct Survey {
    /// `None` if a whole document is read.
    pub columns: Option<BTreeSet<String>>,
    pub reads_before: bool,
    /// `op` or `source` is read.
    pub reads_change: bool,
    /// A top-level field may take its default.
    pub uses_defaults: bool,
}

/// Finds the mistakes that no table could mend.
pub fn survey(chains: &[Chain], fields: &[Field], problems: &mut Problems) -> Survey {
    let mut findings = Findings::new(None);
    for (at, chain) in chains.iter().enumerate() {
        findings.read.clear();
        let checked = check_chain(at + 1, chain, &[], fields, &mut findings);
        problems.0.extend(checked.mistakes);
        let targets: BTreeSet<_> =
            chain.steps.iter().flat_map(|step| step.action.targets()).map(|path| &path[0]).collect();
        // Such a slip would publish the column that the step was meant to replace.
        for target in targets.iter().filter(|target| !findings.reads_all && !findings.read.contains(**target)) {
            let names = || fields.iter().map(|field| &field.name);
            let untouched = names().filter(|name| !targets.contains(name)).map(String::as_str);
            if let Some(meant) = nearest(target, untouched).filter(|_| names().all(|name| name != *target)) {
                problems.add(&checked.name, format!("`{target}` is never used (did you mean the field `{meant}`?)"));
            }
        }
    }
    // The key of a contract over documents always reads `_id`.
    let uses_defaults = findings.looks_inside || findings.columns.contains("_id");
    let columns = (!findings.reads_all).then_some(findings.columns);
    Survey { columns, reads_before: findings.reads_before, reads_change: findings.reads_change, uses_defaults }
}

fn refusal(contract: &Contract, table: &Table, mut causes: Vec<String>) -> Misfit {
    causes.dedup();
    causes.truncate(MAX_CAUSES);
    Misfit { contract: contract.label(), subject: table.topic.clone(), cause: causes.join("; "), is_dead_letter: false }
}

impl Plan {
    pub(crate) fn new(contract: &Contract, table: &Arc<Table>) -> Result<Self, Misfit> {
        let refuse = |cause| refusal(contract, table, vec![cause]);
        let mut findings = Findings::new(Some(table));
        findings.takes_defaults = !contract.materialize() && contract.base().is_none();
        let (mut usable, set_aside) =
            sort_out(contract, &mut findings).map_err(|causes| refusal(contract, table, causes))?;
        let mut plan = Self::without_chains(contract, table);
        if table.documents {
            let is_keyed = plan.rules.event_key.is_none();
            let identity = is_keyed.then(|| Identity::new(&mut usable, &contract.of_documents.key));
            let (identity, slots) = (identity.transpose().map_err(refuse)?, findings.slots.len() + 1);
            plan.documents = Some(Documents { slots, names: Names::new(findings.slots), identity });
        } else if !contract.is_events() {
            plan.rules.key_columns = key_columns(&usable, contract, table).map_err(refuse)?;
        }
        let rules = &mut plan.rules;
        if let Some(complete) = usable.iter_mut().find(|checked| checked.unfilled.is_none() && !contract.is_events()) {
            rules.key = std::mem::take(&mut complete.key);
        }
        rules.chains = usable.into_iter().map(|checked| checked.chain).collect();
        if table.documents {
            rules.spelled = spelled(&contract.of_documents.value, &rules.chains);
        }
        if !table.full_old_rows && rules.chains.iter().any(reads_before) {
            let old = if table.documents { "each document's pre-image" } else { "the whole old row" };
            return Err(refuse(ask_for_old_rows(&format!("`before` needs {old}"), table)));
        }
        if !table.documents && !contract.is_events() {
            rules.unsent_for_filters = unsent(&filter_columns(&rules.chains), table);
        }
        Ok(Self { set_aside, ..plan })
    }

    /// For deletes alone, from a table that has only a key's columns.
    pub(crate) fn for_deletes(contract: &Contract, table: &Arc<Table>) -> Result<Self, Misfit> {
        let (mut findings, key) = (Findings::new(Some(table)), &contract.of_rows.key);
        let checked =
            contract.parts.chains.iter().zip(1..).map(|(chain, number)| Checked {
                unfilled: None,
                ..check_chain(number, chain, key, &[], &mut findings)
            });
        let makes_key = |checked: &Checked| checked.key.iter().filter_map(Fill::origin).count() == key.len();
        let mut usable: Vec<_> = checked.filter(makes_key).collect();
        let mut plan = Self::without_chains(contract, table);
        plan.rules.key_columns =
            key_columns(&usable, contract, table).map_err(|cause| refusal(contract, table, vec![cause]))?;
        plan.rules.key = usable.swap_remove(0).key;
        Ok(plan)
    }

    fn without_chains(contract: &Contract, table: &Arc<Table>) -> Self {
        let rules = Rules {
            contract: contract.label(),
            table: table.clone(),
            key: Vec::new(),
            key_columns: table.key.clone(),
            event_key: contract.is_events().then(|| contract.key_positions()),
            chains: Vec::new(),
            unsent_for_filters: BTreeSet::new(),
            spelled: Spelled::new(),
            reads_records: contract.parts.reads_records(),
            dead_letters: contract.parts.form.dead_letters,
        };
        Self {
            rules,
            documents: None,
            base: None,
            set_aside: Vec::new(),
            spare: Vec::new(),
            spare_fields: Vec::new(),
            history: Default::default(),
            defaults_used: 0,
        }
    }

    pub(crate) fn require_old_rows_for_filters(&self) -> Result<(), Misfit> {
        let Rules { contract, table, unsent_for_filters, reads_records, .. } = &self.rules;
        if unsent_for_filters.is_empty() || *reads_records {
            return self.base.as_ref().map_or(Ok(()), |base| base.plan.require_old_rows_for_filters());
        }
        let columns = names(unsent_for_filters, table);
        let need = format!("a tombstone for a row that stops passing `filter` needs the old {columns}");
        let cause = ask_for_old_rows(&need, table);
        Err(Misfit { contract: contract.clone(), subject: table.topic.clone(), cause, is_dead_letter: false })
    }
}

/// The chains that rows can reach, of which at least one fills every field, and notes on the rest.
fn sort_out(contract: &Contract, findings: &mut Findings<'_>) -> Result<(Vec<Checked>, Vec<String>), Vec<String>> {
    let has_absences = findings.of_documents() || findings.takes_defaults;
    let targets = if has_absences { &contract.of_documents } else { &contract.of_rows };
    let (mut usable, mut notes, mut mistakes) = (Vec::<Checked>::new(), Vec::new(), Vec::new());
    let mut rename = None;
    let is_by_name = matches!(&contract.parts.chains[..], [only] if only.when.is_none() && only.steps.is_empty());
    for (at, chain) in contract.parts.chains.iter().enumerate() {
        let mut checked = check_chain(at + 1, chain, &targets.key, &targets.value, findings);
        let name = &checked.name;
        if let Some(lacking) = &checked.lacking {
            notes.push(format!("{name} is set aside: {lacking}"));
            continue;
        }
        notes.append(&mut checked.steps_set_aside);
        match &checked.unfilled {
            Some(unfilled) if is_by_name => {
                let advise =
                    |step| format!("if its column was renamed, add the line `chains: [{{steps: [{{{step}}}]}}]`");
                return Err([
                    vec![unfilled.clone()],
                    checked.rename.map(advise).into_iter().collect(),
                    checked.mistakes,
                ]
                .concat());
            }
            Some(unfilled) if chain.when.is_none() => {
                rename = checked.rename.clone();
                notes.push(format!("{name} is set aside: {unfilled}"));
                continue;
            }
            // Its `when` can be judged, so the rows that it claims must not fall through.
            Some(unfilled) => notes.push(format!("{name} is a misfit for any row that passes its `when`: {unfilled}")),
            None => {}
        }
        mistakes.append(&mut checked.mistakes);
        if usable.last().is_none_or(|last| last.chain.when.is_some()) {
            usable.push(checked);
        }
    }
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    if usable.iter().all(|checked| checked.unfilled.is_some()) {
        notes.insert(0, "no chain is left".to_owned());
        notes.extend(rename.map(|step| format!("if its column was renamed, add the step `{step}`")));
        return Err(notes);
    }
    Ok((usable, notes))
}

/// The columns that the key is one-to-one with, in the order of its fields. Old rows hold them all.
fn key_columns(chains: &[Checked], contract: &Contract, table: &Table) -> Result<Vec<usize>, String> {
    let mut agreed: Option<(&Checked, Vec<_>)> = None;
    for checked in chains.iter().filter(|checked| checked.unfilled.is_none()) {
        let origins = checked.key.iter().map(|fill| {
            fill.origin().ok_or_else(|| {
                format!(
                    "in {}, key field `{}` must come from one column for every row: by name, renamed, or through a \
                     conversion that loses nothing, such as `string(row.id)`",
                    checked.name, fill.name
                )
            })
        });
        let origins = origins.collect::<Result<Vec<_>, _>>()?;
        let (first, expected) = agreed.get_or_insert_with(|| (checked, origins.clone()));
        if let Some(at) = origins.iter().zip(expected).position(|(origin, expected)| origin != expected) {
            let field = &checked.key[at].name;
            return Err(format!("key field `{field}` must be made alike in {} and {}", first.name, checked.name));
        }
    }
    let columns: Vec<_> = agreed.into_iter().flat_map(|(_, origins)| origins).map(|(column, _)| column).collect();
    let is_unique = table.unique_keys.iter().any(|unique| unique.iter().all(|column| columns.contains(column)));
    let unsent = unsent(&columns, table);
    if is_unique && unsent.is_empty() {
        return Ok(columns);
    }
    if contract.parts.reads_records() {
        return Err(match table.key.as_slice() {
            [] => "its records have no key; read them with `kind: events`".to_owned(),
            key => format!(
                "the key must come from that of its records, ({}), and nothing else, since a tombstone holds no more",
                names(key, table)
            ),
        });
    }
    if is_unique {
        let need = format!("a tombstone for a deleted or changed key needs the old {}", names(&unsent, table));
        return Err(ask_for_old_rows(&need, table));
    }
    let unique: Vec<_> = table.unique_keys.iter().map(|unique| format!("({})", names(unique, table))).collect();
    let advice = match unique.as_slice() {
        [] => "the table has none, so give it a primary key".to_owned(),
        _ => format!("the table has {}", unique.join(", ")),
    };
    Err(format!("the key comes from ({}), which covers no unique, non-null key; {advice}", names(&columns, table)))
}

fn ask_for_old_rows(need: &str, table: &Table) -> String {
    format!("{need}, which the database does not send; run: {}", table.full_old_rows_statement)
}

/// Those of `columns` that old rows lack.
fn unsent(columns: &[usize], table: &Table) -> BTreeSet<usize> {
    columns.iter().copied().filter(|column| !table.full_old_rows && !table.old_columns.contains(column)).collect()
}

fn reads_before(chain: &PreparedChain) -> bool {
    let mut reads = false;
    let mut note = |node: &Node| reads |= matches!(node.op, Op::OldColumn(_) | Op::HasOldRow);
    chain.conditions().for_each(|condition| condition.visit(&mut note));
    chain.fields.iter().for_each(|fill| fill.visit(&mut note));
    reads
}

/// The columns that decide whether a row is filtered, which includes the choice of its chain.
fn filter_columns(chains: &[PreparedChain]) -> Vec<usize> {
    let mut columns = Vec::new();
    let mut note = |node: &Node| {
        if let Op::Column(column) = node.op {
            columns.push(column);
        }
    };
    if chains.iter().any(|chain| !chain.filters.is_empty()) {
        chains.iter().flat_map(PreparedChain::conditions).for_each(|condition| condition.visit(&mut note));
    }
    columns
}

fn names<'a>(columns: impl IntoIterator<Item = &'a usize>, table: &Table) -> String {
    columns.into_iter().map(|column| format!("`{}`", table.columns[*column].name)).collect::<Vec<_>>().join(", ")
}
