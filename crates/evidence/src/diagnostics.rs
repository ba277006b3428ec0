//! Reads the errors of compilers, type checkers and linters from the lines of an output.

use lookout_core::Problem;

use crate::{
    message::{Message, indent},
    pattern::Pattern,
};

pub(crate) const MAX_DIAGNOSTICS: usize = 50;

/// The forms that give a file, a line and a text on one line.
static ONE_LINE: [Pattern; 4] = [
    // gcc, clang, mypy, tsc with `--pretty`, and many others.
    Pattern::new(
        r"^([^\s:]+\.[A-Za-z][\w+]*):(\d+)(?::\d+)?(?::| -) ((?:fatal )?(?i:error|warning)(?:\[.+?\]| [A-Z]+\d+)?: .*)",
    ),
    // tsc.
    Pattern::new(r"^(\S[^:]*\.\w+)\((\d+),\d+\): ((?:error|warning) [A-Z]+\d+: .*)"),
    // ruff's concise form, which is also that of flake8.
    Pattern::new(r"^([^\s:]+\.\w+):(\d+):\d+: ((?:[A-Z]+\d+:?|invalid-syntax:|SyntaxError:) .*)"),
    // go build and go vet. A line that Go code logs has no column.
    Pattern::new(r"^(?:vet: )?([^\s:]+\.go):(\d+):\d+: (.*)"),
];
/// rustc and ruff give the place on the line after the text.
static ARROW: Pattern = Pattern::new(r"^ *--> (\S.*?):(\d+):\d+$");
static ARROW_HEADING: Pattern = Pattern::new(r"^((error|warning)(\[.+?\])?:|[A-Z]+\d+|invalid-syntax:) ");
/// eslint gives the file on a line of its own, above all its findings.
static ESLINT: Pattern = Pattern::new(r"^ +(\d+):\d+ +(error|warning) +(.*)");
static FILE: Pattern = Pattern::new(r"^\S[^:]*\.\w+$");
/// A line of source that is quoted under a diagnostic.
static NUMBERED_SOURCE: Pattern = Pattern::new(r"^\d+ +\|");

/// Keeps the first errors, and the first warnings in case there is no error.
#[derive(Default)]
pub(crate) struct Diagnostics {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    current: Option<Diagnostic>,
    /// The last line that was not indented. It may turn out to be a diagnostic's text, or eslint's file.
    heading: String,
}

struct Diagnostic {
    name: String,
    message: Message,
    is_warning: bool,
}

impl Diagnostics {
    pub(crate) fn push(&mut self, line: &str) {
        if self.errors.len() >= MAX_DIAGNOSTICS {
            return;
        }
        if indent(line) > 0 || NUMBERED_SOURCE.matches(line) {
            return self.push_indented(line);
        }
        self.end();
        line.clone_into(&mut self.heading);
        if let Some([file, number, text]) = ONE_LINE.iter().find_map(|form| form.groups(line)) {
            self.begin(file, number, text);
        }
    }

    /// The errors, or the warnings if there is no error.
    pub(crate) fn finish(mut self) -> Vec<Problem> {
        self.end();
        if self.errors.is_empty() { self.warnings } else { self.errors }
    }

    fn push_indented(&mut self, line: &str) {
        if let Some([file, number]) = ARROW.groups(line) {
            let heading = std::mem::take(&mut self.heading);
            if ARROW_HEADING.matches(&heading) {
                self.begin(file, number, &heading);
            }
        } else if let Some([number, level, text]) = ESLINT.groups(line)
            && FILE.matches(&self.heading)
        {
            // eslint pads its columns to the longest entry, which changes as other findings come and go.
            let words: Vec<&str> = text.split_whitespace().collect();
            self.begin(&self.heading.clone(), number, &format!("{level}: {}", words.join(" ")));
        } else if let Some(current) = &mut self.current
            && line.trim() != "|"
        {
            current.message.push(line);
        }
    }

    fn begin(&mut self, file: &str, number: &str, text: &str) {
        self.end();
        self.current = Some(Diagnostic {
            name: format!("{}:{number}", file.strip_prefix("./").unwrap_or(file)),
            message: Message::of(text),
            is_warning: text.to_ascii_lowercase().starts_with("warning"),
        });
    }

    /// The next line is not part of the diagnostic that is being read.
    pub(crate) fn end(&mut self) {
        let Some(diagnostic) = self.current.take() else { return };
        let kept = if diagnostic.is_warning { &mut self.warnings } else { &mut self.errors };
        if kept.len() < MAX_DIAGNOSTICS {
            let problem = diagnostic.message.into_problem(&diagnostic.name);
            // A file that is compiled for two targets has each diagnostic twice, perhaps with other notes under it.
            let is_same = |other: &Problem| {
                other.name == problem.name && other.message.lines().next() == problem.message.lines().next()
            };
            if !kept.iter().any(is_same) {
                kept.push(problem);
            }
        }
    }
}
