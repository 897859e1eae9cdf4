//! Compares the files with those of a git commit.
//!
//! A contract is known by its name and version, and a schema by its subject, wherever their files
//! are. So the past is looked for under the given paths, and then in every file that has since been
//! changed or deleted. What cannot be read there is never taken for new.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use lockgate_registry::Verdict as Registered;
use lockgate_schemas::avro::{AvroSchema, Compatibility, Library};
use lockgate_transforms::{Contract, Contracts, Verdict, link};
use serde_json::Value;

use super::git::Commit;
use super::local::Local;
use crate::cli::files::{
    Selection, documents_in, extension, is_contract, is_json_or_yaml, label_of, parse_documents, schema_file_of, stem,
};
use crate::task::version_id;
use crate::worker::finding::{Finding, Grade, Kind, Objection};
use crate::worker::{ProposedSchema, revision};

/// Where a file of the commit stands, from the likeliest to be the past of a given one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    InScope,
    Deleted,
    Changed,
}

struct Old<T> {
    file: PathBuf,
    standing: Standing,
    /// `name@version`, or a schema's subject.
    name: String,
    read: Result<T, String>,
}

pub struct Past {
    reference: String,
    commit: Commit,
    /// Both are in the order of their standing.
    contracts: Vec<Old<Arc<Contract>>>,
    schemas: Vec<Old<Arc<AvroSchema>>>,
    named_by_contracts: BTreeSet<PathBuf>,
    /// The YAML and JSON files in scope that did not parse, and why.
    unreadable: BTreeMap<PathBuf, String>,
}

impl Past {
    pub fn read(reference: &str, selection: &Selection) -> anyhow::Result<Self> {
        let mut commit = Commit::find(reference, &selection.paths[0])?;
        let files = candidates(&commit, reference, selection)?;
        let mut avsc = Vec::new();
        for (standing, file) in files.iter().filter(|(_, file)| extension(file) == "avsc") {
            avsc.push((*standing, file, file.display().to_string(), read_schema(&mut commit, file)?));
        }
        // Types are borrowed from as near as will do, since two teams may use one name.
        let libraries = [Standing::InScope, Standing::Deleted, Standing::Changed].map(|farthest| {
            let mut library = Library::default();
            for (_, _, origin, json) in avsc.iter().filter(|(standing, ..)| *standing <= farthest) {
                json.iter().for_each(|json| library.add(origin, json));
            }
            library
        });
        let linked = |json: Value| {
            let [near, farther @ ..] = &libraries;
            let link = |library| AvroSchema::link(json.clone(), library).map(|linked| linked.schema);
            link(near).or_else(|error| farther.iter().find_map(|library| link(library).ok()).ok_or(error.to_string()))
        };
        let old_schema = |(standing, file, _, json): &(Standing, &PathBuf, String, Result<Value, String>)| Old {
            file: (*file).clone(),
            standing: *standing,
            name: stem(file),
            read: json.clone().and_then(linked).map(Arc::new),
        };
        let schemas = avsc.iter().filter(|(standing, ..)| *standing != Standing::Changed).map(old_schema).collect();
        let (mut contracts, mut named_by_contracts, mut unreadable) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        for (standing, file) in files.iter().filter(|(_, file)| extension(file) != "avsc") {
            let parsed =
                commit.read(file)?.and_then(|text| parse_documents(file, &text).map_err(|error| error.to_string()));
            let documents = parsed.unwrap_or_else(|cause| {
                unreadable.extend((*standing == Standing::InScope).then(|| (file.clone(), cause)));
                Vec::new()
            });
            // What is still in a file that was not given has not moved, and may be for another worker.
            let now = (*standing == Standing::Changed).then(|| documents_in(&commit.in_work_tree(file)).ok());
            let stayed: Vec<_> = now.iter().flatten().flatten().filter(|it| is_contract(it)).map(label_of).collect();
            for mut document in documents.into_iter().filter(|it| is_contract(it) && !stayed.contains(&label_of(it))) {
                let mut inlined = Ok(());
                if let Some(path) = schema_file_of(&document, file) {
                    let schema = read_schema(&mut commit, &path)?.and_then(linked);
                    inlined = schema
                        .map(|schema| document["schema"] = schema.json)
                        .map_err(|cause| format!("its schema: {cause}"));
                    named_by_contracts.extend(commit.place_of(&commit.in_work_tree(&path)));
                }
                let (name, read) = (label_of(&document), inlined.and_then(|()| parse_leniently(document)));
                contracts.push(Old { file: file.clone(), standing: *standing, name, read });
            }
        }
        Ok(Self { reference: reference.to_owned(), commit, contracts, schemas, named_by_contracts, unreadable })
    }

