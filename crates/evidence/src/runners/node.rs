//! Reads `node --test` with its TAP and spec reporters. A test is named by its file, its groups and its title.
//!
//! Only the last part of the file's path is used, because one reporter gives it from the root and the other from the
//! working folder.

use super::{Reader, counts, failures::Failures, javascript::push_error_line, number};
use crate::{
    message::{Message, clean_name, indent},
    pattern::Pattern,
    tally::{MAX_FAILING, Tally},
};

const NAME: &str = "node --test";
/// Groups that are nested more deeply are left out of a test's name.
const MAX_GROUPS: usize = 32;

static COUNT: Pattern = Pattern::new(r"^(?:#|ℹ) (tests|pass|fail|cancelled|skipped|todo|duration_ms) ([\d.]+)$");
static GROUP: Pattern = Pattern::new(r"^ *(?:# Subtest:|▶) (.*)");
static TAP_FAILURE: Pattern = Pattern::new(r"^ *not ok \d+ - (.*?)( # (?:TODO|SKIP).*)?$");
static TAP_FIELD: Pattern = Pattern::new(r#"^ *(\w+): ['"`]?(.*?)['"`]?$"#);
static SPEC_FAILURE: Pattern = Pattern::new(r"^ *✖ (.*?)(?: \([\d.]+ms\)( # .*)?)?$");
static SPEC_RESULT: Pattern = Pattern::new(r"^ *(?:✔|✖|﹣|⚠) .* \([\d.]+ms\)");
static UNCAUGHT: Pattern = Pattern::new(r"^(?:# )?(\w*Error\b.*: .*)");

#[derive(Default)]
pub(super) struct Node {
    /// The groups around the line, each with its indent.
    groups: Vec<(usize, String)>,
    /// The failures that the spec reporter showed as they happened. Its closing list lacks their groups.
    shown: Vec<Title>,
    current: Option<Test>,
    failures: Failures,
    /// Tests and groups that failed because something in them did.
    failed_parents: u64,
    /// A file that does not load is only said to have failed. The reason was printed before that.
    uncaught: Option<Message>,
    stopped: bool,
    summary: Option<Summary>,
    /// How far the spec reporter's closing list has been read.
    list: List,
}

#[derive(Default)]
struct Title {
    /// Each group is followed by a separator.
    groups: String,
    own: String,
}

#[derive(Default)]
struct Test {
    title: Title,
    /// The file, line and column where the test is defined.
    location: String,
    message: Message,
    /// The indent of TAP's fields, and the last of them.
    field_indent: usize,
    field: String,
}

#[derive(Default)]
struct Summary {
    passed: u64,
    failed: u64,
    skipped: u64,
}

#[derive(Default)]
enum List {
    #[default]
    NotDue,
    Due,
    Begun {
        location: String,
    },
}

impl Reader for Node {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if !matches!(self.list, List::NotDue) {
            if self.read_list(line) {
                return;
            }
            self.finish(tally);
        }
        if self.current.is_some() {
            self.read_tap_field(line);
        } else if let Some([kind, value]) = COUNT.groups(line) {
            self.read_count(kind, number(value), tally);
        } else if let Some([name]) = GROUP.groups(line) {
            self.leave_groups(line);
            if self.groups.len() < MAX_GROUPS {
                self.groups.push((indent(line), clean_name(name)));
            }
        } else if let Some([name, directive]) = TAP_FAILURE.groups(line) {
            if directive.is_empty() {
                self.leave_groups(line);
                let title = self.title(name);
                self.current = Some(Test { title, field_indent: indent(line) + 2, ..Test::default() });
            }
        } else if SPEC_RESULT.matches(line) {
            self.read_spec_result(line);
        } else if let Some([error]) = UNCAUGHT.groups(line) {
            self.uncaught = Some(Message::of(error));
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["# tests ", "ℹ tests "]
    }

    fn finish(&mut self, tally: &mut Tally) {
        if matches!(self.list, List::NotDue) {
            return;
        }
        self.end_test();
        self.failures.report(tally);
        tally.explain(self.failed_parents);
        if self.stopped {
            tally.mark_incomplete();
        }
        *self = Self::default();
    }
}

impl Node {
    fn read_count(&mut self, kind: &str, value: u64, tally: &mut Tally) {
        if kind == "tests" {
            self.summary = Some(Summary::default());
        }
        let Some(summary) = &mut self.summary else { return };
        match kind {
            "pass" => summary.passed = value,
            "fail" | "cancelled" => summary.failed = summary.failed.saturating_add(value),
            "skipped" | "todo" => summary.skipped = summary.skipped.saturating_add(value),
            // Other programs that print TAP have some of these counts, but not this last line.
            "duration_ms" => {
                tally.summary(NAME, counts(summary.passed, summary.failed, summary.skipped));
                self.list = List::Due;
            }
            _ => {}
        }
    }

    /// Leaves the groups that the line is not inside of, and says whether there were any.
    fn leave_groups(&mut self, line: &str) -> bool {
        let before = self.groups.len();
        self.groups.retain(|(group_indent, _)| *group_indent < indent(line));
        self.groups.len() < before
    }

    fn title(&self, own: &str) -> Title {
        let groups = self.groups.iter().flat_map(|(_, group)| [group, " > "]).collect::<String>();
        Title { groups: clean_name(&groups), own: clean_name(own) }
    }

    fn read_tap_field(&mut self, line: &str) {
        let Some(test) = &mut self.current else { return };
        if line.trim().is_empty() {
            return;
        }
        if indent(line) > test.field_indent {
            if test.field == "error" {
                test.message.push(line);
            }
        } else if indent(line) < test.field_indent || line.trim() == "..." {
            // TAP escapes these two characters in a name, and the spec reporter does not.
            for part in [&mut test.title.groups, &mut test.title.own] {
                *part = part.replace("\\#", "#").replace("\\\\", "\\");
            }
            self.end_test();
        } else if let Some([field, value]) = TAP_FIELD.groups(line) {
            test.field = field.into();
            match (field, value) {
                ("location", _) => test.location = value.into(),
                ("error", _) if value != "|-" => test.message.push(value),
                ("failureType", "subtestsFailed") => {
                    self.failed_parents += 1;
                    self.current = None;
                }
                _ => {}
            }
        }
    }

    fn read_spec_result(&mut self, line: &str) {
        let closes_group = self.leave_groups(line);
        if let Some([name, ""]) = SPEC_FAILURE.groups(line) {
            self.failed_parents += u64::from(closes_group);
            if self.shown.len() < MAX_FAILING {
                self.shown.push(self.title(name));
            }
        }
    }

    /// Reads a line after the summary, and says whether it belongs to the closing list of failures.
    fn read_list(&mut self, line: &str) -> bool {
        let List::Begun { location } = &mut self.list else {
            if line == "✖ failing tests:" {
                self.list = List::Begun { location: String::new() };
                return true;
            }
            // A table of coverage may come between the summary and the list.
            return line.is_empty() || (line.starts_with("ℹ ") && !COUNT.matches(line));
        };
        if line.is_empty() || indent(line) > 0 {
            if let Some(test) = &mut self.current {
                push_error_line(&mut test.message, line);
            }
        } else if let Some(next) = line.strip_prefix("test at ") {
            *location = next.into();
        } else if let Some([name, directive]) = SPEC_FAILURE.groups(line) {
            let (location, own) = (std::mem::take(location), clean_name(name));
            self.end_test();
            if directive.is_empty() {
                let title = match self.shown.iter().position(|shown| shown.own == own) {
                    Some(index) => self.shown.remove(index),
                    None => Title { groups: String::new(), own },
                };
                self.current = Some(Test { title, location, ..Test::default() });
            }
        } else if line.starts_with("⚠ ") {
            // Newer versions mark a failing test that is still to do in this way.
            self.end_test();
        } else {
            return false;
        }
        true
    }

    fn end_test(&mut self) {
        let Some(Test { title, location, mut message, .. }) = self.current.take() else { return };
        let place = location.rsplit_once(':').map_or("", |(place, _column)| place);
        let file = file_name(place.rsplit_once(':').map_or("", |(path, _line)| path));
        if file.is_empty() {
            self.failures.add(&format!("{} {}", title.groups, title.own), message);
        } else if file_name(&title.own) == file {
            self.stopped = true;
            self.failures.add(file, self.uncaught.take().unwrap_or(message));
        } else {
            message.set_place(place);
            self.failures.add(&format!("{file} > {} {}", title.groups, title.own), message);
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
