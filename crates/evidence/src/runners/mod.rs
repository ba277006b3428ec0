//! Reads test results from the lines of an output, with one reader for each known test runner.
//!
//! Every reader sees every line, and reports nothing unless it finds its runner's summary. To add a runner, write a
//! file with a [`Reader`] and name it in [`readers`].

mod cargo;
mod ctest;
mod failures;
mod go;
mod javascript;
mod jest;
mod minitest;
mod mocha;
mod nextest;
mod node;
mod pytest;
mod rspec;
mod unittest;
mod vitest;

use lookout_core::{TestCounts, TestResults};

use crate::tally::Tally;

fn readers() -> Vec<Box<dyn Reader>> {
    vec![
        Box::<cargo::Cargo>::default(),
        Box::<ctest::Ctest>::default(),
        Box::<go::Go>::default(),
        Box::<jest::Jest>::default(),
        Box::<minitest::Minitest>::default(),
        Box::<mocha::Mocha>::default(),
        Box::<nextest::Nextest>::default(),
        Box::<node::Node>::default(),
        Box::<pytest::Pytest>::default(),
        Box::<rspec::Rspec>::default(),
        Box::<unittest::Unittest>::default(),
        Box::<vitest::Vitest>::default(),
    ]
}

/// Reads the output of one test runner, in bounded memory.
trait Reader: Send {
    /// Takes one line, without its colour codes and its ending.
    fn read(&mut self, line: &str, tally: &mut Tally);

    /// Words by which the start of a run and of its summary are found in a huge output. Each has at least four bytes,
    /// which keeps the search fast, and no colour code falls inside it.
    fn key_words(&self) -> &'static [&'static str];

    /// The runner has begun and has not ended, so what looks like another runner was printed by one of its tests.
    fn is_running(&self) -> bool {
        false
    }

    /// Some lines were left out before the next one.
    fn note_gap(&mut self) {}

    /// Reports what was waiting for more lines. The reader may be given the lines of a later run afterwards.
    fn finish(&mut self, _tally: &mut Tally) {}
}

/// The words that find the runs of all runners in a huge output.
pub(crate) fn key_words() -> Vec<&'static str> {
    readers().iter().flat_map(|reader| reader.key_words()).copied().collect()
}

/// Reads one output for all runners.
#[derive(Default)]
pub(crate) struct Runners {
    all: Readers,
    running: Option<Running>,
}

/// A runner that has begun and has not ended.
struct Running {
    index: usize,
    /// These read in place of the other readers. What they find counts only if the runner never ends: it was killed,
    /// or the line that seemed to begin it was something else.
    stand_ins: Readers,
}

struct Readers {
    readers: Vec<Box<dyn Reader>>,
    tally: Tally,
}

impl Default for Readers {
    fn default() -> Self {
        Self { readers: readers(), tally: Tally::default() }
    }
}

impl Readers {
    fn read(&mut self, line: &str) {
        for reader in &mut self.readers {
            reader.read(line, &mut self.tally);
        }
    }

    fn finish(mut self) -> Tally {
        for reader in &mut self.readers {
            reader.finish(&mut self.tally);
        }
        self.tally
    }
}

impl Runners {
    pub(crate) fn push(&mut self, line: &str) {
        let Some(running) = &mut self.running else {
            self.all.read(line);
            if let Some(index) = self.all.readers.iter().position(|reader| reader.is_running()) {
                // The others see no more lines for now, and the run that any of them was reading is over.
                for reader in self.all.readers.iter_mut().filter(|reader| !reader.is_running()) {
                    reader.finish(&mut self.all.tally);
                }
                let mut stand_ins = Readers::default();
                stand_ins.readers.remove(index);
                self.running = Some(Running { index, stand_ins });
            }
            return;
        };
        let reader = &mut self.all.readers[running.index];
        reader.read(line, &mut self.all.tally);
        if reader.is_running() {
            running.stand_ins.read(line);
        } else {
            self.running = None;
        }
    }

    /// The last line was printed by a test runner or by one of its tests.
    pub(crate) fn is_in_a_run(&self) -> bool {
        self.running.is_some()
    }

    /// Some lines were left out before the next one.
    pub(crate) fn note_gap(&mut self) {
        self.all.tally.mark_incomplete();
        let stand_ins = self.running.iter_mut().flat_map(|running| &mut running.stand_ins.readers);
        for reader in self.all.readers.iter_mut().chain(stand_ins) {
            reader.note_gap();
        }
    }

    /// `None` if no runner's summary was found.
    pub(crate) fn finish(self) -> Option<TestResults> {
        let mut tally = self.all.finish();
        if let Some(running) = self.running {
            tally.mark_incomplete();
            if let Some(results) = running.stand_ins.finish().finish() {
                tally.append(results);
            }
        }
        tally.finish()
    }
}

fn counts(passed: u64, failed: u64, skipped: u64) -> TestCounts {
    TestCounts { passed: Some(passed), failed, skipped }
}

/// Digits as a number. No digits are 0, as when a summary leaves out a count, and so are too many to be a count.
fn number(digits: &str) -> u64 {
    digits.parse::<u32>().map_or(0, u64::from)
}

/// The sum of the numbers that stand before any of `words`, as in `2 failed, 1 error`.
fn count(summary: &str, words: &[&str]) -> u64 {
    let (mut sum, mut previous) = (0, "");
    for word in summary.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if words.contains(&word) {
            sum += number(previous);
        }
        previous = word;
    }
    sum
}
