//! The first paragraph of a continuation: what the last turn did to the tests and the score.

use std::cmp::Ordering;

use super::{Continuation, Objection};
use crate::{Goal, text, units};

const NAMED_TESTS: usize = 5;
const MAX_NAME_BYTES: usize = 80;

/// Empty if there are no results to speak of. Without `with_names`, tests are only counted.
pub(super) fn describe(continuation: &Continuation, with_names: bool) -> String {
    let goal = continuation.goal;
    let mut sentences = Vec::new();
    // The results of such a round would read as good news.
    let is_misleading =
        continuation.round.hidden_check_failed() || matches!(continuation.objection, Some(Objection::Refuted(_)));
    if is_misleading && continuation.restored.is_none() {
        return String::new();
    }
    if continuation.round.score_run().is_some() {
        sentences.extend(score(goal));
    } else {
        sentences.extend(failing(goal));
        if with_names {
            sentences.extend(fixed_and_broken(goal));
        }
    }
    if let Some(best) = continuation.restored {
        let results = best.measure.describe().unwrap_or_default();
        let turn = units::turn(best.turn);
        sentences.push(format!(
            "That is no better, so lookout has put back the files of {turn} ({results}). Go on from those."
        ));
    } else if let Some(best) = goal.measures.better_than_last(&goal.spec) {
        let results = best.measure.describe().unwrap_or_default();
        sentences.push(format!("That is worse than {}, the best so far ({results}).", units::turn(best.turn)));
    }
    if let Some(turns) = goal.rules.progress.long_without_gain() {
        sentences.push(format!("The last {turns} turns brought no gain, so try another approach."));
    }
    if sentences.is_empty() { String::new() } else { sentences.join(" ") + "\n\n" }
}

fn score(goal: &Goal) -> Option<String> {
    let (measures, aim) = (&goal.measures, goal.spec.aim()?);
    let Some(score) = measures.last.measure.score else {
        return Some("There is no score: its command must exit 0 and print a number.".into());
    };
    let change = match measures.before.measure.score {
        Some(before) if score < before => format!(", down from {before}"),
        Some(before) if score > before => format!(", up from {before}"),
        Some(_) => ", as before".into(),
        None => String::new(),
    };
    let wanted = match goal.spec.target {
        Some(target) => format!("the target is {target} or {}", aim.better_word()),
        None => format!("{} is better", aim.better_word()),
    };
    Some(format!("The score is {score}{change}; {wanted}."))
}

fn failing(goal: &Goal) -> Option<String> {
    let measures = &goal.measures;
    let Some(now) = measures.last.measure.tests else {
        return measures.before.measure.has_results().then(|| "This time the check gave no test results.".into());
    };
    let Some(before) = measures.before.measure.tests else {
        return (now.failed > 0).then(|| format!("{} failing.", now.failed));
    };
    let change = match now.failed.cmp(&before.failed) {
        Ordering::Less => format!("down from {}", before.failed),
        Ordering::Greater => format!("up from {}", before.failed),
        Ordering::Equal => "as before".into(),
    };
    // Fewer failures are no good news where fewer tests ran.
    let passing = match now.passed.zip(before.passed) {
        Some((passed, earlier)) if passed < earlier && now.failed <= before.failed => {
            format!(" Only {passed} pass, where {earlier} did.")
        }
        _ => String::new(),
    };
    Some(format!("{} failing, {change}.{passing}", now.failed))
}

fn fixed_and_broken(goal: &Goal) -> Vec<String> {
    let (Some(before), Some(now)) = (&goal.measures.before.failing, &goal.measures.last.failing) else {
        return Vec::new();
    };
    let only_in = |names: &[String], others: &[String]| -> Vec<String> {
        names.iter().filter(|name| !others.contains(name)).map(|name| quoted(name)).collect()
    };
    let lists = [("Fixed", only_in(before, now)), ("Newly failing", only_in(now, before))];
    let filled = lists.into_iter().filter(|(_, names)| !names.is_empty());
    filled.map(|(label, names)| format!("{label}: {}.", text::first_few(&names, NAMED_TESTS))).collect()
}

/// A test's name is the agent's to choose, so it must not pass for lookout's own words. Its end says the most.
fn quoted(name: &str) -> String {
    let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES));
    format!("`{}{}`", if start > 0 { "…" } else { "" }, name[start..].replace('`', "'"))
}
