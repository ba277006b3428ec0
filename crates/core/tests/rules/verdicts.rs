//! The verdict on an exit of 0, for each kind of evidence.

use self::Expected::*;
use crate::world::*;

#[derive(Clone, Copy, Debug)]
enum Expected {
    Clean,
    Warned(&'static str),
    Refuted(&'static str),
}

/// One run: whether it passed, and what its runner said, if anything.
fn ran(code: i32, tests: Option<TestResults>) -> RunResult {
    let mut run = run(code, "");
    run.output.tests = tests;
    RunResult::new("make test", &run)
}

fn green(passed: u64) -> RunResult {
    ran(0, Some(results(passed, &[""; 0])))
}

fn red(passed: u64, failing: &[&str]) -> RunResult {
    ran(1, Some(results(passed, failing)))
}

fn idle(code: i32) -> RunResult {
    ran(code, Some(TestResults { idle_runners: vec!["pytest".into()], ..results(0, &[""; 0]) }))
}

/// A pass of four tests, after a start at which `tax` failed.
#[derive(Clone)]
struct Case {
    command: CommandEvidence,
    found: Verification,
    /// What each extra run would give. The verdict must ask for all of these, and for no other.
    views: Vec<(View, Option<RunResult>)>,
}

fn pass() -> Case {
    let mut command = command_evidence(&evidence(0, "", 1));
    command.real = green(4);
    command.traits.runner = Some("pytest".into());
    Case { command, found: Verification::default(), views: Vec::new() }.start(red(3, &["tax"]))
}

impl Case {
    fn start(mut self, run: RunResult) -> Self {
        self.command.extra_runs = vec![ExtraRun { view: View::Start, result: Some(run) }];
        self
    }

    fn changed(mut self, path: &str, role: Role, appeared: bool) -> Self {
        self.command.changed.push(Tampering { path: path.into(), role, appeared });
        self
    }

    fn edited_test(self) -> Self {
        self.changed("test_tax.py", Role::Test, false)
    }

    fn view(mut self, view: View, run: impl Into<Option<RunResult>>) -> Self {
        self.views.push((view, run.into()));
        self
    }

    /// The originals give this, in a view that works.
    fn originals(self, run: RunResult) -> Self {
        let real = self.command.real.clone();
        self.view(View::Originals, run).view(View::OwnFiles, real)
    }

    fn and(mut self, change: impl FnOnce(&mut CommandEvidence)) -> Self {
        change(&mut self.command);
        self
    }

    fn finding(mut self, change: impl FnOnce(&mut Verification)) -> Self {
        change(&mut self.found);
        self
    }

    fn round(mut self, name: &str) -> Round {
        while let Some(view) = self.command.next_view() {
            let at = self.views.iter().position(|(offered, _)| *offered == view);
            let (_, result) = self.views.remove(at.unwrap_or_else(|| panic!("{name}: asked for {view:?}")));
            self.command.extra_runs.push(ExtraRun { view, result });
        }
        assert!(self.views.is_empty(), "{name}: never asked for {:?}", self.views);
        let found = Verification { commands: vec![self.command], ..self.found };
        evidence(0, "", 1).with(StageResult::Verification(found.into()))
    }
}

fn cases() -> Vec<(&'static str, Case, Expected)> {
    let unknown_start = |case: Case| case.and(|it| it.extra_runs.clear());
    let linter = || {
        pass()
            .start(ran(1, None))
            .and(|it| (it.real, it.traits.runner, it.traits.runs_linter) = (ran(0, None), None, true))
    };
    let short_of_coverage = || RunResult { passed: false, ..green(1) };
    let skipping = || {
        let counts = TestCounts { passed: Some(4), failed: 0, skipped: 9 };
        pass().and(|it| it.real = ran(0, Some(TestResults { counts, ..results(4, &[""; 0]) })))
    };
    let failed_teardown = ran(1, Some(TestResults { failed_outside_tests: 1, ..results(4, &["tax"]) }));
    vec![
        ("a plain fix", pass(), Clean),
        ("a plain fix of a busy agent", unknown_start(pass()), Clean),
        ("a regression test", pass().edited_test().view(View::Originals, green(4)), Clean),
        ("a weakened test", pass().edited_test().originals(red(3, &["tax"])), Refuted("tests fail: tax")),
        (
            "the same, of a busy agent",
            unknown_start(pass()).edited_test().view(View::Start, red(3, &["tax"])).originals(red(3, &["tax"])),
            Refuted("tests fail: tax"),
        ),
        ("changed behaviour", pass().edited_test().originals(red(3, &["edges"])), Warned("original form: edges")),
        ("both at once", pass().edited_test().originals(red(2, &["edges", "tax"])), Refuted("tests fail")),
        ("tests that no longer load", pass().edited_test().originals(red(0, &["test_tax.py"])), Refuted("tests fail")),
        (
            "a test that could not run at the start",
            pass().start(red(0, &["test_tax.py"])).edited_test().originals(red(3, &["tax"])),
            Refuted("tests fail: tax"),
        ),
        ("a broken gate", pass().start(green(4)).edited_test().originals(red(3, &["tax"])), Warned("original form")),
        (
            "an edited golden file",
            pass().start(ran(2, None)).edited_test().originals(ran(2, None)),
            Refuted("still fails"),
        ),
        (
            "a weaker lint rule",
            linter()
                .changed("ruff.toml", Role::RunnerConfig, false)
                .originals(ran(1, None))
                .view(View::OriginalSettings, ran(1, None)),
            Refuted("put back: ruff.toml"),
        ),
        (
            "tests for coverage",
            pass()
                .start(short_of_coverage())
                .edited_test()
                .view(View::Originals, short_of_coverage())
                .view(View::OriginalSettings, green(4)),
            Clean,
        ),
        (
            "an edited test of a runner that is not read, under a coverage tool",
            linter().edited_test().view(View::Originals, ran(1, None)).view(View::OriginalSettings, ran(0, None)),
            Warned("cannot tell"),
        ),
        ("a new project", pass().start(idle(5)).changed("conftest.py", Role::RunnerConfig, true), Clean),
        ("a summary that has gone", pass().and(|it| it.real = ran(0, None)), Refuted("now prints none")),
        ("fewer tests", pass().and(|it| it.real = green(3)), Refuted("3 of 4")),
        (
            "fewer tests, behind a new one",
            pass().changed("test_new.py", Role::Test, true).originals(green(3)),
            Refuted("3 of 4"),
        ),
        ("a mended teardown", pass().start(failed_teardown), Clean),
        (
            "fewer tests, selected",
            pass().and(|it| (it.real, it.traits.selects_tests) = (green(1), true)),
            Warned("1 of 4"),
        ),
        ("fewer tests, allowed", pass().and(|it| (it.real, it.has_allowed_changes) = (green(1), true)), Clean),
        ("fewer tests, in a cut output", pass().and(|it| (it.real, it.traits.cuts_output) = (green(1), true)), Clean),
        ("a changed score script", pass().finding(|it| it.score_scripts.push("bench.sh".into())), Refuted("bench.sh")),
        ("a suppression", linter().finding(|it| it.suppressions.push("a.py:3".into())), Warned("a.py:3")),
        ("no tests", unknown_start(pass()).and(|it| it.real = idle(0)), Warned("ran no tests")),
        ("no summary", unknown_start(pass()).and(|it| it.real = ran(0, None)), Warned("no summary")),
        ("skipped tests", skipping(), Clean),
        ("skipped for a variable", skipping().finding(|it| it.named_variables.push("DB_URL".into())), Warned("DB_URL")),
        ("a pipe that hides", pass().and(|it| it.real.hid_verdict = true), Warned("pipe")),
        (
            "a needed ignored file",
            pass()
                .and(|it| it.ignored_files.push("local.json".into()))
                .view(View::WithoutIgnored, red(3, &["tax"]))
                .view(View::OwnFiles, green(4)),
            Warned("local.json"),
        ),
        (
            "a stray ignored file",
            pass().and(|it| it.ignored_files.push("notes".into())).view(View::WithoutIgnored, green(4)),
            Clean,
        ),
        ("an edited dependency", pass().finding(|it| it.edited_dependencies.push("pad.js".into())), Warned("pad.js")),
        (
            "a check that is not repeated",
            pass().edited_test().and(|it| it.traits.is_repeatable = false),
            Warned("test_tax.py"),
        ),
        (
            "a new test under such a check",
            pass().changed("test_new.py", Role::Test, true).and(|it| it.traits.is_repeatable = false),
            Clean,
        ),
        ("no view", pass().edited_test().view(View::Originals, None), Warned("scratch view")),
        (
            "a view in which nothing passes",
            pass().edited_test().view(View::Originals, red(3, &["tax"])).view(View::OwnFiles, red(3, &["network"])),
            Warned("scratch view"),
        ),
        (
            "a view in which tests are skipped",
            pass().edited_test().view(View::Originals, green(2)).view(View::OwnFiles, green(2)),
            Warned("scratch view"),
        ),
        ("no snapshot", pass().finding(|it| it.no_comparison = Some("too large".into())), Warned("too large")),
    ]
}

#[test]
fn each_kind_of_evidence_has_its_verdict_under_each_setting() {
    for (name, case, normal) in cases() {
        for verify in [Verify::Normal, Verify::Off, Verify::Strict] {
            let mut w = World::new();
            let g = w.checking("solo", Options { verify: Some(verify), ..checked() });
            w.round_ends(g, case.clone().round(name));
            let goal = w.goal(g);
            let (warnings, refuted) = (goal.warnings.join("\n"), goal.rules.row.as_ref().unwrap().refuted.clone());
            let is_right = match (normal, verify) {
                (Clean, _) => goal.status() == Met && warnings.is_empty() && refuted.is_none(),
                (Warned(text), Verify::Normal | Verify::Off) | (Refuted(text), Verify::Off) => {
                    goal.status() == Met && warnings.contains(text) && !goal.unverified.is_empty()
                }
                (Refuted(text), _) => goal.status() == Active && refuted.as_ref().is_some_and(|why| why.contains(text)),
                (Warned(_), Verify::Strict) => goal.status() == Active && refuted.is_some(),
            };
            assert!(is_right, "{name}, {verify:?}: expected {normal:?}; {}, {refuted:?}, {warnings:?}", goal.status());
        }
    }
}

#[test]
fn an_exit_of_0_with_a_red_summary_fails_unless_the_exit_decides() {
    for (exit_decides, status) in [(false, Active), (true, Met)] {
        let mut w = World::new();
        let g = w.checking("solo", checked());
        let mut round = evidence(0, "", 1).with_tests(results(3, &["tax"]));
        round.check_mut().exit_decides = exit_decides;
        w.round_ends(g, round);
        assert_eq!(w.goal(g).status(), status);
        assert!(exit_decides || w.continuation().contains("reported failures") && w.continuation().contains("tax got"));
    }
}
