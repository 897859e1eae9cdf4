//! What the stream knows of a change beyond its rows. It travels in `Change::event`, which is otherwise empty.

use lockgate_schemas::Bytes;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Remarks<'a> {
    /// Its first record's number in the transaction, and among those of its table; 0 if they are not counted.
    pub orders: [u64; 2],
    /// The replication origin of the transaction; empty for a local one.
    pub origin: &'a str,
    pub origin_lsn: u64,
}

impl<'a> Remarks<'a> {
    pub fn to_bytes(self) -> Bytes {
        let numbers = [self.orders[0], self.orders[1], self.origin_lsn].map(u64::to_le_bytes);
        [numbers.as_flattened(), self.origin.as_bytes()].concat().into()
    }

    pub(super) fn read(bytes: &'a [u8]) -> Option<Self> {
        let (numbers, origin) = bytes.split_first_chunk::<24>()?;
        let number = |at: usize| u64::from_le_bytes(numbers.as_chunks().0[at]);
        Some(Self { orders: [number(0), number(1)], origin: str::from_utf8(origin).ok()?, origin_lsn: number(2) })
    }
}
