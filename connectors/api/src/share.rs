use std::fmt;

/// One task's part of a connector's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// A topic's partitions go round the tasks, from one that its name picks, so none moves when another
    /// topic or partition appears. Stored offsets are filed by this function, so it must never change.
    pub fn holds(self, topic: &str, partition: i32) -> bool {
        let fnv_1a = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = topic.bytes().fold(0xcbf2_9ce4_8422_2325, fnv_1a);
        let first = (hash ^ (hash >> 32)) & u64::from(u32::MAX);
        (first + u64::from(partition.unsigned_abs())) % self.count as u64 == self.index as u64
    }
}

/// As in `2/3`, which is the last of three.
impl fmt::Display for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(topic: &str, partition: i32, count: usize) -> usize {
        let holders: Vec<_> = (0..count).filter(|&index| Share { index, count }.holds(topic, partition)).collect();
        assert_eq!(holders.len(), 1);
        holders[0]
    }

    #[test]
    fn partitions_and_topics_spread_evenly() {
        for count in 1..=8 {
            let (mut of_partitions, mut of_topics) = (vec![0; count], vec![0; count]);
            (0..2 * count as i32).for_each(|partition| of_partitions[holder("orders", partition, count)] += 1);
            (0..200 * count).for_each(|n| of_topics[holder(&format!("shop.public.t{n}"), 0, count)] += 1);
            assert_eq!(of_partitions, vec![2; count]);
            assert!(of_topics.iter().all(|held| (150..250).contains(held)), "{of_topics:?}");
        }
    }

    #[test]
    fn the_function_stays_as_it_is() {
        // The FNV-1a of "a" is 0xaf63dc4c8601ec8c.
        assert_eq!(holder("a", 3, 1000), ((0xaf63_dc4c ^ 0x8601_ec8c_usize) + 3) % 1000);
    }
}
