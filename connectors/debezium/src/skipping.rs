//! `skipped.operations`, which is for raw topics alone: a contract must see every change.

use std::sync::Arc;

use lockgate_connector::{RawOutput, RawView, Result};
use lockgate_schemas::{Change, Op, Schema, SnapshotMark};

/// `view` without the streamed changes of these kinds.
pub(crate) fn skipping(view: Box<dyn RawView>, skipped: &[Op]) -> Box<dyn RawView> {
    if skipped.is_empty() { view } else { Box::new(Skipping { view, skipped: skipped.to_vec() }) }
}

struct Skipping {
    view: Box<dyn RawView>,
    skipped: Vec<Op>,
}

impl RawView for Skipping {
    fn key_schema(&self) -> Option<Arc<Schema>> {
        self.view.key_schema()
    }

    fn value_schema(&self) -> Option<Arc<Schema>> {
        self.view.value_schema()
    }

    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        // The truncate that starts a keyless table over is not streamed, and must stay.
        if change.snapshot == SnapshotMark::Streamed && self.skipped.contains(&change.op) {
            return Ok(());
        }
        self.view.write(change, output)
    }
}
