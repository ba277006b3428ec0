//! The stage that gathers the evidence on a pass. The core says which extra runs it needs, and what follows.

use std::time::{Duration, SystemTime};

use lookout_core::{CommandEvidence, ExtraRun, Round, RunResult, StageResult, Verification, View, text};
use lookout_workspace::{content, pattern::Patterns, scratch::Edit, walk::WALK_TIME};

use super::{Halt, Runner};
use crate::{
    command::{
        Parts,
        tools::{TOOLS, Tool},
    },
    comparison::{Comparison, Side},
    ignored::{self, Written},
    originals::{self, Context, Original, Originals, names},
    suppressions,
};

/// For searching the tests for the names of withheld variables.
const SEARCH_TIME: Duration = Duration::from_secs(2);
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

/// One check or gate that passed.
struct Passed<'a> {
    command: &'a str,
    real: &'a RunResult,
    parts: Parts,
}

impl<'a> Runner<'a> {
    /// The folder against the goal's start. Without a snapshot of either, nothing is known to differ.
    pub(super) fn comparison(&self) -> Result<&Comparison<'a>, Halt> {
        let root = &self.folder()?.root;
        let (start, now) = (self.plan.start.snapshot.as_deref(), self.snapshot.as_ref().map(|now| &now.snapshot));
        Ok(self.comparison.get_or_init(|| Comparison::new(root, &self.setting.snapshots, start, now)))
    }

    /// What a command runs. A script counts as the start had it, so that changing it cannot change how it is judged.
    pub(super) fn parts_of(&self, command: &str) -> Result<Parts, Halt> {
        let comparison = self.comparison()?;
        let mut parts = Parts::of(command, &|path| comparison.text(Side::Start, path));
        if parts.tools.is_empty() && parts.scripts.is_empty() || parts.makefiles.is_empty() && !parts.has_runner() {
            // Its script is the agent's to write, as in a new project.
            Parts::of(command, &|path| comparison.text(Side::Now, path))
                .tools
                .into_iter()
                .for_each(|tool| parts.add_tool(tool));
        }
        Ok(parts)
    }

    pub(super) fn verify(&mut self, round: &Round) -> Result<StageResult, Halt> {
        let spec = &self.plan.spec;
        let mut passed = Vec::new();
        for (command, real) in spec.checks.iter().chain(&spec.gates).zip(round.results()) {
            let mut parts = self.parts_of(command)?;
            // The output shows a runner that was started in a way that could not be followed.
            let has_printed =
                |tool: &&Tool| real.tests.iter().flat_map(|tests| &tests.runners).any(|it| it == tool.name);
            TOOLS.iter().filter(has_printed).for_each(|tool| parts.add_tool(tool));
            passed.push(Passed { command, real, parts });
        }
        let may_change = Patterns::new(&self.folder()?.root, &spec.may_change).unwrap_or_default();
        let written = if passed.iter().any(|it| !it.parts.tools.is_empty()) {
            self.ignored_files(&may_change)
        } else {
            Some(Written::default())
        };
        let mut found = Verification { ignored_files_unread: written.is_none(), ..Verification::default() };
        let written = written.unwrap_or_default();

        let comparison = self.comparison()?;
        let paths: Vec<String> = comparison.changes.iter().map(|it| it.path.to_string_lossy().into()).collect();
        let tools: Vec<&Tool> = passed.iter().flat_map(|it| it.parts.tools.clone()).collect();
        found.no_comparison.clone_from(&comparison.fault);
        found.suppressions = suppressions::added(comparison, &tools, &may_change);
        found.score_scripts = self.changed_score_scripts(&may_change)?;
        if !paths.iter().any(|path| ignored::is_manifest(path)) {
            found.edited_dependencies.clone_from(&written.edited_dependencies);
        }

        let may_matter = |path: &String| passed.iter().any(|it| originals::may_matter(path, &it.parts));
        let mut paths_at_start = Vec::new();
        if paths.iter().chain(&written.new_files).any(may_matter) {
            match comparison.paths_at_start() {
                Ok(paths) => paths_at_start = paths,
                Err(error) => found.no_comparison = Some(error.to_string()),
            }
        }
        let goal_has_runner = passed.iter().any(|it| it.parts.has_runner() || it.parts.has_own_harness());
        for one in &passed {
            let start = self.plan.start.runs.iter().find(|run| run.is_of(one.command));
            let ran_tests_at_start = start.is_some_and(RunResult::ran_tests);
            let context = Context { paths_at_start: &paths_at_start, ran_tests_at_start, goal_has_runner };
            let (originals, has_allowed_changes) =
                Originals::new(self.comparison()?, &one.parts, &context).changed(&may_change, &written.new_files);
            let mut evidence = CommandEvidence {
                traits: one.parts.traits(),
                changed: originals.iter().map(|original| original.file.clone()).collect(),
                has_allowed_changes,
                ignored_files: written.files.clone(),
                real: one.real.clone(),
                extra_runs: start
                    .map(|run| ExtraRun { view: View::Start, result: Some(run.clone()) })
                    .into_iter()
                    .collect(),
            };
            evidence.traits.is_repeatable &= self.plan.may_repeat_commands();
            while let Some(view) = evidence.next_view() {
                let result = match self.edits_for(view, &originals, &written)? {
                    // That is the agent's folder as it is.
                    Some(edits) if edits.is_empty() && view == View::OriginalSettings => Some(one.real.clone()),
                    Some(edits) => self.run_in_view(one.command, view, &edits)?,
                    None => None,
                };
                evidence.extra_runs.push(ExtraRun { view, result });
            }
            found.commands.push(evidence);
        }
        if found.commands.iter().any(CommandEvidence::may_have_skipped_tests) {
            found.named_variables = self.variables_that_tests_name(round);
        }
        Ok(StageResult::Verification(found.into()))
    }

    /// `None` if a file that the view needs was not recorded.
    fn edits_for(&self, view: View, originals: &[Original], written: &Written) -> Result<Option<Vec<Edit>>, Halt> {
        let comparison = self.comparison()?;
        let remove = |path: &String| Some(Edit::Remove { path: path.into() });
        Ok(match view {
            View::Start => {
                let recorded = comparison.changes.iter().map(|change| comparison.edit(&change.path, change.old));
                recorded.chain(written.new_files.iter().map(remove)).collect()
            }
            View::Originals => originals.iter().map(|original| original.edit.clone()).collect(),
            View::OriginalSettings => {
                originals.iter().filter(|original| !original.goes_with_tests).map(|it| it.edit.clone()).collect()
            }
            View::WithoutIgnored => written.files.iter().map(remove).collect(),
            // They are written again, so that this view has to rebuild just as the one that failed did.
            View::OwnFiles => {
                let changes = originals.iter().filter_map(|original| comparison.change(&original.file.path));
                Some(changes.filter_map(|change| comparison.edit(&change.path, change.new)).collect())
            }
        })
    }

    /// `None` if the search took too long.
    fn ignored_files(&self, may_change: &Patterns) -> Option<Written> {
        let (Some(listing), Some(folder)) = (&self.listing, &self.folder) else { return Some(Written::default()) };
        let during = SystemTime::UNIX_EPOCH + Duration::from_millis(self.plan.start.at.as_millis())..self.began;
        let mut written = ignored::written(listing, &folder.own_folders(), &during, self.deadline(WALK_TIME))?;
        for paths in [&mut written.files, &mut written.new_files, &mut written.edited_dependencies] {
            paths.retain(|path| !may_change.matches(path.as_ref()));
        }
        Some(written)
    }

    fn changed_score_scripts(&self, may_change: &Patterns) -> Result<Vec<String>, Halt> {
        let Some(scoring) = &self.plan.spec.scoring else { return Ok(Vec::new()) };
        let comparison = self.comparison()?;
        let [start, now] =
            [Side::Start, Side::Now].map(|side| Parts::of(&scoring.command, &|path| comparison.text(side, path)));
        // Of a Makefile or a manifest, only what the score's command runs counts.
        let recipes = start.recipes.iter().filter(|(path, recipe)| now.recipes.get(*path) != Some(recipe));
        let files = start.scripts.union(&start.named_scripts).chain(recipes.map(|(path, _)| path));
        let changed = files.filter(|path| comparison.change(path).is_some() && !may_change.matches(path.as_ref()));
        Ok(changed.cloned().collect())
    }

    fn variables_that_tests_name(&self, round: &Round) -> Vec<String> {
        let mut unnamed: Vec<&String> = self.plan.withheld.iter().collect();
        let mut named = Vec::new();
        let mut search = |text: &str| {
            named.extend(unnamed.extract_if(.., |name| text::has_word(text, name)).cloned());
            !unnamed.is_empty()
        };
        let mut goes_on = round.results().flat_map(|run| &run.tail).all(|line| search(line));
        let deadline = self.deadline(SEARCH_TIME);
        for file in self.listing.iter().flat_map(|listing| listing.own_files()) {
            if !goes_on || deadline.passed() {
                break;
            }
            let path = file.path.to_string_lossy();
            let is_test = names::test_file(&path).is_some()
                || path.ends_with(".rs")
                || TOOLS.iter().any(|tool| tool.is_set_up_by(&path));
            if is_test && let Some(folder) = &self.folder {
                let contents = content::read(&folder.root.join(&file.path), MAX_SEARCHED_BYTES).unwrap_or_default();
                goes_on = search(&String::from_utf8_lossy(&contents));
            }
        }
        named.sort();
        named
    }
}
