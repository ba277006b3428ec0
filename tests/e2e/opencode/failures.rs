//! The errors that OpenCode names.

use lookout_tests::Host;
use serde_json::json;

use super::W;

#[test]
fn each_error_of_a_provider_is_treated_by_its_class() {
    let w = W::start();
    for (status, code, expected, reason) in [
        (429, "subscription_sharing_usage_limit_exceeded", "waiting", "usage limit"),
        (429, "rate_limit_exceeded", "waiting", "outage"),
        (429, "insufficient_quota", "broken", "no credit"),
        (429, "project_spend_limit_exceeded", "broken", "spend cap"),
        (404, "model_not_found", "broken", "model is not known"),
        (400, "content_policy_violation", "paused", "safety"),
    ] {
        let agent = w.another_agent(code);
        let goal = w.set_on(&agent, &["--check", "false"]).id();
        w.host.model.refuse_with(&agent, status, &json!({"code": code, "message": "no"}), "Retry-After: 3600\r\n");
        w.lookout.reaches(&goal, expected).because(reason);
        assert!(!w.host.has_work(&agent), "{code}");
    }
}

#[test]
fn an_answer_that_the_filter_cuts_off_pauses_the_goal() {
    let w = W::start();
    let goal = w.set(&["--check", "false"]);
    w.host.model.filter(&w.agent);
    w.lookout.reaches(&goal, "paused").because("safety");
    w.assert_nothing_sent();
}