    pub fn contracts_in_scope(&self) -> Contracts {
        let in_scope = self.contracts.iter().filter(|old| old.standing == Standing::InScope);
        in_scope
            .filter_map(|old| old.read.clone().ok())
            .map(|contract| (revision::id_of(&contract), contract))
            .collect()
    }

    /// `level` is for the schemas that no contract names.
    pub fn compare(&self, local: &Local<'_>, selection: &Selection, level: Compatibility) -> Vec<Finding> {
        let file_of = |kind, name: &str| {
            let origin = local.documents.origins.iter().find(|origin| origin.kind == kind && origin.name == name);
            origin.and_then(|origin| self.commit.place_of(&origin.file).ok()).unwrap_or_default()
        };
        let mut findings = Vec::new();
        for one in &local.documents.schemas {
            let file = file_of(Kind::Schema, &one.subject);
            findings.push(self.compare_schema(one, &file, selection.subject.is_some(), level));
        }
        let olds: Vec<_> = (local.contracts.iter().map(|contract| version_id(contract)))
            .map(|name| {
                let file = file_of(Kind::Contract, &name);
                (find(&self.contracts, &name, &file), file)
            })
            .collect();
        let mut before = self.contracts_in_scope();
        let found = olds.iter().filter_map(|(old, _)| (*old)?.read.clone().ok());
        before.extend(found.map(|contract| (revision::id_of(&contract), contract)));
        link(&mut before);
        for (contract, (old, file)) in local.contracts.iter().zip(olds) {
            let previous = before.get(&revision::id_of(contract)).map(|previous| &**previous);
            let history = Vec::from_iter(previous.map(|previous| Arc::new(previous.value_schema().clone())));
            let mut finding = local.finding(previous, contract, Verdict::of_revision(previous, contract, &history));
            match old {
                Some(Old { read: Err(cause), file, .. }) => self.cannot_compare(&mut finding, file, cause),
                Some(old) => finding.notes.extend(self.moved(old, &file)),
                None => {
                    let could_have_held = |old: &Path| old == file || !self.commit.in_work_tree(old).exists();
                    if let Some((old, cause)) = self.unreadable.iter().find(|(old, _)| could_have_held(old)) {
                        self.cannot_compare(&mut finding, old, cause);
                    }
                }
            }
            findings.push(finding);
        }
        let schemas =
            self.schemas.iter().filter(|old| selection.subject.is_none() && self.is_subject(old) && self.is_gone(old));
        let schemas = schemas.map(|old| (Kind::Schema, &old.name, &old.file, old.standing));
        let contracts = self.contracts.iter().map(|old| (Kind::Contract, &old.name, &old.file, old.standing));
        for (kind, name, file, standing) in schemas.chain(contracts) {
            if standing == Standing::InScope && !findings.iter().any(|known| known.kind == kind && known.name == *name)
            {
                let advice = if kind == Kind::Contract { "retire it" } else { "delete its subject" };
                let note =
                    format!("it was in {}; `apply` never deletes, so if it is not wanted, {advice}", file.display());
                findings.push(Finding { notes: vec![note], ..Finding::new(kind, name, Grade::Removed) });
            }
        }
        findings
    }

