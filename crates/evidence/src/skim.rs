//! Chooses which lines of an output are read, so that a huge one costs little more than copying it.
//!
//! An output within [`MAX_WHOLE_BYTES`] and [`MAX_WHOLE_LINES`] is read whole. Of a larger one, the start and the end
//! are read. The middle is only searched for a few words, and a short passage is read wherever one is found.
//! The choice does not depend on how the output was cut into chunks.

use aho_corasick::{AhoCorasick, Input, MatchKind};
use lookout_check::Lines;

const MAX_WHOLE_BYTES: usize = 8 << 20;
const MAX_WHOLE_LINES: usize = 200_000;
const START: Extent = Extent { lines: 5_000, bytes: 512 << 10 };
const END: Extent = Extent { lines: 10_000, bytes: 512 << 10 };
/// What is read from a word on. It is enough for a panic's message, or a summary with one count on each line.
const PASSAGE: Extent = Extent { lines: 10, bytes: 4 << 10 };
/// How much of a line is read before the word in it.
const MAX_LEAD_BYTES: usize = 1 << 10;
/// A word that is found more often is part of the noise, and the search goes on without it.
const MAX_PASSAGES_PER_WORD: usize = 1000;
/// The middle is searched whenever this much of it has gathered.
const BATCH_BYTES: usize = 1 << 20;

/// An amount of text, which ends at whichever bound comes first.
struct Extent {
    lines: usize,
    bytes: usize,
}

/// Takes the lines that were chosen, in order.
pub(crate) trait Sink {
    fn line(&mut self, line: &str);
    /// Text with this many line feeds was left out.
    fn gap(&mut self, lines: u64);
}

/// Holds output back until it is known which of it will be read.
pub(crate) struct Skimmer {
    held: Vec<u8>,
    /// How many of those bytes have been read or skipped.
    done: usize,
    /// How many line endings have come, until the output is known to be too large.
    line_endings: usize,
    is_too_large: bool,
    words: Vec<Word>,
    /// For `words`, once it is needed.
    searcher: Option<AhoCorasick>,
}

struct Word {
    text: &'static str,
    passages: usize,
}

impl Skimmer {
    pub(crate) fn new(words: impl IntoIterator<Item = &'static str>) -> Self {
        let words = words.into_iter().map(|text| Word { text, passages: 0 }).collect();
        Self { held: Vec::new(), done: 0, line_endings: 0, is_too_large: false, words, searcher: None }
    }

    pub(crate) fn push(&mut self, chunk: &[u8], sink: &mut impl Sink) {
        for piece in chunk.chunks(BATCH_BYTES) {
            self.held.extend_from_slice(piece);
            if !self.is_too_large {
                self.line_endings += count(b'\n', piece) + count(b'\r', piece);
                if self.held.len() <= MAX_WHOLE_BYTES && self.line_endings <= MAX_WHOLE_LINES {
                    continue;
                }
                self.is_too_large = true;
                let start = length_of_first(&self.held, &START);
                read(self.held.drain(..start).as_slice(), sink);
            }
            if self.held.len() >= END.bytes + BATCH_BYTES {
                self.skim_up_to(line_start(&self.held, self.held.len() - END.bytes), sink);
            }
        }
    }

    pub(crate) fn finish(mut self, sink: &mut impl Sink) {
        if self.is_too_large {
            let by_bytes = self.held.len().saturating_sub(END.bytes);
            let by_lines = memchr::memchr2_iter(b'\n', b'\r', &self.held).nth_back(END.lines).map_or(0, |at| at + 1);
            self.skim_up_to(line_start(&self.held, by_bytes.max(by_lines)), sink);
        }
        read(&self.held[self.done..], sink);
    }

    /// Reads the passages whose words lie before `end`, and lets go of what is held up to there.
    fn skim_up_to(&mut self, end: usize, sink: &mut impl Sink) {
        let mut searched = 0;
        while searched < end
            && let Some(word_at) = self.find_word(searched, end)
        {
            self.skip_to(line_start(&self.held, word_at), sink);
            let from_word = &self.held[word_at..];
            // The search goes on inside the passage, so that a summary that starts near its end is read whole.
            searched = word_at + length_of_first(from_word, &Extent { lines: 1, ..PASSAGE });
            let passage_end = word_at + length_of_first(from_word, &PASSAGE);
            if passage_end > self.done {
                read(&self.held[self.done..passage_end], sink);
                self.done = passage_end;
            }
        }
        self.skip_to(end, sink);
        searched = searched.max(end);
        self.held.drain(..searched);
        self.done -= searched;
    }

    fn skip_to(&mut self, position: usize, sink: &mut impl Sink) {
        if position > self.done {
            sink.gap(count(b'\n', &self.held[self.done..position]) as u64);
            self.done = position;
        }
    }

    fn find_word(&mut self, from: usize, to: usize) -> Option<usize> {
        let searcher = self.searcher.get_or_insert_with(|| {
            // This kind of match lets the library search with vector instructions.
            let words = self.words.iter().map(|word| word.text);
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(words).expect("a few short words fit")
        });
        let found = searcher.find(Input::new(&self.held).range(from..to))?;
        let index = found.pattern().as_usize();
        self.words[index].passages += 1;
        if self.words[index].passages == MAX_PASSAGES_PER_WORD {
            self.words.remove(index);
            self.searcher = None;
        }
        Some(found.start())
    }
}

fn read(bytes: &[u8], sink: &mut impl Sink) {
    let mut lines = Lines::default();
    lines.push(bytes, &mut |line| sink.line(line));
    lines.finish(&mut |line| sink.line(line));
}

fn count(byte: u8, bytes: &[u8]) -> usize {
    memchr::memchr_iter(byte, bytes).count()
}

/// How many bytes at the start of `bytes` lie within the extent.
fn length_of_first(bytes: &[u8], extent: &Extent) -> usize {
    let within = &bytes[..bytes.len().min(extent.bytes)];
    let Some(last) = memchr::memchr2_iter(b'\n', b'\r', within).take(extent.lines).last() else { return within.len() };
    if bytes[last..].starts_with(b"\r\n") { last + 2 } else { last + 1 }
}

/// Where the line starts that `at` lies in, or a place a little before `at` if the line is very long.
fn line_start(bytes: &[u8], at: usize) -> usize {
    let earliest = at.saturating_sub(MAX_LEAD_BYTES);
    memchr::memrchr2(b'\n', b'\r', &bytes[earliest..at]).map_or(earliest, |ending| earliest + ending + 1)
}
