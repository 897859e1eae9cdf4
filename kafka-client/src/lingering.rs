//! Estimates how much of a producer's queue waits in batches that are not full.
//!
//! Full batches leave by themselves. A queue that is spread over many partitions fills before any batch does, and
//! would stand still until its records have lingered.

#[derive(Default)]
pub struct Lingering {
    by_target: Vec<Share>,
    pub weight: usize,
}

#[derive(Default)]
struct Share {
    bytes: usize,
    weight: usize,
}

impl Lingering {
    pub fn clear(&mut self) {
        self.by_target.clear();
        self.weight = 0;
    }

    /// Notes queued records. `full_bytes` fill a batch in each of their target's partitions.
    pub fn add(&mut self, target: usize, bytes: usize, weight: usize, full_bytes: usize) {
        self.by_target.resize_with(self.by_target.len().max(target + 1), Share::default);
        let share = &mut self.by_target[target];
        (share.bytes, share.weight) = (share.bytes + bytes, share.weight + weight);
        self.weight += weight;
        if share.bytes >= full_bytes {
            self.weight -= std::mem::take(share).weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_fills_no_batch_adds_up() {
        let mut lingering = Lingering::default();
        for cold in 1..=20 {
            (0..10).for_each(|_| lingering.add(0, 100, 300, 1000));
            lingering.add(cold, 100, 300, 1000);
            assert_eq!(lingering.weight, cold * 300);
        }
    }
}
