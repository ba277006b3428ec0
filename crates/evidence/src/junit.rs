//! Reads JUnit XML reports, which nearly every test runner can write.
//!
//! The test cases are counted, and the totals that a report claims are not used. A file is read as a stream, and
//! entities that it defines are never expanded.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use lookout_core::{TestCounts, TestResults};
use nix::fcntl::OFlag;
use quick_xml::{
    Reader, escape,
    events::{BytesStart, Event},
};

use crate::{excerpt::announces_failure, message::Message, pattern::Pattern, tally::Tally};

const NAME: &str = "JUnit";
/// Of all the reports of one check together.
const MAX_TOTAL_BYTES: u64 = 64 << 20;
/// One tag or one stretch of text is held in memory whole.
const MAX_PIECE_BYTES: u64 = 16 << 20;
/// The parser keeps the name of every open element.
const MAX_DEPTH: usize = 100;
const MAX_ELEMENT_NAME_BYTES: usize = 200;
const MAX_REASON_BYTES: usize = 200;
/// How much of an attribute, or of a failure's text, is used.
const MAX_TEXT_BYTES: usize = 16 << 10;

/// A line of a stack trace from the JVM, .NET or JavaScript, or Rust's advice on getting one.
static FRAME: Pattern = Pattern::new(r"^\s+at \S|^note: run with `RUST_BACKTRACE");
static FRAME_PLACE: Pattern = Pattern::new(r"([^\s()]+\.\w+:\d+)(?::\d+)?\)?$");
static FRAMEWORK_FRAME: Pattern = Pattern::new(r"node:|node_modules/|at (org\.junit|org\.opentest4j|java\.base)");

/// Why a report gave no results.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the JUnit report {}: {fault}", path.display())]
pub struct JunitError {
    pub path: PathBuf,
    pub fault: JunitFault,
}

#[derive(Debug, thiserror::Error)]
pub enum JunitFault {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("the reports are larger than {} MiB in all", MAX_TOTAL_BYTES >> 20)]
    TooLarge,
    #[error("one tag or text in it is larger than {} MiB", MAX_PIECE_BYTES >> 20)]
    PieceTooLarge,
    #[error("its elements are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("it is not well-formed XML near byte {at}: {reason}")]
    Malformed { at: u64, reason: String },
    #[error("it does not start with <testsuites> or <testsuite>")]
    NotJunit,
}

/// The results of all the reports together, or `None` if there are no files.
pub fn read(files: &[PathBuf]) -> Result<Option<TestResults>, JunitError> {
    let mut report = Report::default();
    let mut bytes_left = MAX_TOTAL_BYTES;
    for path in files {
        let outcome = open(path, &mut bytes_left).and_then(|file| report.read(file));
        outcome.map_err(|fault| JunitError { path: path.clone(), fault })?;
    }
    if !files.is_empty() {
        // The files are of one run, in no particular order, so they make one summary.
        let counts = TestCounts { passed: Some(report.passed), failed: report.failed, skipped: report.skipped };
        report.tally.summary(NAME, counts);
    }
    Ok(report.tally.finish())
}

/// Opens a file that an agent may have made into a link or a FIFO, and takes its size from `bytes_left`.
fn open(path: &Path, bytes_left: &mut u64) -> Result<impl BufRead + use<>, JunitFault> {
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(JunitFault::NotAFile);
    }
    // The flags and the second look cover a file that is replaced at this moment.
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path)?;
    let stat = file.metadata()?;
    if !stat.is_file() {
        return Err(JunitFault::NotAFile);
    }
    *bytes_left = bytes_left.checked_sub(stat.len()).ok_or(JunitFault::TooLarge)?;
    Ok(BufReader::new(file.take(stat.len())))
}

#[derive(Default)]
struct Report {
    tally: Tally,
    passed: u64,
    failed: u64,
    skipped: u64,
    /// How many elements are open.
    depth: usize,
    case: Option<Case>,
}

/// A `<testcase>` that is being read.
#[derive(Default)]
struct Case {
    name: String,
    depth: usize,
    is_skipped: bool,
    /// The `message` of its first `<failure>` or `<error>`.
    failure: Option<String>,
    details: String,
    output: String,
    text_is: Text,
}

#[derive(Default)]
enum Text {
    #[default]
    Unused,
    Details,
    Output,
}

