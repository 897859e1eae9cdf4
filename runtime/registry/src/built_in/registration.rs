//! Adds versions. Those that are asked for during one write share the next, as far as none bears on another.

use std::sync::{Arc, PoisonError, Weak};

use tokio::sync::oneshot;

use super::{BuiltIn, Catalog, Change, Code, Entry, Mode, Refusal, Scope, Turn, Version, Write, check, check_subject};
use crate::references::Reference;

/// Clients take ids and versions for signed 32-bit numbers.
const MAX_NUMBER: u32 = i32::MAX as u32;
/// Bounds how long other writes wait for their turn.
const MOST_IN_ONE_WRITE: usize = 256;
/// A larger schema has a write of its own, since the log might refuse it and with it all the others.
const LARGEST_SHARING_BYTES: usize = 128 << 10;

/// While it is held, its id is not deleted for good.
pub(crate) type Lease = Arc<()>;

pub(crate) struct Registration {
    pub subject: String,
    pub entry: Arc<Entry>,
    /// The id that each of the entry's references had when it was read.
    pub referenced: Vec<(Reference, u32)>,
    pub id: Option<u32>,
    pub number: Option<u32>,
}

pub(super) type Waiting = (Registration, oneshot::Sender<Result<Version, Refusal>>);

impl Registration {
    pub fn new(subject: String, entry: Entry) -> Self {
        Self { subject, entry: Arc::new(entry), referenced: Vec::new(), id: None, number: None }
    }

    /// The live version that is all that this asks for.
    fn fulfilled(&self, catalog: &Catalog) -> Option<Version> {
        if (self.id, self.number) == (None, None) {
            return catalog.look_up(&self.subject, &self.entry, Scope::Live).ok();
        }
        let fits = |version: &&Version| {
            version.entry.identity == self.entry.identity
                && self.id.is_none_or(|id| id == version.id)
                && self.number.is_none_or(|number| number == version.number)
        };
        catalog.versions(&self.subject, Scope::Live).find(fits).cloned()
    }

    /// Both are small, and its verdict is the same with or without `earlier` in the catalog.
    fn may_share_write(&self, earlier: &Self) -> bool {
        [self, earlier].iter().all(|it| it.id.is_none() && it.entry.source.schema.len() <= LARGEST_SHARING_BYTES)
            && self.subject != earlier.subject
            && self.entry.identity != earlier.entry.identity
    }

    fn check_references(&self, catalog: &Catalog) -> Result<(), Refusal> {
        // An import brings the past along, in which the version was still there.
        let scope = if self.id.is_some() { Scope::All } else { Scope::Live };
        for (reference, id) in &self.referenced {
            let found = catalog.version(&reference.subject, Some(reference.version.unsigned_abs()), scope);
            if !found.is_ok_and(|version| version.id == *id) {
                return Err(Refusal::missing_reference(reference));
            }
        }
        Ok(())
    }

    fn check_import(&self, id: u32, number: u32, catalog: &Catalog) -> Result<(), Refusal> {
        let subject = &self.subject;
        if catalog.is_taken(id, &self.entry) {
            return Err(Code::NotPermitted.because(format!(
                "id {id} was given to another schema, and an id never changes its meaning; import into a new log"
            )));
        }
        let rival = match self.number {
            Some(_) => catalog.version(subject, Some(number), Scope::All).ok(),
            None => catalog.look_up(subject, &self.entry, Scope::Live).ok(),
        };
        match rival.filter(|rival| rival.id != id) {
            None => Ok(()),
            Some(Version { number, id: other, entry, .. }) if entry.identity == self.entry.identity => {
                Err(Code::IdMismatch
                    .because(format!("version {number} of subject {subject} has this schema under id {other}")))
            }
            Some(_) => {
                Err(Code::NotPermitted.because(format!("version {number} of subject {subject} is another schema")))
            }
        }
    }
}

impl BuiltIn {
    /// Adds the schema as a version of the subject, unless the subject already has it.
    pub async fn register(self: &Arc<Self>, registration: Registration) -> Result<Version, Refusal> {
        if let Some(known) = registration.fulfilled(&self.catalog()) {
            return Ok(known);
        }
        let (reply, mut answer) = oneshot::channel();
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push_back((registration, reply));
        loop {
            // An earlier caller's turn may take it along, and its own may go to those before it.
            tokio::select! {
                biased;
                answer = &mut answer => return answer.map_err(|_| Refusal::interrupted("its write was dropped"))?,
                turn = self.in_turn(Turn::register_waiting) => turn?,
            }
        }
    }

