//! Writers of one name open one at a time, and never after one that was asked for later.
//!
//! An open blocks on a thread of its own, and goes on when its caller is cancelled. Left to itself
//! it could finish last, and fence the writer that replaced it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::Result;
use crate::common::fenced;

#[derive(Default)]
pub(crate) struct Succession {
    by_name: Mutex<HashMap<String, Arc<Line>>>,
}

#[derive(Default)]
struct Line {
    newest: AtomicU64,
    opening: Mutex<()>,
}

pub(crate) struct Turn {
    name: String,
    line: Arc<Line>,
    number: u64,
}

impl Succession {
    /// Does not block. Call it before handing the open to a thread.
    pub fn next_turn(&self, name: &str) -> Turn {
        let line = self.by_name.lock().entry(name.to_owned()).or_default().clone();
        Turn { name: name.to_owned(), number: line.newest.fetch_add(1, Ordering::SeqCst) + 1, line }
    }
}

impl Turn {
    /// Waits for an open that is under way, then calls `open` with the name unless it is superseded.
    pub fn take<T>(self, open: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let _opening = self.line.opening.lock();
        if self.line.newest.load(Ordering::SeqCst) != self.number {
            return Err(fenced(&self.name));
        }
        open(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_superseded_open_is_skipped() {
        let succession = Succession::default();
        let [old, other, new] = ["w", "other", "w"].map(|name| succession.next_turn(name));
        let open = |name: &str| Ok(name.to_owned());
        assert_eq!(new.take(open), Ok("w".to_owned()));
        assert_eq!(old.take::<()>(|_| panic!("it would fence the new one")), Err(fenced("w")));
        assert_eq!(other.take(open), Ok("other".to_owned()));
    }

    #[test]
    fn an_open_that_is_under_way_finishes_before_its_successor_begins() {
        let (succession, finished) = (Succession::default(), Mutex::new(Vec::new()));
        let finish = |which| {
            finished.lock().push(which);
            Ok(())
        };
        std::thread::scope(|scope| {
            let slow = |_: &str| {
                let new = succession.next_turn("w");
                scope.spawn(|| new.take(|_| finish("new")));
                std::thread::sleep(std::time::Duration::from_millis(50));
                finish("old")
            };
            succession.next_turn("w").take(slow).unwrap();
        });
        assert_eq!(*finished.lock(), ["old", "new"]);
    }
}
