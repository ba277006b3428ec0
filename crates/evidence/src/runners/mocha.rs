//! Reads mocha, which prints its counts first and its failures after them. A test is named by its groups and its title.

use lookout_core::TestCounts;

use super::{Reader, counts, javascript::push_error_line, number};
use crate::{
    message::{Message, clean_name, indent},
    pattern::Pattern,
    tally::Tally,
};

const NAME: &str = "mocha";
/// The further lines of a title are indented by at least this much, and the first line of a message by less.
const TITLE_INDENT: usize = 7;

static PASSING: Pattern = Pattern::new(r"^  (\d+) passing \(\d+[a-z]+\)$");
static OTHER_COUNT: Pattern = Pattern::new(r"^  (\d+) (pending|failing)$");
static TITLE: Pattern = Pattern::new(r"^  (\d+)\) (.*)");
static HOOK: Pattern = Pattern::new(r#""(before|after) (all|each)" hook"#);

#[derive(Default)]
pub(super) struct Mocha {
    /// The counts, while more of them may follow.
    summary: Option<TestCounts>,
    failed: u64,
    /// How many of the failures have begun.
    begun: u64,
    current: Option<(String, Message)>,
}

impl Reader for Mocha {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if let Some(summary) = &mut self.summary {
            match OTHER_COUNT.groups(line) {
                Some([pending, "pending"]) => return summary.skipped = number(pending),
                Some([failing, _]) => return summary.failed = number(failing),
                None => self.finish(tally),
            }
        }
        if let Some([passing]) = PASSING.groups(line) {
            self.finish(tally);
            *self = Self { summary: Some(counts(number(passing), 0, 0)), ..Self::default() };
        } else if self.begun < self.failed
            && let Some([ordinal, title]) = TITLE.groups(line)
            && number(ordinal) == self.begun + 1
        {
            self.finish(tally);
            self.begun += 1;
            self.current = Some((title.into(), Message::default()));
        } else if let Some((name, message)) = &mut self.current {
            if message.is_empty() && indent(line) >= TITLE_INDENT {
                *name = clean_name(&format!("{name} {line}"));
            } else if message.is_closed() && line.is_empty() {
                self.finish(tally);
            } else {
                push_error_line(message, line);
            }
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["passing"]
    }

    fn finish(&mut self, tally: &mut Tally) {
        if let Some(summary) = self.summary.take() {
            self.failed = summary.failed;
            tally.summary(NAME, summary);
        }
        if let Some((name, message)) = self.current.take() {
            // After a hook fails, mocha runs no more of its group.
            if HOOK.matches(&name) {
                tally.outside_tests(1);
                tally.mark_incomplete();
            }
            tally.failure(name.strip_suffix(':').unwrap_or(&name), message);
        }
    }
}