    fn next_group(&self) -> Vec<Waiting> {
        let (mut waiting, mut group) = (self.waiting.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        let fits = |(next, _): &Waiting, group: &[Waiting]| {
            group.len() < MOST_IN_ONE_WRITE && group.iter().all(|(earlier, _)| next.may_share_write(earlier))
        };
        while waiting.front().is_some_and(|next| fits(next, &group)) {
            // A caller that has been told of a failure must not see its write happen much later.
            group.extend(waiting.pop_front().filter(|(_, reply)| !reply.is_closed()));
        }
        group
    }

    /// The id to write the schema under. Unless it `may_add`, the subject must already have it.
    pub async fn lease(
        self: &Arc<Self>,
        registration: Registration,
        may_add: bool,
    ) -> lockgate_connector::Result<Option<(u32, Lease)>> {
        let known_id = || registration.fulfilled(&self.catalog()).map(|version| version.id);
        loop {
            // The lease comes first, so a deletion either sees it or is seen here.
            let leased = known_id().map(|id| (id, self.take_lease(id)));
            self.catch_up().await?;
            match known_id() {
                Some(id) if leased.as_ref().is_some_and(|(leased, _)| *leased == id) => return Ok(leased),
                Some(_) => {}
                None if may_add => {
                    let (subject, source) = (registration.subject.clone(), registration.entry.source.clone());
                    self.have_written(Write::Register { subject, source }).await?;
                }
                None => return Ok(None),
            }
        }
    }

    fn take_lease(&self, id: u32) -> Lease {
        let mut leases = self.leases.lock().unwrap_or_else(PoisonError::into_inner);
        let held = leases.entry(id).or_default();
        let lease = Weak::upgrade(held).unwrap_or_default();
        *held = Arc::downgrade(&lease);
        lease
    }
}

impl Turn {
    async fn register_waiting(mut self) -> Result<(), Refusal> {
        let mut planned = Vec::new();
        for (registration, reply) in self.registry.next_group() {
            let known = registration.fulfilled(&self.catalog());
            match known {
                Some(known) => _ = reply.send(Ok(known)),
                None => match self.plan(registration).await {
                    Ok(version) => planned.push((version, reply)),
                    refused => _ = reply.send(refused),
                },
            }
        }
        if planned.is_empty() {
            return Ok(());
        }
        let stored = self.store(planned.iter().map(|(version, _)| Change::Put(version.clone())).collect()).await;
        for (version, reply) in planned {
            if stored.is_ok() {
                tracing::info!(
                    subject = &*version.subject,
                    version = version.number,
                    id = version.id,
                    "registered a schema"
                );
            }
            _ = reply.send(stored.clone().map(|()| version));
        }
        Ok(())
    }

    /// The version to store, whose id is spent on return.
    async fn plan(&mut self, registration: Registration) -> Result<Version, Refusal> {
        let subject = &*registration.subject;
        check_subject(subject)?;
        let mode = if registration.id.is_some() { Mode::Import } else { Mode::ReadWrite };
        self.catalog().require_mode(subject, &[mode])?;
        registration.check_references(&self.catalog())?;
        let next = self.catalog().versions(subject, Scope::All).next_back().map_or(1, |last| last.number + 1);
        let number = within_range(registration.number.unwrap_or(next), "version")?;
        let id = match registration.id {
            Some(id) => registration.check_import(id, number, &self.catalog()).map(|()| id)?,
            None if number != next => {
                return Err(Code::InvalidSchema.because(format!("the next version of subject {subject} is {next}")));
            }
            None => self.admit(subject, &registration.entry).await?,
        };
        self.ledger.highest_spent_id = self.ledger.highest_spent_id.max(id);
        let entry = self.catalog().entry(id).unwrap_or(registration.entry);
        Ok(Version { subject: subject.into(), number, id, entry, deleted: false })
    }

    /// The id for a schema that may follow the subject's history.
    async fn admit(&self, subject: &str, entry: &Arc<Entry>) -> Result<u32, Refusal> {
        let level = self.catalog().level(subject);
        let history = self.catalog().history(subject);
        let reasons = match history.is_empty() {
            true => Vec::new(),
            false => check(level, entry.clone(), history, |entry| entry.schema()).await?,
        };
        if !reasons.is_empty() {
            return Err(Refusal::incompatible(subject, level, &reasons));
        }
        let catalog = self.catalog();
        within_range(catalog.id_of(entry).unwrap_or(self.ledger.highest_spent_id.max(catalog.highest_id()) + 1), "id")
    }
}

fn within_range(number: u32, what: &str) -> Result<u32, Refusal> {
    let spent = || Code::NotPermitted.because(format!("no {what} is left: the highest is {MAX_NUMBER}"));
    Some(number).filter(|number| *number <= MAX_NUMBER).ok_or_else(spent)
}
