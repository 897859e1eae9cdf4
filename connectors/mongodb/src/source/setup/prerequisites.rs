//! What a capture needs of its settings, its user and its collections.

use std::collections::HashMap;

use lockgate_connector::advice::refuse;
use lockgate_connector::{Error, Result};

use crate::source::capture::collision;
use crate::source::scope::Scope;
use crate::source::server::{Listed, Server};
use crate::source::settings::{FullDocument, PreImages};
use crate::source::stream::Query;

pub(super) fn of_settings(scope: &Scope) -> Vec<String> {
    let option = scope.settings.dialect.wording().pipeline;
    let hides_changes = !scope.settings.pipeline.is_empty() && !scope.needs.tables.is_empty();
    Vec::from_iter(hides_changes.then(|| {
        format!(
            "{option} could hide changes from contracts; remove it and use a contract's `filter` step, or publish \
             the contracts from another connector"
        )
    }))
}

pub(super) fn collisions<'a>(scope: &Scope, collections: impl Iterator<Item = &'a Listed>) -> Vec<String> {
    let mut holders = HashMap::new();
    let clash = |Listed { name, .. }: &'a Listed| {
        let topic = scope.topic(name);
        let holder = *holders.entry(topic.clone()).or_insert(name);
        (holder != name).then(|| collision(scope, holder, name, &topic)).flatten()
    };
    collections.filter_map(clash).collect()
}

pub(in crate::source) async fn check(server: &Server) -> Result<()> {
    let (scope, settings) = (&server.scope, &server.scope.settings);
    let mut faults = of_settings(scope);
    faults.extend(settings.dialect.signals().and_then(|signals| signals.fault(&scope.needs)));
    let mut note = |fault| match server.explain(fault) {
        Error::Transient(outage) => Err(Error::Transient(outage)),
        fault => {
            faults.push(fault.to_string());
            Ok(())
        }
    };
    if scope.streams() {
        let open = async { server.watch(&Query::new(scope, false, false, None)?.starting_now(), 0).await };
        if let Err(fault) = open.await {
            note(fault.context("the server refuses the change stream"))?;
        }
    }
    let mut collections = match server.list().await {
        Ok(listing) => listing.collections,
        Err(fault) => note(fault).map(|()| Vec::new())?,
    };
    collections.retain(|found| scope.needs.uses_table(&scope.topic(&found.name)));
    faults.extend(collisions(scope, collections.iter()));
    for topic in scope.needs.tables.keys() {
        let present = collections.iter().map(|found| &found.name).find(|name| scope.topic(name) == *topic);
        if let Some(name) = present.cloned().or_else(|| scope.name_behind(topic))
            && let Err(refusal) = settings.dialect.admits_contracts(&name.database, &name.collection)
        {
            faults.push(refusal.to_string());
        }
    }
    let needs_images = settings.full_document == FullDocument::Required || settings.pre_images == PreImages::Required;
    if needs_images && scope.needs.raw && scope.streams() {
        faults.extend(collections.iter().filter(|found| !found.images).map(|Listed { name, .. }| {
            let statement = &scope.table(name, false).full_old_rows_statement;
            format!("{name} keeps no pre- and post-images, which the settings require; run {statement}")
        }));
    }
    refuse(&faults)
}
