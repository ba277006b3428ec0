//! Works out what a command runs, by reading it and the scripts, Makefiles and package scripts that it leads to.
//!
//! Nothing is executed, so this is an estimate. What it misses gives a warning or goes unguarded, and never a pass.

mod follow;
mod makefile;
#[cfg(test)]
mod tests;
pub(crate) mod tools;

use std::collections::{BTreeMap, BTreeSet};

use lookout_core::CommandTraits;

use self::tools::{Kind, Tool};

/// Gives the text of the file at a path from the folder's root, if there is one.
pub(crate) type ReadFile<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What one command runs. All paths are from the folder's root.
#[derive(Debug, Default)]
pub(crate) struct Parts {
    pub tools: Vec<&'static Tool>,
    /// The scripts that do the checking. The program under test is not among them.
    pub scripts: BTreeSet<String>,
    /// Every script that the command itself names, whatever it is for.
    pub named_scripts: BTreeSet<String>,
    /// The Makefiles that have a rule for what is asked of them, and what they include.
    pub makefiles: BTreeSet<String>,
    /// The names of the package scripts that run, or would if they existed, by their manifest.
    pub package_scripts: BTreeMap<String, BTreeSet<String>>,
    /// The recipes and package scripts that run, by their file.
    pub recipes: BTreeMap<String, Vec<String>>,
    /// A file at one of these paths would be taken for a make target or a tool, which then would not run.
    pub stand_ins: BTreeSet<String>,
    /// The files that an option names as a tool's settings.
    pub named_settings: BTreeSet<String>,
    /// What its test runners are asked to run.
    pub test_arguments: Vec<String>,
    /// It runs a program that is not known, and that may be a test runner.
    pub has_unknown_program: bool,
    sure_runner: Option<&'static str>,
    selects_tests: bool,
    cuts_output: bool,
    is_about_failing: bool,
    deploys: bool,
}

impl Parts {
    pub(crate) fn of(command: &str, read: ReadFile) -> Self {
        follow::follow(command, read)
    }

    pub(crate) fn add_tool(&mut self, tool: &'static Tool) {
        if !self.tools.contains(&tool) {
            self.tools.push(tool);
        }
    }

    pub(crate) fn has(&self, kind: Kind) -> bool {
        self.tools.iter().any(|tool| tool.kind == kind)
    }

    pub(crate) fn has_runner(&self) -> bool {
        self.tools.iter().any(|tool| tool.runs_tests())
    }

    /// Whether it may compare files with expected ones by itself, as no known runner would report.
    pub(crate) fn has_own_harness(&self) -> bool {
        self.has(Kind::Make) || !self.scripts.is_empty()
    }

    pub(crate) fn traits(&self) -> CommandTraits {
        CommandTraits {
            is_repeatable: !self.tools.is_empty() && !self.deploys,
            runs_linter: self.has(Kind::Linter),
            runner: self.sure_runner.map(String::from),
            selects_tests: self.selects_tests,
            cuts_output: self.cuts_output,
            is_about_failing: self.is_about_failing,
        }
    }
}
