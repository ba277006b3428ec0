//! Reads a score from an output: the number of its last `METRIC name=number` line, or else its last number.

use crate::pattern::Pattern;

static METRIC: Pattern = Pattern::new(r"^\s*METRIC\s+[^=\s]+\s*=\s*(\S*)");
/// A whole word that is a number with an optional unit, as `-1,234.5`, `2e-3`, `93%`, `12MB/s` and `7/10` are.
/// Versions, dates, times and names with digits in them are not.
static NUMBER: Pattern = Pattern::new(
    r"(?x) ^( [-+]? (?: (?:\d{1,3}(?:,\d{3})+|\d+) (?:\.\d+)? | \.\d+ ) (?:[eE][-+]?\d+)? )
    (?: % | (?:µ|μ)?[A-Za-z]{0,7} ) (?: /[A-Za-z]+ | /\d+ )? $",
);
/// `INF` is left out, because loggers print it for "info".
static NOT_FINITE: Pattern = Pattern::new(r"^[-+]?(nan|NaN|NAN|[iI]nf|[iI]nfinity)%?$");
static LABELLED: Pattern = Pattern::new(r"^(?:[A-Za-z_][^:]*)?:(.+)");

/// Reads the output of one run of a score command.
#[derive(Default)]
pub struct ScoreReader {
    metric: Option<f64>,
    last_number: Option<f64>,
}

impl ScoreReader {
    /// Takes one line, without its colour codes and its ending.
    pub fn push(&mut self, line: &str) {
        if let Some([value]) = METRIC.groups(line) {
            // A metric that is a word is passed over, but it must not leave the score to some other number.
            let earlier = if value.is_empty() { None } else { self.metric };
            self.metric = Some(last_number(value).or(earlier).unwrap_or(f64::NAN));
        } else if self.metric.is_none()
            && let Some(number) = last_number(line)
        {
            self.last_number = Some(number);
        }
    }

    /// The score, which is finite. If the last value is not, an earlier one must not stand in for it.
    pub fn finish(self) -> Option<f64> {
        self.metric.or(self.last_number).filter(|score| score.is_finite())
    }
}

fn last_number(text: &str) -> Option<f64> {
    let is_in_word = |c: char| c.is_alphanumeric() || ".,:_-−+/%".contains(c);
    for word in text.rsplit(|c| !is_in_word(c)) {
        let word = word.trim_end_matches(['.', ',', ':']);
        // Commas that do not mark thousands separate the values of a list.
        let number = number(word).or_else(|| word.rsplit(',').find_map(number));
        if number.is_some() {
            return number;
        }
    }
    None
}

fn number(word: &str) -> Option<f64> {
    let word = LABELLED.groups(word).map_or(word, |[value]| value);
    // The dots that lead up to a value are not part of it.
    let word = word.rsplit_once("..").map_or(word, |(_, value)| value).replace('−', "-");
    if NOT_FINITE.matches(&word) {
        return Some(f64::NAN);
    }
    let [digits] = NUMBER.groups(&word)?;
    digits.replace(',', "").parse().ok()
}