    /// A subject that `is_given` does not follow its file's name.
    fn compare_schema(&self, one: &ProposedSchema, file: &Path, is_given: bool, level: Compatibility) -> Finding {
        let gone = || self.schemas.iter().filter(|old| self.is_subject(old) && self.is_gone(old));
        let type_name = |schema: &AvroSchema| schema.node(schema.root).shape.type_name().to_owned();
        let renamed = || gone().find(|old| old.read.as_ref().is_ok_and(|old| type_name(old) == type_name(&one.schema)));
        let replaced = || gone().find(|old| old.standing == Standing::InScope);
        let old = find(&self.schemas, &stem(file), file).or_else(|| renamed().or_else(replaced).filter(|_| is_given));
        let verdict = match old.map(|old| &old.read) {
            None | Some(Err(_)) => Registered::First,
            Some(Ok(old)) if old.json == one.schema.json => Registered::Known { is_latest: true },
            Some(Ok(old)) => match level.check(&one.schema, std::slice::from_ref(old)) {
                reasons if reasons.is_empty() => Registered::Compatible,
                reasons => Registered::Incompatible { level, reasons },
            },
        };
        let mut finding = Finding::of_schema(&one.subject, verdict);
        match old {
            Some(Old { read: Err(cause), file, .. }) => self.cannot_compare(&mut finding, file, cause),
            Some(old) => finding.notes.extend(self.moved(old, file)),
            None => finding.notes.extend(renamed().map(|old| {
                format!(
                    "a file's name is its subject, so this does not follow {}; --subject {} would",
                    old.file.display(),
                    old.name
                )
            })),
        }
        finding
    }

    fn is_subject(&self, old: &Old<Arc<AvroSchema>>) -> bool {
        !self.named_by_contracts.contains(&old.file)
    }

    fn is_gone<T>(&self, old: &Old<T>) -> bool {
        !self.commit.in_work_tree(&old.file).exists()
    }

    fn moved<T>(&self, old: &Old<T>, file: &Path) -> Option<String> {
        (old.file != file).then(|| format!("at {} it was in {}", self.reference, old.file.display()))
    }

    fn cannot_compare(&self, finding: &mut Finding, file: &Path, cause: &str) {
        let cause = format!("{} cannot be read at {}: {cause}", file.display(), self.reference);
        let mend = Some("check against a commit that was applied, or against the worker".to_owned());
        finding.object(Grade::Unchecked, Objection { mend, ..Objection::new(cause) });
    }
}

/// Of those with that name, the one in the same file, or else the nearest.
fn find<'a, T>(olds: &'a [Old<T>], name: &str, file: &Path) -> Option<&'a Old<T>> {
    olds.iter().filter(|old| old.name == name).min_by_key(|old| old.file != file)
}

/// The commit's files that may hold the past of the selected ones, in the order of their standing.
fn candidates(commit: &Commit, reference: &str, selection: &Selection) -> anyhow::Result<Vec<(Standing, PathBuf)>> {
    let (all, mut standings) = (commit.files()?, BTreeMap::new());
    let is_wanted = |file: &Path| is_json_or_yaml(file) || extension(file) == "avsc";
    for file in commit.changed_files()?.into_iter().filter(|file| is_wanted(file)) {
        let standing = if commit.in_work_tree(&file).exists() { Standing::Changed } else { Standing::Deleted };
        standings.insert(file, standing);
    }
    // A link may lead out of the given folders.
    let present: BTreeSet<_> =
        selection.existing_files()?.iter().filter_map(|file| commit.place_of(file).ok()).collect();
    let mut scope = Vec::from_iter(all.iter().filter(|file| present.contains(*file)));
    for path in &selection.paths {
        let (place, known) = (commit.place_of(path)?, scope.len());
        let is_selected = |below: &Path| {
            let is_visible = below.iter().all(|part| !part.as_encoded_bytes().starts_with(b"."));
            below.as_os_str().is_empty() || (is_visible && is_wanted(below))
        };
        scope.extend(all.iter().filter(|file| file.strip_prefix(&place).is_ok_and(is_selected)));
        if scope.len() == known && !path.exists() {
            bail!("{} does not exist, and did not at {reference}", path.display());
        }
    }
    standings.extend(scope.into_iter().map(|file| (file.clone(), Standing::InScope)));
    let mut files: Vec<_> = standings.into_iter().map(|(file, standing)| (standing, file)).collect();
    files.sort();
    Ok(files)
}

fn read_schema(commit: &mut Commit, file: &Path) -> anyhow::Result<Result<Value, String>> {
    Ok(commit.read(file)?.and_then(|text| AvroSchema::read_json(&text).map_err(|error| error.to_string())))
}

/// A slip in an old chain or example must not block the change that mends it.
fn parse_leniently(mut definition: Value) -> Result<Arc<Contract>, String> {
    let parsed = Contract::parse(definition.clone()).or_else(|_| {
        definition["chains"] = Value::Null;
        definition["examples"] = Value::Null;
        Contract::parse(definition)
    });
    parsed.map(Arc::new).map_err(|problems| problems.join("; "))
}
