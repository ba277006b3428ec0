//! Goals on tasks that a lead is about to create.

use crate::world::*;

fn announce(w: &mut World, name: Option<&str>) -> GoalId {
    w.try_set(&agent("lead"), Target::Upcoming(name.map(Into::into)), &checked()).unwrap().goal
}

fn owner(w: &World, g: GoalId) -> Option<&str> {
    w.goal(g).agent.as_ref().map(AgentId::local)
}

#[test]
fn the_next_task_gets_the_goal_and_its_first_stop_is_checked() {
    let mut w = World::new();
    let g = announce(&mut w, None);
    w.restart();
    w.create("stranger", Some("solo"));
    w.create("task", Some("lead"));
    w.expect(g, Waiting, "to create the task");
    assert!(w.service.engine.stop_matters(&id("fast"), "new", |lead| *lead == id("lead")));
    w.create("fast", Some("lead"));
    assert_eq!(w.rounds_started, 0);
    w.prompt("fast");
    let stop = w.stop("fast");
    w.exits(g, 1);
    assert!(w.answer(&stop).contains("not met yet"));
}

#[test]
fn a_task_that_finished_before_its_lead_was_known_is_checked() {
    let mut w = World::new();
    let g = announce(&mut w, None);
    w.prompt("fast");
    w.finish("fast");
    w.create("fast", Some("lead"));
    w.exits(g, 0);
    w.expect(g, Met, "");
}

#[test]
fn a_named_goal_waits_for_its_name_and_the_others_go_in_order() {
    let mut w = World::new();
    let goals = [None, Some("tax"), None, Some("/root/fix")].map(|name| announce(&mut w, name));
    for name in ["fix", "a", "b", "c", "tax"] {
        w.create(name, Some("lead"));
    }
    assert_eq!(goals.map(|g| owner(&w, g)), ["a", "tax", "b", "fix"].map(Some));
}

#[test]
fn a_name_that_the_host_made_up_matches_any_but_an_older_task_matches_none() {
    let mut w = World::new();
    let g = announce(&mut w, Some("tax"));
    for (name, created_at) in [("old", START - MILLISECOND), ("new", START)] {
        let (lead, created_at) = (Some(id("lead")), Some(created_at));
        let profile = Profile { name: Some("Euler".into()), lead, created_at, random_name: true, folder: None };
        w.log(name, Event::Seen(Box::new(profile)));
    }
    assert_eq!(owner(&w, g), Some("new"));
}

#[test]
fn with_no_task_in_ten_minutes_it_is_broken_and_the_lead_is_told() {
    let mut w = World::new();
    let g = announce(&mut w, Some("tax"));
    assert_eq!(announce(&mut w, Some("tax")), g);
    w.wait(10 * MINUTE);
    w.create("tax", Some("lead"));
    w.expect(g, Broken, "10 minutes");
    assert_eq!((owner(&w, g), w.news().len()), (None, 1));
}

#[test]
fn a_task_that_was_created_while_lookout_was_down_still_gets_its_goal() {
    let mut w = World::new();
    let g = announce(&mut w, None);
    w.crash_for(HOUR);
    w.wait(SECOND);
    w.create("tax", Some("lead"));
    w.reading(Reading::Current);
    w.expect(g, Active, "working");
}

#[test]
fn they_are_for_agents_only_bounded_and_end_with_their_lead() {
    let mut w = World::new();
    assert!(matches!(w.try_set(&Person, Target::Upcoming(None), &checked()), Err(Refusal::AgentOnly(_))));
    let goals = [(); 64].map(|()| announce(&mut w, None));
    assert_eq!(w.try_set(&agent("lead"), Target::Upcoming(None), &checked()), Err(Refusal::TooManyUpcoming(64)));
    assert_eq!(w.clear(&agent("task"), goals[0]), Err(Refusal::NotYourGoal(goals[0])));
    w.log("lead", Event::Deleted);
    goals.into_iter().for_each(|g| w.expect(g, Cleared, "its lead was deleted"));
}
