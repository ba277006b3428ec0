//! The best turn, scores, and what counts as progress where there are results.

use crate::world::*;

pub(crate) fn minimizing(target: Option<f64>) -> Options {
    Options { minimize: Some("./bench".into()), target: target.map(|target| target.try_into().unwrap()), ..checked() }
}

impl World {
    /// Sets a goal on the idle `solo`. The first round is its start, and each later one follows a turn.
    pub(crate) fn plays(&mut self, options: Options, rounds: impl IntoIterator<Item = Round>) -> GoalId {
        let goal = self.set("solo", options);
        for (turn, round) in rounds.into_iter().enumerate() {
            if turn > 0 {
                self.work("solo");
            }
            self.round_ends(goal, round);
        }
        goal
    }

    pub(crate) fn best_turn(&self, goal: GoalId) -> Option<u32> {
        self.goal(goal).measures.best.as_ref().map(|best| best.turn)
    }

    pub(crate) fn attention(&self) -> Vec<String> {
        let notices = self.sent.iter().filter_map(|message| match &message.body {
            Body::Notice(notice) if notice.kind == NoticeKind::Attention => Some(notice.reason.clone()),
            _ => None,
        });
        notices.collect()
    }
}

pub(crate) fn night(failures: &[u64]) -> Vec<Round> {
    failures.iter().zip(0..).map(|(&failed, files)| failing(failed, files)).collect()
}

pub(crate) fn scores(scores: &[f64]) -> Vec<Round> {
    scores.iter().zip(0..).map(|(&score, files)| scored(score, files)).collect()
}

#[test]
fn the_best_turn_has_most_tests_passing_and_a_tie_goes_to_the_earlier() {
    for (failures, best) in [(&[53, 45, 42, 4, 12, 61][..], 3), (&[5, 2, 2], 1), (&[5, 5, 6], 0)] {
        let mut world = World::new();
        let goal = world.plays(checked(), night(failures));
        assert_eq!(world.best_turn(goal), Some(best), "{failures:?}");
    }
}

#[test]
fn without_results_there_is_no_best_turn() {
    let mut world = World::new();
    let goal = world.plays(checked(), [evidence(1, "a", 0), evidence(1, "b", 1)]);
    assert_eq!(world.best_turn(goal), None);
}

#[test]
fn tests_that_no_longer_run_are_no_gain() {
    let mut world = World::new();
    let fewer = evidence(1, "", 1).with_tests(results(3, &["a"]));
    let goal = world.plays(checked(), [failing(20, 0), fewer, evidence(2, "error: no such module", 2)]);
    assert_eq!(world.best_turn(goal), Some(0));
    assert!(world.continuations()[1].contains("1 failing, down from 20. Only 3 pass, where 80 did."));
    assert!(world.continuation().contains("This time the check gave no test results."));
}

#[test]
fn a_turn_that_changed_a_protected_file_is_never_the_best() {
    let mut world = World::new();
    let tampered = failing(0, 1).with(StageResult::Protected(vec!["tests/a.py".into()]));
    let goal = world.plays(checked(), [failing(9, 0), tampered]);
    assert_eq!(world.best_turn(goal), Some(0));
    world.expect(goal, Active, "");
}

#[test]
fn a_score_meets_its_goal_at_the_target_or_beyond() {
    let maximizing = Options { maximize: Some("./bench".into()), minimize: None, ..minimizing(Some(5.0)) };
    for (options, score, status) in [
        (minimizing(Some(5.0)), 5.1, Active),
        (minimizing(Some(5.0)), 5.0, Met),
        (minimizing(Some(5.0)), -1.0, Met),
        (minimizing(Some(5.0)), f64::NAN, Active),
        (minimizing(None), 0.0, Active),
        (maximizing.clone(), 4.9, Active),
        (maximizing, 5.0, Met),
    ] {
        let mut world = World::new();
        let goal = world.plays(options, [failing(1, 0), scored(score, 1)]);
        assert_eq!(world.goal(goal).status(), status, "{score}");
    }
}

#[test]
fn a_score_is_measured_only_after_the_checks_pass() {
    let mut world = World::new();
    let goal = world.checking("solo", minimizing(None));
    assert_eq!([0, 1].map(|code| world.rounds[&goal].needs(Stage::Score, &evidence(code, "", 0))), [true, false]);
    let mut world = World::new();
    let goal = world.plays(minimizing(Some(1.0)), [scored(9.0, 0), failing(1, 1), scored(7.0, 2), scored(8.0, 3)]);
    assert_eq!(world.best_turn(goal), Some(2));
}

#[test]
fn a_plateau_ends_a_goal_with_a_score_after_eight_turns_although_its_states_repeat() {
    let mut world = World::new();
    let goal = world.plays(minimizing(Some(1.0)), (0..8).map(|_| scored(9.0, 0)));
    world.expect(goal, Active, "");
    world.work("solo");
    world.round_ends(goal, scored(9.0, 0));
    world.expect(goal, Stuck, "8 turns in a row brought no new best");
}

#[test]
fn a_new_best_starts_the_plateau_again() {
    let mut world = World::new();
    let goal = world.plays(Options { plateau: Some(2), ..checked() }, night(&[9, 9, 8, 9]));
    world.expect(goal, Active, "");
    world.work("solo");
    world.round_ends(goal, failing(8, 9));
    world.expect(goal, Stuck, "2 turns in a row");
}

#[test]
fn the_same_results_are_the_same_state_whatever_the_text() {
    let mut world = World::new();
    let goal = world.plays(checked(), (0..4).map(|_| failing(2, 0)));
    world.expect(goal, Stuck, "a state already seen");
}

#[test]
fn ten_turns_without_a_gain_ask_once_for_attention() {
    let same_results: fn(u64) -> Round = |files| failing(2, files);
    for (round, what) in [(same_results, "no new best"), (|files| evidence(1, "no access", files), "the same output")] {
        let mut world = World::new();
        let goal = world.plays(checked(), (0..10).map(round));
        assert!(world.attention().is_empty() && !world.continuation().contains("another approach"));
        for files in 10..14 {
            world.work("solo");
            world.round_ends(goal, round(files));
            assert!(world.continuation().contains("try another approach"));
        }
        assert_eq!(world.attention(), [format!("10 turns in a row brought {what}")]);
        world.expect(goal, Active, "");
    }
}

#[test]
fn other_checks_forget_the_best_turn() {
    let mut world = World::new();
    let goal = world.plays(checked(), night(&[9, 3]));
    world.edit(&Person, goal, Options { max_turns: Some(9), ..Options::default() }).unwrap();
    assert_eq!(world.best_turn(goal), Some(1));
    world.edit(&Person, goal, Options { checks: Some(vec!["make all".into()]), ..Options::default() }).unwrap();
    assert_eq!(world.best_turn(goal), None);
}

#[test]
fn a_busy_agents_start_is_measured_for_a_score_unless_its_files_have_changed() {
    for unchanged in [true, false] {
        let mut world = World::new();
        let goal = world.working("solo", minimizing(Some(1.0)));
        assert_eq!(world.rounds[&goal].purpose, Purpose::Start);
        world.round_ends(goal, scored(9.0, 0).with(StageResult::Unchanged(unchanged)));
        assert_eq!(world.best_turn(goal), unchanged.then_some(0));
        assert!(world.continuations().is_empty());
    }
}
