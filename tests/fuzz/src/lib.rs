//! Feeds a parser seeded mutations of valid inputs, and fails if it panics or takes too much memory.
//!
//! `parse` says whether it took the input. It must take every sample, and both take and refuse some mutations, so
//! that a test cannot pass without reaching the parser. `LOCKGATE_FUZZ=100` runs a hundred times the rounds.

mod memory;
mod mutations;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value as Json;

/// For an input of a few kilobytes.
const MAX_BYTES: usize = 64 << 20;

type Random<'a> = &'a mut dyn FnMut(usize) -> usize;

/// Gives numbers below the one that it is passed.
pub fn seeded(mut seed: u64) -> impl FnMut(usize) -> usize {
    move |below| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % below
    }
}

pub fn bytes(samples: &[&[u8]], rounds: usize, mut parse: impl FnMut(&[u8]) -> bool) {
    let samples: Vec<_> = samples.iter().map(|sample| sample.to_vec()).collect();
    run(&samples, rounds, |input, other, random| mutations::bytes(input, other, random), |input| parse(input));
}

pub fn text(samples: &[&str], rounds: usize, mut parse: impl FnMut(&str) -> bool) {
    let samples: Vec<_> = samples.iter().map(|sample| sample.to_string()).collect();
    run(&samples, rounds, |input, other, random| mutations::text(input, other, random), |input| parse(input));
}

pub fn json(samples: &[Json], rounds: usize, parse: impl FnMut(&Json) -> bool) {
    run(samples, rounds, mutations::json, parse);
}

fn run<T: Clone + Debug>(
    samples: &[T],
    rounds: usize,
    mutate: impl Fn(&mut T, &T, Random<'_>),
    mut parse: impl FnMut(&T) -> bool,
) {
    let mut takes = |input: &T| {
        let (outcome, bytes) = memory::peak_of(|| catch_unwind(AssertUnwindSafe(|| parse(input))));
        assert!(bytes <= MAX_BYTES, "it took {bytes} bytes for {input:?}");
        outcome.unwrap_or_else(|_| panic!("it panicked over {input:?}"))
    };
    for sample in samples {
        assert!(takes(sample), "it refuses the sample {sample:?}");
    }
    let factor = std::env::var("LOCKGATE_FUZZ").map_or(1, |it| it.parse().expect("LOCKGATE_FUZZ is a number"));
    let (mut random, rounds, mut taken) = (seeded(1), rounds * factor, 0);
    for _ in 0..rounds {
        let mut input = samples[random(samples.len())].clone();
        for _ in 0..=random(3) {
            mutate(&mut input, &samples[random(samples.len())], &mut random);
        }
        taken += usize::from(takes(&input));
    }
    assert!(0 < taken && taken < rounds, "it took {taken} of {rounds} mutations");
}
