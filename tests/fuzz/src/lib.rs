//! Seeded chance for the tests, and a mutation fuzzer that needs no special toolchain.

mod dice;
mod mutate;

use std::panic::{self, AssertUnwindSafe};

pub use dice::Dice;

const DEFAULT_MUTANTS: u64 = 3000;

/// The number in an environment variable, if it is set.
pub fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Gives mutants of the samples to `parse`, which says whether it accepted one, and must not panic.
///
/// `LOOKOUT_MUTANTS` says how many. Mutant number N is the same in every run.
#[track_caller]
pub fn bytes(samples: &[&str], mut parse: impl FnMut(&[u8]) -> bool) {
    for sample in samples {
        assert!(parse(sample.as_bytes()), "the sample itself is refused: {sample}");
    }
    let (mutants, mut accepted) = (variable("LOOKOUT_MUTANTS").unwrap_or(DEFAULT_MUTANTS), 0);
    for seed in 0..mutants {
        let input = mutate::mutant(&mut Dice(seed), samples);
        match panic::catch_unwind(AssertUnwindSafe(|| parse(&input))) {
            Ok(was_accepted) => accepted += u64::from(was_accepted),
            Err(_) => panic!("mutant {seed} caused a panic: {:?}", String::from_utf8_lossy(&input)),
        }
    }
    assert!(accepted * 100 >= mutants, "only {accepted} of {mutants} mutants were accepted, so few got far");
}

/// As [`bytes`], for a parser of text.
#[track_caller]
pub fn text(samples: &[&str], mut parse: impl FnMut(&str) -> bool) {
    bytes(samples, |input| parse(&String::from_utf8_lossy(input)));
}
