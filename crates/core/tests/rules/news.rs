//! What a lead hears, and when.

use crate::world::*;

#[test]
fn the_lead_hears_nothing_until_the_goal_ends_and_then_once() {
    let mut w = World::on(Capabilities { task_updates: true, ..CAN_DO_ALL });
    let g = w.checking("task", checked());
    w.exits(g, 1);
    w.work("task");
    assert!(w.news().is_empty());
    w.exits(g, 0);
    w.restart();
    let to_lead: Vec<_> = w.sent.iter().filter(|message| message.agent == id("lead")).collect();
    assert_eq!((to_lead.len(), to_lead[0].goal), (1, Some(g)));
}

#[test]
fn a_task_with_no_goal_is_told_of_only_where_the_host_wants_that_and_never_from_history() {
    for (task_updates, reading, expected) in
        [(true, Reading::Current, 1), (true, Reading::History, 0), (false, Reading::Current, 0)]
    {
        let mut w = World::on(Capabilities { task_updates, ..CAN_DO_ALL });
        w.reading(reading);
        w.prompt("task");
        w.finish("task");
        w.reading(Reading::Current);
        assert_eq!(w.news().len(), expected);
    }
}

#[test]
fn only_a_leads_own_clear_goes_untold() {
    for (caller, expected) in [(agent("lead"), 0), (agent("task"), 1), (Person, 1)] {
        let mut w = World::new();
        let g = w.set_as(&agent("task"), "task", checked()).unwrap();
        w.clear(&caller, g).unwrap();
        assert_eq!(w.news().len(), expected, "{caller:?}");
    }
}

#[test]
fn a_resumed_goal_has_news_of_each_ending_even_if_the_first_is_undelivered() {
    let mut w = World::new();
    w.delivery = None;
    let g = w.working("task", checked());
    w.reply("task", "GOAL BLOCKED: no key");
    w.resume(&Person, g).unwrap();
    w.exits(g, 0);
    w.sent.clear();
    w.restart();
    assert_eq!(w.news().into_iter().map(|news| news.status).collect::<Vec<_>>(), ["blocked", "met"]);
}

#[test]
fn a_lead_that_takes_no_input_gets_its_news_at_its_next_stop() {
    let mut w = World::new();
    w.log("lead", Event::TakesInput(false));
    w.prompt("lead");
    let g = w.checking("task", checked());
    w.exits(g, 0);
    w.restart();
    assert!(w.news().is_empty() && w.service.engine.stop_matters(&id("lead"), "new", |_| true));
    let first = w.stop("lead");
    w.restart();
    w.ask_again("lead", &first);
    assert!(w.answer(&first).contains("met its goal"));
    let second = w.stop("lead");
    assert!(w.is_released(&second));
}

#[test]
fn news_that_one_answer_cannot_hold_waits_for_the_next_stop() {
    let mut w = World::new();
    w.log("lead", Event::TakesInput(false));
    w.prompt("lead");
    for _ in 0..3 {
        let g = w.working("task", checked());
        w.reply("task", &"x".repeat(5000));
        w.exits(g, 0);
    }
    let answers = [w.stop("lead"), w.stop("lead")].map(|stop| w.answer(&stop));
    assert!(answers[0].len() <= 9000);
    assert_eq!(answers.map(|answer| answer.matches("met its goal").count()), [2, 1]);
}

#[test]
fn a_deleted_lead_is_sent_nothing() {
    let mut w = World::new();
    let g = w.checking("task", checked());
    w.log("lead", Event::Deleted);
    w.restart();
    w.exits(g, 0);
    assert!(w.news().is_empty());
}
