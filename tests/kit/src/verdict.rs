//! Numbered texts, and what is wrong with those that arrived.

use std::collections::BTreeSet;
use std::ops::Range;

const PREFIX: &str = "parcel-";

#[derive(Clone, Copy)]
pub struct Claims {
    pub exactly_once: bool,
    pub in_order: bool,
}

pub fn text_of(number: u64) -> String {
    format!("{PREFIX}{number}.")
}

pub fn number_in(item: &str) -> Option<u64> {
    item.split(PREFIX).skip(1).find_map(|rest| rest.split_once('.')?.0.parse().ok())
}

pub fn first_missing(sent: Range<u64>, arrived: &[u64]) -> Option<u64> {
    let arrived: BTreeSet<_> = arrived.iter().collect();
    sent.into_iter().find(|number| !arrived.contains(number))
}

/// Numbers below `once_below` may not come twice, whatever is claimed. A replay goes back, so only each
/// number's first arrival has to be in order.
pub fn judge(sent: Range<u64>, arrived: &[u64], claims: Claims, once_below: u64) -> Result<(), String> {
    if let Some(lost) = first_missing(sent.clone(), arrived) {
        return Err(format!("record {lost} was lost"));
    }
    let mut seen = BTreeSet::new();
    for &number in arrived.iter().filter(|number| sent.contains(number)) {
        let latest = seen.last().copied();
        if !seen.insert(number) {
            if claims.exactly_once || number < once_below {
                return Err(format!("record {number} was repeated"));
            }
        } else if let Some(latest) = latest.filter(|latest| claims.in_order && *latest > number) {
            return Err(format!("record {number} is out of order, after {latest}"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_claim_is_held_to_its_word() {
        let verdict = |arrived: &[u64], exactly_once, in_order, once_below| {
            judge(1..4, arrived, Claims { exactly_once, in_order }, once_below).err().unwrap_or_default()
        };
        assert_eq!(verdict(&[1, 2, 1, 2, 3], false, true, 0), "");
        assert_eq!(verdict(&[1, 2, 1, 2, 3], true, true, 0), "record 1 was repeated");
        assert_eq!(verdict(&[1, 2, 1, 2, 3], false, true, 2), "record 1 was repeated");
        assert_eq!(verdict(&[1, 3, 2], true, false, 0), "");
        assert_eq!(verdict(&[1, 3, 2], false, true, 0), "record 2 is out of order, after 3");
        assert_eq!(verdict(&[1, 3, 3], false, false, 0), "record 2 was lost");
    }
}
