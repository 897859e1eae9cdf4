//! Topic names that come from a record's own values, or from a regex.

use std::collections::HashSet;
use std::sync::Arc;

use lockgate_connector::Options;
use lockgate_transforms::java::{Pattern, Rewrite};

const MOST_NAMES: usize = 16_384;

/// Gives equal texts one address, by which later steps find what they have prepared.
#[derive(Default)]
pub struct Names {
    known: HashSet<Arc<str>>,
    last: Arc<str>,
}

impl Names {
    pub fn of(&mut self, text: &str) -> &Arc<str> {
        if *self.last != *text {
            if self.known.len() >= MOST_NAMES {
                self.known.clear();
            }
            self.last = self.known.get(text).cloned().unwrap_or_else(|| text.into());
            self.known.insert(self.last.clone());
        }
        &self.last
    }
}

/// `None` if the regex is unset, or either option is bad.
pub fn rewrite(options: &Options, regex: &str, replacement: &str) -> Option<Rewrite> {
    let pattern = Pattern::new(options.get(regex)?).inspect_err(|fault| options.reject(regex, fault)).ok()?;
    Rewrite::new(pattern, options.text(replacement)).inspect_err(|fault| options.reject(replacement, fault)).ok()
}
