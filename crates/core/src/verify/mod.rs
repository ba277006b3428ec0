//! Weighs an exit of 0 against the evidence. A pass stands, stands with warnings, or is refuted.

mod command;
mod doubt;
mod evidence;

pub(crate) use self::doubt::Doubt;
pub use self::evidence::{CommandEvidence, CommandTraits, ExtraRun, Role, Tampering, Verification, View};
use crate::{Round, Spec, Verify, units};

/// What the evidence says of a round whose checks and gates passed.
#[derive(Default)]
pub(crate) struct Verdict {
    /// The first reason why the pass does not stand.
    pub refutation: Option<Doubt>,
    pub warnings: Vec<Doubt>,
    /// What speaks for the pass besides its exit code, in lookout's words alone.
    pub verified: Vec<String>,
}

/// A pass that was refuted. It is remembered until the next round, so that a person can accept it.
#[derive(Clone, Debug)]
pub struct Refuted {
    /// Equal for the same rule, and the same tests or files.
    pub fingerprint: u64,
    /// How many turns the agent had completed by then.
    pub turns: u64,
    pub reason: String,
    /// What an accepted pass is warned of: the refutation itself, other doubts, and the stages that never ran.
    pub remarks: Remarks,
}

/// What a pass was verified against, and what is held against it.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    pub verified: Vec<String>,
    /// The warnings without their names of tests and files, so that a lead can be told.
    pub unverified: Vec<String>,
    pub warnings: Vec<String>,
}

impl Verdict {
    pub(crate) fn remarks(&self) -> Remarks {
        let doubts = || self.refutation.iter().chain(&self.warnings);
        let mut unverified: Vec<String> = Vec::new();
        for doubt in doubts() {
            if !unverified.contains(&doubt.what) {
                unverified.push(doubt.what.clone());
            }
        }
        Remarks { verified: self.verified.clone(), unverified, warnings: doubts().map(Doubt::describe).collect() }
    }
}

/// `doubts` are those that the goal has had from before this round.
pub(crate) fn weigh(spec: &Spec, round: &Round, mut doubts: Vec<Doubt>) -> Verdict {
    let mut originals_pass = false;
    if let Some(found) = round.verification() {
        for command in &found.commands {
            match command.weigh() {
                Ok(weighed) => {
                    originals_pass |= weighed.originals_pass;
                    doubts.extend(weighed.doubts);
                }
                Err(_) => doubts.push(Doubt::warning("a run that the pass should be compared with was not made")),
            }
            doubts.extend(doubts_of_output(command, found));
        }
        doubts.extend(doubts_of_files(found));
    }
    match (round.tampering(), round.verification().and_then(|found| found.no_comparison.as_ref())) {
        (Some(changed), _) => doubts.extend(doubt::of_changed_files(changed)),
        (None, Some(why)) => {
            doubts.push(Doubt::warning("the tests and settings could not be compared with the start").about([why]));
        }
        (None, None) => {}
    }
    let junit_fault = round.checks().and_then(|runs| runs.junit_fault.as_ref());
    doubts.extend(
        junit_fault.map(|fault| Doubt::warning("the check passed, but --junit gave no results").about([fault])),
    );

    let mut verdict = Verdict { verified: verified(spec, round, originals_pass), ..Verdict::default() };
    // Refutations come first.
    doubts.sort_by_key(|doubt| !doubt.refutes);
    for doubt in doubts {
        let refutes = match spec.verify {
            Verify::Off => false,
            Verify::Normal => doubt.refutes,
            Verify::Strict => true,
        };
        let is_repeat = verdict.refutation.iter().chain(&verdict.warnings).any(|it| it.describe() == doubt.describe());
        if refutes && verdict.refutation.is_none() {
            verdict.refutation = Some(doubt);
        } else if !is_repeat {
            verdict.warnings.push(doubt);
        }
    }
    verdict
}

