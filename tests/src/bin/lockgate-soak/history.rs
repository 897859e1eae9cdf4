//! Whether a topic holds each change of a row once, and in order.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct State {
    pub amount: i64,
    /// 0 when the row is inserted, and one more with each update.
    pub version: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// By a snapshot or a backfill.
    Read(State),
    Streamed(State),
    Tombstone,
}

impl Entry {
    pub fn state(self) -> Option<State> {
        match self {
            Self::Read(state) | Self::Streamed(state) => Some(state),
            Self::Tombstone => None,
        }
    }
}

/// Checks one key's records. A snapshot that was resumed may be ahead of the stream's start, and no other record
/// may step back, repeat a change or skip one.
pub fn check(entries: &[Entry]) -> Result<(), String> {
    let (mut oldest_read, mut streamed, mut is_deleted) = (None::<i64>, None, false);
    for entry in entries {
        match (*entry, streamed) {
            (Entry::Tombstone, _) if is_deleted => return Err("its delete came twice".to_owned()),
            (_, _) if is_deleted => return Err("a record came after its delete".to_owned()),
            (Entry::Tombstone, None) if oldest_read.is_none() => return Err("its insert is missing".to_owned()),
            (Entry::Tombstone, _) => is_deleted = true,
            (Entry::Read(State { version, .. }), Some(last)) if version < last => {
                return Err(format!("version {version} was read after version {last}"));
            }
            (Entry::Read(State { version, .. }), _) => {
                oldest_read = Some(oldest_read.map_or(version, |oldest| oldest.min(version)));
            }
            (Entry::Streamed(State { version, .. }), Some(last)) if version <= last => {
                return Err(format!("version {version} came twice or out of order, after version {last}"));
            }
            (Entry::Streamed(State { version, .. }), _) => {
                let due = streamed.or(oldest_read).map_or(0, |last| last + 1);
                if version > due {
                    return Err(format!("version {due} is missing before version {version}"));
                }
                streamed = Some(version);
            }
        }
    }
    Ok(())
}

/// The same, for a topic that must have come to the row's last state; `None` if the row was deleted.
pub fn check_to_end(entries: &[Entry], last: Option<State>) -> Result<(), String> {
    check(entries)?;
    let streamed = entries.iter().rfind(|entry| !matches!(entry, Entry::Read(_)));
    // A later read must not hide that the stream has missed changes.
    let ends = [streamed.or(entries.first()), entries.last()];
    match ends.into_iter().find(|end| end.map(|entry| entry.state()) != Some(last)) {
        Some(end) => Err(format!("it ends with {end:?}, and the source has {last:?}")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `r3 s4 x`.
    fn verdict(records: &str, last: Option<i64>) -> Result<(), String> {
        let state = |version| State { amount: 0, version };
        let entry = |word: &str| match word.split_at(1) {
            ("r", version) => Entry::Read(state(version.parse().unwrap())),
            ("s", version) => Entry::Streamed(state(version.parse().unwrap())),
            _ => Entry::Tombstone,
        };
        check_to_end(&records.split_whitespace().map(entry).collect::<Vec<_>>(), last.map(state))
    }

    #[test]
    fn each_kind_of_damage_is_noticed() {
        for sound in ["r3", "s0 s1 s2 s3", "r1 s2 s3", "r3 s2 s3", "r1 s2 r2 s3 r3"] {
            assert_eq!(verdict(sound, Some(3)), Ok(()), "{sound}");
        }
        for damaged in ["", "s3", "r1 s3", "r1 s2", "r1 s2 s2 s3", "r1 s2 s3 s2 s3", "r1 s2 r1 s3", "r1 r3", "r1 s2 r3"]
        {
            assert!(verdict(damaged, Some(3)).is_err(), "{damaged}");
        }
        assert_eq!([verdict("s0 x", None), verdict("r0 x", None)], [Ok(()), Ok(())]);
        for damaged in ["", "x", "s0", "s0 x x", "s0 x s0 x", "s0 x r0"] {
            assert!(verdict(damaged, None).is_err(), "{damaged}");
        }
    }
}
