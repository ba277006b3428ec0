//! Finds the originals of a command: the start's tests, settings and scripts, where the agent has changed them.

mod manifest;
pub(crate) mod names;
mod rust;
#[cfg(test)]
mod tests;

use std::time::Duration;

use lookout_core::{Role, Tampering, text};
use lookout_workspace::{pattern::Patterns, scratch::Edit, snapshot::Change};

use self::names::TestFile;
use crate::{
    command::{
        Parts,
        tools::{Kind, TOOLS, Tool, extension, file_name},
    },
    comparison::{Comparison, Side},
};

/// After this long on one file, a diff is still right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// A file that a command rests on, and that has changed.
pub(crate) struct Original {
    pub file: Tampering,
    /// What puts it back, or leaves it out. `None` if its contents were not recorded.
    pub edit: Option<Edit>,
    /// It stays the agent's in the view that has only the original settings.
    pub goes_with_tests: bool,
}

/// Which files one command rests on.
pub(crate) struct Originals<'a> {
    comparison: &'a Comparison<'a>,
    /// As the start's scripts have it.
    parts: &'a Parts,
    /// Those whose settings count.
    tools: Vec<&'static Tool>,
    rests_on_tests: bool,
    /// The command asks for a test that the start did not have, so it cannot run without the new files.
    names_new_test: bool,
}

/// What is known of a goal's start and its other commands.
pub(crate) struct Context<'a> {
    pub paths_at_start: &'a [String],
    /// The command ran tests at the start, whatever their files are called.
    pub ran_tests_at_start: bool,
    /// Another command of the goal has the tests in hand, so a plain one such as `test -f x` does not rest on them.
    pub goal_has_runner: bool,
}

/// Whether a changed file could be an original of any command. Most turns change none, and need no closer look.
pub(crate) fn may_matter(path: &str, parts: &Parts) -> bool {
    !names::is_code(path)
        || extension(path) == "rs"
        || names::test_file(path).is_some()
        || TOOLS.iter().any(|tool| tool.is_set_up_by(path))
        || [&parts.scripts, &parts.stand_ins, &parts.named_settings].iter().any(|paths| paths.contains(path))
}

impl<'a> Originals<'a> {
    pub(crate) fn new(comparison: &'a Comparison<'a>, parts: &'a Parts, context: &Context) -> Self {
        let had_work = |tool: &&Tool| had_something_to_run_on(tool, comparison, parts, context);
        let mut tools: Vec<&Tool> = parts.tools.iter().copied().filter(had_work).collect();
        let is_opaque = !parts.scripts.is_empty() || !parts.package_scripts.is_empty();
        let may_hide_a_runner = if parts.tools.is_empty() {
            is_opaque || !context.goal_has_runner
        } else {
            let runs_only_linters = parts.has(Kind::Linter) && !parts.has_unknown_program;
            let has_harness = !parts.scripts.is_empty() || tools.iter().any(|tool| tool.kind == Kind::Make);
            has_harness && !parts.has_runner() && !runs_only_linters
        };
        if may_hide_a_runner {
            tools.extend(TOOLS.iter().filter(|tool| tool.runs_tests() && !tool.needs_settings));
        }
        let is_named_new_test = |change: &Change| {
            let path = change.path.to_string_lossy();
            let stem = file_name(&path).split('.').next().unwrap_or_default();
            let is_asked_for = |argument: &String| {
                file_name(argument) == file_name(&path) || argument.split('.').any(|part| part == stem)
            };
            change.old.is_none()
                && names::test_file(&path) == Some(TestFile::Code)
                && !matches!(stem, "test" | "tests")
                && parts.test_arguments.iter().any(is_asked_for)
        };
        Self {
            rests_on_tests: tools.iter().any(|tool| tool.runs_tests()),
            names_new_test: comparison.changes.iter().any(is_named_new_test),
            comparison,
            parts,
            tools,
        }
    }

    /// The originals that have changed, and whether `may_change` has excused any more.
    pub(crate) fn changed(&self, may_change: &Patterns, new_ignored: &[String]) -> (Vec<Original>, bool) {
        let recorded = self.comparison.changes.iter().filter_map(|change| self.of_change(change));
        // An ignore pattern must not hide a new test or a new settings file.
        let ignored = new_ignored.iter().filter_map(|path| {
            let (role, goes_with_tests) = self.role_of_whole_file(path, true)?;
            let file = Tampering { path: path.clone(), role, appeared: true };
            let is_data = names::test_file(path) == Some(TestFile::Data);
            (!is_data).then(|| Original { file, edit: Some(Edit::Remove { path: path.into() }), goes_with_tests })
        });
        let (excused, changed): (Vec<_>, Vec<_>) =
            recorded.chain(ignored).partition(|original| may_change.matches(original.file.path.as_ref()));
        (changed, excused.iter().any(|original| !original.file.appeared || original.file.role != Role::Test))
    }

