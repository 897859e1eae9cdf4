//! How many more messages a link may be sent. AMQP counts messages, so bytes are reckoned by the recent largest.

/// The most that can arrive before a change in size is noticed.
const MAX_CREDIT: usize = 200;

pub struct Credit {
    budget_bytes: usize,
    max_held: usize,
    /// It starts at one and grows with each accepted message, so a task that fails over and over takes few messages
    /// from a broker that counts deliveries.
    window: usize,
    held: usize,
    held_bytes: usize,
    largest: usize,
}

impl Credit {
    pub fn new(budget_bytes: usize, max_held: usize) -> Self {
        Self { budget_bytes, max_held, window: 1, held: 0, held_bytes: 0, largest: 1 }
    }

    pub fn arrived(&mut self, bytes: usize) {
        self.held += 1;
        self.held_bytes += bytes;
        self.largest = bytes.max(self.largest - self.largest / 256);
    }

    pub fn settled(&mut self, bytes: usize, is_accepted: bool) {
        self.held -= 1;
        self.held_bytes -= bytes;
        self.window = if is_accepted { (self.window + 1).min(self.max_held) } else { 1 };
    }

    pub fn holds_nothing(&self) -> bool {
        self.held == 0
    }

    /// The credit to set, if enough of `current` is used up. It is never lowered, since transfers may be under way.
    pub fn raise(&self, current: u32) -> Option<u32> {
        let fitting = self.budget_bytes.saturating_sub(self.held_bytes) / self.largest;
        let room = fitting.min(self.window.saturating_sub(self.held)).min(MAX_CREDIT);
        let wanted = room.max(self.holds_nothing().into()) as u32;
        (wanted > 0 && current <= wanted / 2).then_some(wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes messages of one size for as long as there is credit, and tells how many.
    fn fill(credit: &mut Credit, bytes: usize) -> usize {
        while let Some(granted) = credit.raise(0) {
            (0..granted).for_each(|_| credit.arrived(bytes));
        }
        credit.held
    }

    #[test]
    fn doubles_up_to_the_budget() {
        let mut credit = Credit::new(10_000, 1000);
        let mut round = || {
            let held = fill(&mut credit, 1000);
            (0..held).for_each(|_| credit.settled(1000, true));
            held
        };
        assert_eq!([(); 6].map(|()| round()), [1, 2, 4, 8, 10, 10]);
    }

    #[test]
    fn a_message_above_the_budget_comes_alone() {
        let mut credit = Credit::new(100, 1000);
        for _ in 0..3 {
            assert_eq!(fill(&mut credit, 1000), 1);
            credit.settled(1000, true);
        }
    }
}