impl Report {
    fn read(&mut self, file: impl BufRead) -> Result<(), JunitFault> {
        let mut reader = Reader::from_reader(file.take(MAX_PIECE_BYTES));
        reader.config_mut().expand_empty_elements = true;
        let (mut buffer, mut has_root) = (Vec::new(), false);
        loop {
            buffer.clear();
            reader.get_mut().set_limit(MAX_PIECE_BYTES);
            let event = reader.read_event_into(&mut buffer);
            if reader.get_ref().limit() == 0 {
                return Err(JunitFault::PieceTooLarge);
            }
            let at = reader.buffer_position();
            // The parser's errors quote the file, which may be huge or hold control codes.
            let malformed = |reason: &dyn ToString| JunitFault::Malformed {
                at,
                reason: lookout_core::text::one_line(&reason.to_string(), MAX_REASON_BYTES),
            };
            match event.map_err(|error| malformed(&error))? {
                Event::Start(tag) => {
                    if self.depth == 0 && !matches!(tag.local_name().as_ref(), "testsuites" | "testsuite") {
                        return Err(JunitFault::NotJunit);
                    } else if self.depth == MAX_DEPTH {
                        return Err(JunitFault::TooDeep);
                    } else if tag.name().as_ref().len() > MAX_ELEMENT_NAME_BYTES {
                        return Err(malformed(&"an element's name is too long"));
                    }
                    has_root = true;
                    self.start(&tag).map_err(|error| malformed(&error))?;
                }
                Event::End(_) => self.end(),
                Event::Text(text) => self.push_text(&text),
                Event::CData(text) => self.push_text(&text),
                Event::GeneralRef(entity) => self.push_text(&unescape(&format!("&{};", start_of(&entity)))),
                Event::Eof if self.depth > 0 => return Err(malformed(&"it ends before its elements are closed")),
                Event::Eof if has_root => return Ok(()),
                Event::Eof => return Err(JunitFault::NotJunit),
                _ => {}
            }
        }
    }

    fn start(&mut self, tag: &BytesStart) -> quick_xml::Result<()> {
        self.depth += 1;
        let element = tag.local_name();
        match &mut self.case {
            None if element.as_ref() == "testcase" => {
                let (class, name) = (attribute(tag, "classname")?, attribute(tag, "name")?);
                self.case = Some(Case {
                    name: if class.is_empty() || class == name { name } else { format!("{class}::{name}") },
                    depth: self.depth,
                    // ctest and GoogleTest mark a disabled test only in this way.
                    is_skipped: matches!(attribute(tag, "status")?.as_str(), "disabled" | "notrun"),
                    ..Case::default()
                });
            }
            // Other tries of a test are in elements such as `<flakyFailure>`, which do not change its verdict.
            Some(case) if self.depth == case.depth + 1 => match element.as_ref() {
                "failure" | "error" if case.failure.is_none() => {
                    case.failure = Some(attribute(tag, "message")?);
                    case.text_is = Text::Details;
                }
                "skipped" => case.is_skipped = true,
                "system-out" | "system-err" => case.text_is = Text::Output,
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn push_text(&mut self, text: &str) {
        let Some(case) = &mut self.case else { return };
        let kept = match case.text_is {
            Text::Unused => return,
            Text::Details => &mut case.details,
            Text::Output => &mut case.output,
        };
        kept.push_str(&text[..text.floor_char_boundary(MAX_TEXT_BYTES - kept.len())]);
    }

    fn end(&mut self) {
        let closed = self.case.take_if(|case| case.depth == self.depth);
        self.depth = self.depth.saturating_sub(1);
        if let Some(case) = &mut self.case {
            case.text_is = Text::Unused;
        }
        let Some(case) = closed else { return };
        match &case.failure {
            // A test that is still to do may be marked as both skipped and failed.
            _ if case.is_skipped => self.skipped += 1,
            None => self.passed += 1,
            Some(headline) => {
                self.failed += 1;
                // This is how pytest reports a file that did not load, whose tests are then unknown.
                if headline == "collection failure" {
                    self.tally.mark_incomplete();
                }
                self.tally.failure(&case.name, case.message(headline));
            }
        }
    }
}

impl Case {
    fn message(&self, headline: &str) -> Message {
        let mut message = Message::default();
        // The details often repeat the headline, after source code that says less.
        let first_line = headline.lines().next().unwrap_or("");
        let repeated_at = self.details.find(first_line);
        if repeated_at.is_none() {
            headline.lines().for_each(|line| message.push(line));
        }
        for line in self.details[repeated_at.unwrap_or(0)..].lines() {
            if !FRAME.matches(line) {
                message.push(line);
                continue;
            }
            message.close();
            if let Some([place]) = FRAME_PLACE.groups(line)
                && !FRAMEWORK_FRAME.matches(line)
            {
                message.set_place(place);
            }
        }
        if self.details.trim().is_empty() {
            self.output.lines().for_each(|line| message.push_output(line, announces_failure(line)));
        }
        message
    }
}

/// The start of an attribute's value, which is empty if the tag lacks it.
fn attribute(tag: &BytesStart, name: &str) -> quick_xml::Result<String> {
    // The check for repeated attributes would cost memory for each of them.
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute?;
        if attribute.key.as_ref() == name {
            return Ok(unescape(whole_entities(start_of(&attribute.value))));
        }
    }
    Ok(String::new())
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// The text without an entity that was cut off at its end.
fn whole_entities(text: &str) -> &str {
    match text.rsplit_once('&') {
        Some((before, entity)) if !entity.contains(';') => before,
        _ => text,
    }
}

/// Replaces XML's own entities. Text with any other stays as it is written, which is still good enough to show.
fn unescape(text: &str) -> String {
    escape::unescape(text).unwrap_or(text.into()).into_owned()
}