fn doubts_of_output(command: &CommandEvidence, found: &Verification) -> Vec<Doubt> {
    let (traits, real) = (&command.traits, &command.real);
    let mut doubts = Vec::new();
    if real.hid_verdict {
        doubts.push(Doubt::warning("a pipe in the check hides the verdict of what comes before it"));
    }
    if traits.is_about_failing {
        return doubts;
    }
    let Some(tests) = &real.tests else {
        let what = if traits.cuts_output {
            "the check hides its test runner's summary, so lookout cannot tell that tests ran"
        } else {
            "the check passed, but its test runner printed no summary"
        };
        doubts.extend(traits.runner.as_ref().map(|runner| Doubt::warning(what).about([runner])));
        return doubts;
    };
    if tests.last_summary_failed {
        doubts.push(Doubt::warning("the check exited 0, although its test runner reported failures"));
    }
    for runner in &tests.idle_runners {
        let what =
            if traits.cuts_output { "ran no tests in the part of its output that is left" } else { "ran no tests" };
        doubts.push(Doubt::warning(format!("the check passed, but {runner} {what}")));
    }
    if command.may_have_skipped_tests() && !found.named_variables.is_empty() {
        let how = if tests.counts.skipped > 0 { "were" } else { "may have been" };
        let what =
            format!("tests {how} skipped, and they name a variable that lookout withheld (--env NAME passes it)");
        doubts.push(Doubt::warning(what).about(&found.named_variables));
    }
    doubts
}

impl CommandEvidence {
    /// A runner that does not count its passes does not count its skips either.
    pub fn may_have_skipped_tests(&self) -> bool {
        self.real.counts().is_some_and(|counts| counts.skipped > 0 || counts.passed.is_none())
    }
}

fn doubts_of_files(found: &Verification) -> Vec<Doubt> {
    let lists = [
        (Doubt::refutation("the script that gives the score changed"), &found.score_scripts),
        (Doubt::warning("new lines silence a tool that the check runs"), &found.suppressions),
        (Doubt::warning("an installed dependency was edited, and no manifest"), &found.edited_dependencies),
    ];
    let lists = lists.into_iter().filter(|(_, subjects)| !subjects.is_empty());
    let mut doubts: Vec<Doubt> = lists.map(|(doubt, subjects)| doubt.about(subjects)).collect();
    if found.ignored_files_unread {
        doubts.push(Doubt::warning("the ignored files are too many to search for edits"));
    }
    doubts
}

fn verified(spec: &Spec, round: &Round, originals_pass: bool) -> Vec<String> {
    let mut verified = Vec::new();
    // A gate often runs the same tests again, so its counts are not added.
    let lists = [round.checks(), round.gates()].into_iter().flatten().filter_map(|runs| runs.tests.as_ref());
    let passing = lists.map(|tests| tests.counts).filter(|counts| counts.failed == 0 && counts.passed != Some(0));
    if let Some(most) = passing.map(|counts| counts.passed).max() {
        verified.push(most.map_or_else(|| "passing tests".into(), |passed| units::count(passed, "passing test")));
        let is_unchanged = |command: &CommandEvidence| {
            !command.has_allowed_changes && command.changed.iter().all(|file| file.is_new_test())
        };
        let compared = round.verification().filter(|found| found.no_comparison.is_none());
        if !originals_pass && compared.is_some_and(|found| found.commands.iter().all(is_unchanged)) {
            verified.push("no change to existing tests or settings".into());
        }
    }
    if originals_pass {
        verified.push("a run with the original tests and settings".into());
    }
    if round.gates().is_some() {
        verified.push(units::count(spec.gates.len() as u64, "gate"));
    }
    if round.hidden_check().is_some() {
        verified.push(units::count(spec.hidden_checks.len() as u64, "hidden check"));
    }
    if !spec.protect.is_empty() {
        verified.push("the protected files".into());
    }
    verified
}
