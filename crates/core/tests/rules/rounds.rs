//! The results of rounds, made up for stories.

use std::sync::atomic::{AtomicU64, Ordering};

use lookout_core::{units::SECOND, *};

/// A round with a check's exit code and output, in a workspace whose contents are named by `files`.
pub(crate) fn evidence(code: i32, output: &str, files: u64) -> Round {
    only_files(files, 1).with(StageResult::Checks(runs(*run(code, output))))
}

/// A list of one command, `make test`.
pub(crate) fn runs(last: CheckRun) -> Box<Runs> {
    let (each, tests) = (vec![RunResult::new("make test", &last)], last.output.tests.clone());
    Box::new(Runs { last, each, tests, junit_fault: None })
}

/// What is known of a pass of `make test`, a known test runner, where nothing has changed.
pub(crate) fn command_evidence(round: &Round) -> CommandEvidence {
    CommandEvidence {
        traits: CommandTraits { is_repeatable: true, ..CommandTraits::default() },
        changed: Vec::new(),
        has_allowed_changes: false,
        ignored_files: Vec::new(),
        real: round.results().next().unwrap().clone(),
        extra_runs: Vec::new(),
    }
}

/// A round whose check exits 0, and that the evidence refutes because of this script.
pub(crate) fn refuted(script: &str, files: u64) -> Round {
    let found = Verification { score_scripts: vec![script.into()], ..Verification::default() };
    failing(0, files).with(StageResult::Verification(found.into()))
}

pub(crate) fn run(code: i32, output: &str) -> Box<CheckRun> {
    let lines: Vec<&str> = output.lines().collect();
    let errors = lines.iter().zip(0..).filter(|(line, _)| line.starts_with("error"));
    let output = Output {
        lines: lines.len() as u64,
        tail: lines[lines.len().saturating_sub(60)..].iter().map(|line| text::clip(line, 1000).into()).collect(),
        failures: errors.take(30).map(|(line, number)| (number, text::clip(line, 1000).into())).collect(),
        fingerprint: text::fingerprint(output),
        ..Output::default()
    };
    let summary = CheckSummary { end: CheckEnd::Exited(code), took: 5 * SECOND / 2, log: "/logs/1.log".into() };
    Box::new(CheckRun { index: 0, repeat: 0, summary, output, exit_decides: false, hid_verdict: false })
}

/// Its snapshot is `s` and the number.
pub(crate) fn only_files(state: u64, changed: u64) -> Round {
    let changes = Changes { changed, names: vec!["src/tax.rs".into()], deleted: 0 };
    let snapshot = SnapshotResult { id: Some(format!("s{state}")), ..SnapshotResult::default() };
    Round {
        stages: vec![
            StageResult::Snapshot(snapshot),
            StageResult::Files(Some(Files { state, changes: Some(changes) })),
        ],
    }
}

/// The results of a run in which so many tests passed, and these failed.
pub(crate) fn results(passed: u64, failing: &[impl AsRef<str>]) -> TestResults {
    let problem = |name: &str| Problem {
        name: name.into(),
        message: format!("{name} got 1207, and wanted 1206"),
        fingerprint: text::fingerprint(name),
    };
    TestResults {
        runners: vec!["pytest".into()],
        counts: TestCounts { passed: Some(passed), failed: failing.len() as u64, skipped: 0 },
        failing: failing.iter().map(|name| problem(name.as_ref())).collect(),
        failed_outside_tests: 0,
        complete: true,
        last_summary_failed: !failing.is_empty(),
        idle_runners: Vec::new(),
    }
}

/// A round in which the first `failed` of 100 tests fail. Its output's text is new every time.
pub(crate) fn failing(failed: u64, files: u64) -> Round {
    static SEEDS: AtomicU64 = AtomicU64::new(0);
    let names: Vec<String> = (0..failed).map(|number| format!("test_{number}")).collect();
    evidence((failed > 0).into(), &format!("seed {}", SEEDS.fetch_add(1, Ordering::Relaxed)), files)
        .with_tests(results(100 - failed, &names))
}

/// A round whose checks pass, with this score.
pub(crate) fn scored(score: f64, files: u64) -> Round {
    evidence(0, "", files).with(StageResult::Score { run: run(0, &score.to_string()), value: score.try_into().ok() })
}

/// Shapes a round for a story.
pub(crate) trait Staging {
    /// The round with this result, in the place of any other of the same stage.
    fn with(self, stage: StageResult) -> Self;
    fn with_tests(self, tests: TestResults) -> Self;
    fn with_idle_runner(self, runner: &str) -> Self;
    fn check_mut(&mut self) -> &mut CheckRun;
}

impl Staging for Round {
    fn with(mut self, stage: StageResult) -> Self {
        self.stages.retain(|other| std::mem::discriminant(other) != std::mem::discriminant(&stage));
        self.stages.push(stage);
        self
    }

    fn with_tests(mut self, tests: TestResults) -> Self {
        let mut last = self.check_mut().clone();
        last.output.tests = Some(tests);
        self.with(StageResult::Checks(runs(last)))
    }

    fn with_idle_runner(self, runner: &str) -> Self {
        let round = self.with_tests(TestResults { idle_runners: vec![runner.into()], ..results(0, &[""; 0]) });
        let found = Verification { commands: vec![command_evidence(&round)], ..Verification::default() };
        round.with(StageResult::Verification(found.into()))
    }

    fn check_mut(&mut self) -> &mut CheckRun {
        let mut stages = self.stages.iter_mut();
        stages
            .find_map(|stage| if let StageResult::Checks(runs) = stage { Some(&mut runs.last) } else { None })
            .unwrap()
    }
}
