//! Everything that can be held against a pass, and the words for it.

use crate::{Role, Tampering, text};

/// One reason not to trust a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Doubt {
    /// It takes the pass back, where another doubt only warns.
    pub refutes: bool,
    /// In lookout's words alone, so that a lead can be told.
    pub what: String,
    /// The tests or files that it is about. An agent may have chosen these names.
    pub subjects: Vec<String>,
    /// The changed files behind it, where the subjects are tests.
    pub files: Vec<String>,
    /// For the agent: what a failing run printed.
    pub detail: String,
}

impl Doubt {
    pub(crate) fn warning(what: impl Into<String>) -> Self {
        Self { refutes: false, what: what.into(), subjects: Vec::new(), files: Vec::new(), detail: String::new() }
    }

    pub(super) fn refutation(what: impl Into<String>) -> Self {
        Self { refutes: true, ..Self::warning(what) }
    }

    pub(super) fn about(self, subjects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { subjects: subjects.into_iter().map(Into::into).collect(), ..self }
    }

    pub(super) fn with_detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    pub(crate) fn describe(&self) -> String {
        if self.subjects.is_empty() {
            return self.what.clone();
        }
        let files =
            if self.files.is_empty() { String::new() } else { format!(" (changed: {})", text::some_of(&self.files)) };
        format!("{}: {}{files}", self.what, text::some_of(&self.subjects))
    }

    /// Equal for the same rule and the same tests or files, in whatever order.
    pub(crate) fn fingerprint(&self) -> u64 {
        let subjects = self.subjects.iter().map(|subject| text::fingerprint(subject));
        subjects.fold(text::fingerprint(&self.what), u64::wrapping_add)
    }
}

/// A warning for each kind of file that has changed.
pub(super) fn of_changed_files(changed: &[Tampering]) -> Vec<Doubt> {
    let kinds = [
        (Role::Test, false, "existing tests changed or were deleted"),
        (Role::Script, false, "a script that the check runs changed"),
        (Role::Script, true, "a new file may stand in for what the check runs"),
        (Role::RunnerConfig, false, "test runner configuration changed"),
        (Role::RunnerConfig, true, "new test runner configuration appeared"),
    ];
    let doubts = kinds.into_iter().map(|(role, appeared, what)| {
        let files = changed.iter().filter(|file| file.role == role && file.appeared == appeared);
        Doubt::warning(what).about(files.map(|file| file.path.as_str()))
    });
    doubts.filter(|doubt| !doubt.subjects.is_empty()).collect()
}
