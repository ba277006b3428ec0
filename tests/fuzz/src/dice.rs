//! The random choices that tests make, from a seed that repeats them.

use fastrand::Rng;

/// `Dice(seed)` makes the same choices in every run.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        let mut rng = Rng::with_seed(self.0);
        // Not `usize`, which would give other numbers on a 32-bit machine.
        let number = rng.u64(..bound as u64);
        self.0 = rng.get_seed();
        number as usize
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Takes any one out, if there is one.
    pub fn take<T>(&mut self, from: &mut Vec<T>) -> Option<T> {
        (!from.is_empty()).then(|| from.remove(self.below(from.len())))
    }
}