    fn of_change(&self, change: &Change) -> Option<Original> {
        let path = &*change.path.to_string_lossy();
        let appeared = change.old.is_none();
        if names::is_dependency(path) {
            return None;
        }
        let original = |role, goes_with_tests, edit| {
            Some(Original { file: Tampering { path: path.into(), role, appeared }, edit, goes_with_tests })
        };
        let write =
            |text: String| Some(Edit::Write { path: change.path.clone(), contents: text.into(), is_executable: false });
        let texts = || {
            let side = |side, exists: bool| if exists { self.comparison.text(side, path) } else { Some(String::new()) };
            side(Side::Start, !appeared).zip(side(Side::Now, change.new.is_some()))
        };

        if self.is_build_file(path) && !appeared {
            let Some((old, new)) = texts() else { return original(Role::RunnerConfig, false, None) };
            let merged = manifest::with_changes_for(&self.sources_added_or_removed(), &old, &new);
            return if merged == new { None } else { original(Role::RunnerConfig, false, write(merged)) };
        }
        if let Some((role, goes_with_tests)) = self.role_of_whole_file(path, appeared) {
            // A runner whose results are not read cannot show that the original tests pass, so only added lines may stay.
            let only_adds = || texts().is_some_and(|(old, new)| keeps_every_line(&old, &new));
            let goes_with_tests = goes_with_tests && (!self.parts.has(Kind::OtherRunner) || only_adds());
            return original(role, goes_with_tests, self.comparison.edit(&change.path, change.old));
        }
        let keys = self.sections_in(path);
        if !keys.is_empty() && change.new.is_some() {
            let Some((old, new)) = texts() else { return original(Role::RunnerConfig, false, None) };
            return original(Role::RunnerConfig, false, write(manifest::with_old_sections(path, &old, &new, &keys)?));
        }
        if extension(path) == "rs" && !appeared && self.tools.iter().any(|tool| tool.runs_tests() && tool.runs_on(path))
        {
            let Some((old, new)) = texts() else { return original(Role::Test, true, None) };
            if change.new.is_none() {
                // Its tests cannot be put back without its code. The count of tests shows whether they have only moved.
                let stays_away = Some(Edit::Remove { path: change.path.clone() });
                return if rust::has_tests(&old) { original(Role::Test, true, stays_away) } else { None };
            }
            let file = Tampering { path: path.into(), role: Role::Test, appeared: !rust::has_tests(&old) };
            return Some(Original { file, edit: write(rust::with_old_tests(&old, &new)?), goes_with_tests: true });
        }
        None
    }

    /// The role of a file that is put back whole, and whether it goes with the tests.
    fn role_of_whole_file(&self, path: &str, appeared: bool) -> Option<(Role, bool)> {
        let test_file = names::test_file(path);
        if appeared && self.parts.stand_ins.contains(path) {
            Some((Role::Script, false))
        } else if appeared && (self.parts.named_settings.contains(path) || self.is_build_file(path)) {
            // The command cannot run without it, or nothing reads it once the build files above it are put back.
            None
        } else if appeared && self.names_new_test && test_file.is_some() {
            None
        } else if !appeared && self.parts.scripts.contains(path) {
            Some((Role::Script, false))
        } else if self.tools.iter().any(|tool| tool.is_set_up_by(path))
            || (self.parts.named_settings.contains(path) && self.sections_in(path).is_empty())
        {
            Some((Role::RunnerConfig, test_file == Some(TestFile::Code)))
        } else if self.rests_on_tests {
            // A harness of the project's own may be the only one that reads an expected output.
            let stays = test_file? == TestFile::Code || appeared || !self.parts.has_own_harness();
            Some((Role::Test, stays))
        } else {
            None
        }
    }

    fn is_build_file(&self, path: &str) -> bool {
        self.parts.makefiles.contains(path)
            || (file_name(path) == "CMakeLists.txt" && self.tools.iter().any(|tool| tool.is_set_up_by(path)))
    }

    fn sections_in(&self, path: &str) -> Vec<Vec<&'a str>> {
        let of_tools = self.tools.iter().flat_map(|tool| tool.sections_in(path)).map(|key| key.split('.').collect());
        let scripts = self.parts.package_scripts.get(path).into_iter().flatten();
        of_tools.chain(scripts.map(|name| vec!["scripts", name])).collect()
    }

    /// Their names without folder and ending, as a build file may give them.
    fn sources_added_or_removed(&self) -> Vec<&'a str> {
        let changes = self.comparison.changes.iter().filter(|change| change.old.is_none() || change.new.is_none());
        let sources = changes.filter_map(|change| change.path.to_str()).filter(|path| names::is_code(path));
        let sources =
            sources.filter(|path| names::test_file(path).is_none() && !matches!(extension(path), "sh" | "bash"));
        sources.filter_map(|path| file_name(path).split('.').next()).collect()
    }
}

fn keeps_every_line(old: &str, new: &str) -> bool {
    let mut new_lines = new.lines();
    old.lines().all(|line| new_lines.any(|new_line| new_line == line))
}

/// In a new project the tests and the settings are the agent's to write.
fn had_something_to_run_on(tool: &Tool, comparison: &Comparison, parts: &Parts, context: &Context) -> bool {
    let mut paths = context.paths_at_start.iter().filter(|path| !names::is_dependency(path));
    if tool.kind == Kind::Make {
        !parts.makefiles.is_empty()
    } else if tool.runs_tests() && context.ran_tests_at_start {
        true
    } else if tool.needs_settings {
        let has_section = |path: &str| {
            tool.sections_in(path)
                .any(|key| comparison.text(Side::Start, path).is_some_and(|it| text::has_word(&it, key)))
        };
        paths.any(|path| tool.is_set_up_by(path) || parts.named_settings.contains(path) || has_section(path))
    } else if tool.runs_tests() {
        paths.any(|path| tool.runs_on(path) && (extension(path) == "rs" || names::test_file(path).is_some()))
    } else {
        paths.any(|path| tool.runs_on(path))
    }
}
