//! Decides which chains a table can use, and whether its keys and old rows suffice.

use std::collections::BTreeSet;
use std::sync::Arc;

use lockgate_schemas::{Field, Table};

use super::chain::{Checked, PreparedChain, check_chain};
use super::{Plan, Rules};
use crate::definition::{Chain, Problems};
use crate::expression::{Findings, Node, Op};
use crate::suggest::nearest;
use crate::{Contract, Misfit};

const MAX_CAUSES: usize = 20;

/// What the chains need, whatever the table.
#[derive(Debug)]
pub struct Survey {
    pub columns: BTreeSet<String>,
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
        for target in targets.iter().filter(|target| !findings.read.contains(**target)) {
            let names = || fields.iter().map(|field| &field.name);
            let untouched = names().filter(|name| !targets.contains(name)).map(String::as_str);
            if let Some(meant) = nearest(target, untouched).filter(|_| names().all(|name| name != *target)) {
                problems.add(&checked.name, format!("`{target}` is never used (did you mean the field `{meant}`?)"));
            }
        }
    }
    Survey { columns: findings.columns, uses_defaults: findings.looks_inside }
}

impl Plan {
    pub(crate) fn new(contract: &Contract, table: &Arc<Table>) -> Result<Self, Misfit> {
        let label = format!("{}@{}", contract.name(), contract.version());
        let refuse = |mut causes: Vec<String>| {
            causes.dedup();
            causes.truncate(MAX_CAUSES);
            Misfit { contract: label.clone(), subject: table.topic.clone(), cause: causes.join("; ") }
        };
        let (mut usable, set_aside) = sort_out(contract, table).map_err(refuse)?;
        let key_columns = key_columns(&usable, table).map_err(|cause| refuse(vec![cause]))?;
        let complete = usable.iter_mut().find(|checked| checked.unfilled.is_none());
        let key = complete.map(|checked| std::mem::take(&mut checked.key)).unwrap_or_default();
        let chains: Vec<_> = usable.into_iter().map(|checked| checked.chain).collect();
        if let Some(need) = need_for_old_rows(&chains, &key_columns, table) {
            let statement = &table.full_old_rows_statement;
            return Err(refuse(vec![format!("{need}, which the database does not send; run: {statement}")]));
        }
        let rules = Rules { contract: label, table: table.clone(), key, key_columns, chains };
        Ok(Self { rules, set_aside, spare: Vec::new() })
    }
}

/// The chains that rows can reach, of which at least one fills every field, and notes on the rest.
fn sort_out(contract: &Contract, table: &Table) -> Result<(Vec<Checked>, Vec<String>), Vec<String>> {
    let mut findings = Findings::new(Some(table));
    let (mut usable, mut notes, mut mistakes) = (Vec::<Checked>::new(), Vec::new(), Vec::new());
    let is_by_name = matches!(&contract.parts.chains[..], [only] if only.when.is_none() && only.steps.is_empty());
    for (at, chain) in contract.parts.chains.iter().enumerate() {
        let mut checked = check_chain(at + 1, chain, &contract.key_fields, &contract.value_fields, &mut findings);
        let name = &checked.name;
        if let Some(lacking) = &checked.lacking {
            notes.push(format!("{name} is set aside: {lacking}"));
            continue;
        }
        notes.append(&mut checked.steps_set_aside);
        match &checked.unfilled {
            Some(unfilled) if is_by_name => return Err([vec![unfilled.clone()], checked.mistakes].concat()),
            Some(unfilled) if chain.when.is_none() => {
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
        return Err(notes);
    }
    Ok((usable, notes))
}

/// The columns that the key is one-to-one with, in the order of its fields.
fn key_columns(chains: &[Checked], table: &Table) -> Result<Vec<usize>, String> {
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
    if table.unique_keys.iter().any(|unique| unique.iter().all(|column| columns.contains(column))) {
        return Ok(columns);
    }
    let unique: Vec<_> = table.unique_keys.iter().map(|unique| format!("({})", names(unique, table))).collect();
    let advice = match unique.as_slice() {
        [] => "the table has none, so give it a primary key".to_owned(),
        _ => format!("the table has {}", unique.join(", ")),
    };
    Err(format!("the key comes from ({}), which covers no unique, non-null key; {advice}", names(&columns, table)))
}

/// What needs more of the old rows than the table sends.
fn need_for_old_rows(chains: &[PreparedChain], key_columns: &[usize], table: &Table) -> Option<String> {
    if table.full_old_rows {
        return None;
    }
    let unsent = |columns: &[usize]| {
        let unsent: BTreeSet<_> = columns.iter().filter(|column| !table.old_columns.contains(column)).collect();
        (!unsent.is_empty()).then(|| names(unsent, table))
    };
    if let Some(columns) = unsent(key_columns) {
        return Some(format!("a tombstone for a deleted or changed key needs the old value of {columns}"));
    }
    let (mut judged, mut reads_before) = (Vec::new(), false);
    let mut note_before = |node: &Node| reads_before |= matches!(node.op, Op::OldColumn(_) | Op::HasOldRow);
    let has_filters = chains.iter().any(|chain| !chain.filters.is_empty());
    for chain in chains {
        chain.fields.iter().for_each(|fill| fill.visit(&mut note_before));
        for condition in chain.when.iter().chain(&chain.filters) {
            condition.node.visit(&mut |node| {
                note_before(node);
                if let (Op::Column(column), true) = (&node.op, has_filters) {
                    judged.push(*column);
                }
            });
        }
    }
    if reads_before {
        return Some("`before` needs the whole old row".to_owned());
    }
    unsent(&judged)
        .map(|columns| format!("a tombstone for a row that stops passing `filter` needs the old value of {columns}"))
}

fn names<'a>(columns: impl IntoIterator<Item = &'a usize>, table: &Table) -> String {
    columns.into_iter().map(|column| format!("`{}`", table.columns[*column].name)).collect::<Vec<_>>().join(", ")
}
