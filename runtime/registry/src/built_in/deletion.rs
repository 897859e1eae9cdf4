//! Deletes versions: softly, which leaves their ids readable, and then for good.

use std::sync::Arc;

use super::{BuiltIn, Catalog, Change, Code, Mode, Refusal, Scope, Settings, Turn, Version};

pub(crate) struct Deletion {
    pub subject: String,
    /// `None` for the whole subject, `Some(None)` for its latest version.
    pub version: Option<Option<u32>>,
    pub permanent: bool,
    /// Also if a topic may still hold records of the schema.
    pub force: bool,
}

impl Deletion {
    fn targets(&self, catalog: &Catalog) -> Result<Vec<Version>, Refusal> {
        let Self { subject, permanent, .. } = self;
        catalog.require(subject, Scope::All)?;
        let scope = if *permanent { Scope::All } else { Scope::Live };
        let (targets, what, [again, too_soon]) = match self.version {
            None => (
                catalog.versions(subject, scope).cloned().collect(),
                format!("subject {subject}"),
                [Code::SubjectAlreadyDeleted, Code::SubjectNotYetDeleted],
            ),
            Some(number) => {
                let version = catalog.version(subject, number, if number.is_some() { Scope::All } else { scope })?;
                let what = format!("version {} of subject {subject}", version.number);
                let targets: Vec<_> = Some(version).into_iter().filter(|version| scope.holds(version)).collect();
                (targets, what, [Code::VersionAlreadyDeleted, Code::VersionNotYetDeleted])
            }
        };
        if targets.is_empty() {
            return Err(again.because(format!("{what} is already deleted; add permanent=true to delete it for good")));
        }
        if *permanent && targets.iter().any(|version| !version.deleted) {
            return Err(too_soon.because(format!("delete {what} without permanent=true first")));
        }
        catalog.require_mode(subject, &[Mode::ReadWrite, Mode::Import])?;
        let stays = |other: &&Version| self.version.is_some() || *other.subject != **subject;
        if let Some(user) = targets.iter().find_map(|target| catalog.referrers(target, scope).find(stays)) {
            let how = if *permanent { " for good" } else { "" };
            return Err(Code::StillInUse.because(format!(
                "version {} of subject {} refers to {what}; delete that{how} first",
                user.number, user.subject
            )));
        }
        Ok(targets)
    }
}

impl BuiltIn {
    /// Gives the numbers of the versions that it deleted.
    pub async fn delete(self: &Arc<Self>, deletion: Deletion) -> Result<Vec<u32>, Refusal> {
        self.in_turn(|mut turn| async move {
            let Deletion { subject, permanent, .. } = &deletion;
            let mut targets = deletion.targets(&turn.catalog())?;
            let numbers: Vec<_> = targets.iter().map(|version| version.number).collect();
            if *permanent {
                turn.check_unused(&deletion, &targets).await?;
            }
            // Each is a write of its own, so those that refer to others go first.
            while !targets.is_empty() {
                let is_free =
                    |target: &Version| !*permanent || turn.catalog().referrers(target, Scope::All).next().is_none();
                let version = targets.remove(targets.iter().position(is_free).unwrap_or(0));
                let version = Version { deleted: true, ..version };
                turn.store(vec![if *permanent { Change::Erase(version) } else { Change::Put(version) }]).await?;
            }
            let is_gone = !permanent && turn.catalog().require(subject, Scope::Live).is_err();
            if is_gone && turn.catalog().own_settings(subject) != Settings::default() {
                turn.store(vec![Change::Set(subject.clone(), Settings::default())]).await?;
            }
            tracing::info!(subject, versions = ?numbers, permanent, "deleted schema versions");
            Ok(numbers)
        })
        .await
    }
}

impl Turn {
    /// Refuses to take away an id that records, stored or yet to be written, may need.
    async fn check_unused(&self, deletion: &Deletion, targets: &[Version]) -> Result<(), Refusal> {
        let is_target = |version: &Version| {
            *version.subject == *deletion.subject && targets.iter().any(|target| target.number == version.number)
        };
        let is_last_use = |target: &&Version| self.catalog().uses(target.id, Scope::All).all(is_target);
        let mut leased = self.registry.leased_ids();
        if let Some(peers) = self.registry.peers.get() {
            let unknown = |error| Code::StoreUnavailable.because(format!("cannot tell who writes the schema: {error}"));
            leased.extend(peers.leased_ids().await.map_err(unknown)?);
        }
        if let Some(Version { id, .. }) = targets.iter().filter(is_last_use).find(|target| leased.contains(&target.id))
        {
            let cause = format!("a running connector writes records with schema {id}; stop or restart it first");
            return Err(Code::StillInUse.because(cause));
        }
        if deletion.force {
            return Ok(());
        }
        // Even where another subject has the id too, since that one could be deleted next.
        let (log, names) = (&self.registry.log, self.catalog().names_of(&deletion.subject));
        for topic in
            log.topics().await?.into_keys().filter(|topic| names.iter().any(|name| is_named_after(name, topic)))
        {
            if log.watermarks(&topic).await?.iter().any(|partition| partition.end > partition.start) {
                return Err(Code::StillInUse.because(format!(
                    "topic {topic} holds records, which could no longer be read; delete the topic first, or add \
                     force=true if none of them has this schema"
                )));
            }
        }
        Ok(())
    }
}

/// As `<topic>-key`, `<topic>-value` or `<topic>-<record name>`; a record's name has no dash.
fn is_named_after(subject: &str, topic: &str) -> bool {
    subject.rsplit_once('-').is_some_and(|(start, _)| start == topic)
}
