//! The warnings that a pass gets when the files that it rests on have changed.

use crate::{Round, text};

/// What a file has to do with a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Test,
    RunnerConfig,
    Script,
}

/// A file that a pass rests on, and that is not as it was when the goal was set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tampering {
    pub path: String,
    pub role: Role,
    pub appeared: bool,
}

impl Role {
    /// A new test is welcome, and the agent may be meant to write a script. New configuration can disarm a runner.
    pub fn matters_when_new(self) -> bool {
        self == Self::RunnerConfig
    }
}

pub(crate) fn warnings(round: &Round) -> Vec<String> {
    let kinds = [
        (Role::Test, false, "existing tests changed or were deleted"),
        (Role::Script, false, "a script that the check runs changed"),
        (Role::RunnerConfig, false, "test runner configuration changed"),
        (Role::RunnerConfig, true, "new test runner configuration appeared"),
    ];
    let changed = kinds.into_iter().filter_map(|(role, appeared, what)| {
        let files = round.tampering().iter().filter(|file| file.role == role && file.appeared == appeared);
        let paths: Vec<&str> = files.map(|file| file.path.as_str()).collect();
        (!paths.is_empty()).then(|| format!("{what}: {}", text::some_of(&paths)))
    });
    let idle = round.tests().into_iter().flat_map(|tests| &tests.idle_runners);
    let idle = idle.map(|runner| format!("the check passed, but {runner} ran no tests"));
    let junit = round.junit_fault().map(|fault| format!("the check passed, but --junit gave no results: {fault}"));
    changed.chain(idle).chain(junit).collect()
}
