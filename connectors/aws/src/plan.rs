//! Divides entries among batch requests.
//!
//! The entries of a request fail one by one, and what has arrived cannot be called back. So two of one FIFO group
//! never share a request or overlap: round n has the nth entry of each group, and starts when the one before has
//! arrived whole.

use std::collections::HashMap;

use crate::entry::Entry;

pub const MAX_ENTRIES: usize = 10;

/// Entries for one target.
pub type Request<'a> = Vec<&'a Entry>;

pub fn rounds(entries: &[Entry]) -> Vec<Vec<Request<'_>>> {
    let mut rounds: Vec<Vec<Request>> = Vec::new();
    let (mut next_rounds, mut open_requests) = (HashMap::new(), HashMap::new());
    for entry in entries {
        let address = &entry.target.address;
        let number = entry.group.as_ref().map_or(0, |group| {
            let next = next_rounds.entry((address, group)).or_insert(0);
            std::mem::replace(next, *next + 1)
        });
        if number == rounds.len() {
            rounds.push(Vec::new());
        }
        let round = &mut rounds[number];
        match open_requests.get(&(number, address)).map(|at: &usize| &mut round[*at]) {
            Some(request) if has_room(request, entry) => request.push(entry),
            _ => {
                open_requests.insert((number, address), round.len());
                round.push(vec![entry]);
            }
        }
    }
    rounds
}

fn has_room(request: &Request, entry: &Entry) -> bool {
    let size: usize = request.iter().map(|entry| entry.size).sum();
    request.len() < MAX_ENTRIES && size + entry.size <= entry.target.max_request_bytes
}
