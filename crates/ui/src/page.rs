//! One goal, for people: how it stands, why, and what happens next.

use lookout_core::{Keep, Money, SandboxChoice, Status, Tokens, TurnEnding, Verify, text, units};
use lookout_protocol::{
    run::EXEC_HOST,
    view::{CheckView, GoalView, RestoreView, TurnView},
};

use crate::{
    results::{self, Plotted},
    style::{
        BAD, CAUTION, Cell, FAINT, GOOD, PLAIN, STRONG, cell, field, local, of_status, optional, paint, relative, table,
    },
};

const DATE_AND_TIME: &str = "%Y-%m-%d %H:%M:%S %Z";
/// `set` repeats only this much of a long goal.
const MAX_ECHO_BYTES: usize = 300;
const MAX_NAME_BYTES: usize = 80;
const CHART_TURNS: usize = 50;
/// A restore names this many files of each kind. Its JSON has them all.
const LISTED_FILES: usize = 20;
const MAX_PATH_BYTES: usize = 300;

pub(crate) fn agent(goal: &GoalView) -> String {
    match (&goal.agent, goal.name.as_deref().map(|name| text::one_line(name, MAX_NAME_BYTES))) {
        // A run names its agent for the goal, whose text is shown anyway.
        (Some(id), Some(name)) if name == goal.done_when => id.to_string(),
        (Some(id), Some(name)) => format!("{name} ({id})"),
        (Some(id), None) => id.to_string(),
        (None, name) => format!("the upcoming task {}", name.unwrap_or_default()).trim_end().into(),
    }
}

/// For a table's column. A run names its agent for the goal, whose text has a column of its own.
pub fn agent_in_brief(goal: &GoalView) -> Option<&str> {
    match (&goal.agent, goal.name.as_deref()) {
        (Some(id), Some(name)) if name == goal.done_when => Some(id.host()),
        (_, Some(name)) => Some(name),
        (id, None) => id.as_ref().map(lookout_core::AgentId::as_str),
    }
}

pub fn headline(goal: &GoalView) -> String {
    format!(
        "{} is {}: {}.\n",
        paint(STRONG, goal.id),
        paint(of_status(goal.status), goal.status),
        paint(PLAIN, &goal.reason)
    )
}

/// After a command, or at the end of a wait.
pub fn outcome(goal: &GoalView) -> String {
    let used = if goal.status.is_open() { String::new() } else { field("Used", PLAIN, used(goal)) };
    headline(goal) + &used + &course(goal) + &remarks(goal) + &next_step(goal)
}

pub fn just_set(goal: &GoalView, waiting: bool) -> String {
    let mut page = terms(goal, if goal.duplicate == Some(true) { "was already set" } else { "is set" });
    if !goal.wakeable && goal.status == Status::Active {
        let who = if goal.lead.is_some() { "its lead" } else { "a person" };
        page += &format!("lookout cannot wake this agent: if it is idle, {who} must start its next turn.\n");
    }
    if !waiting {
        // A goal cannot be paused before its task exists.
        let stop = if goal.agent.is_some() { "pause" } else { "clear" };
        page += &format!("Follow it with `lookout wait {0}`, or stop it with `lookout {stop} {0}`.\n", goal.id);
    }
    page
}

pub fn just_edited(goal: &GoalView) -> String {
    let mut page = terms(goal, "changed");
    if goal.status.has_failed() && !is_of_exec(goal) {
        page += &format!("`lookout resume {}` carries on with these terms.\n", goal.id);
    }
    page
}

pub fn terms(goal: &GoalView, what_happened: &str) -> String {
    let page = format!("{} {what_happened} for {}.\n", paint(STRONG, goal.id), paint(PLAIN, agent(goal)));
    page + &field("Goal", PLAIN, text::clip(&goal.done_when, MAX_ECHO_BYTES))
        + &deciders(goal)
        + &goal.folder.as_ref().map(|folder| field("Folder", PLAIN, folder)).unwrap_or_default()
        + &sandbox(goal)
        + &field("Limits", PLAIN, limits(goal))
        + &replaced(goal)
        + &withheld(goal).map(|names| field("Withheld", PLAIN, names)).unwrap_or_default()
        + &unrecorded(goal)
        + &headline(goal)
}

/// The output of `lookout show`.
pub fn whole(goal: &GoalView) -> String {
    let mut page = headline(goal)
        + &course(goal)
        + &remarks(goal)
        + &unrecorded(goal)
        + "\n"
        + &field("Goal", STRONG, &goal.done_when);
    page += &goal.criteria.as_ref().map(|criteria| field("Criteria", PLAIN, criteria)).unwrap_or_default();
    page += &deciders(goal);
    page += &sandbox(goal);
    page += &field("Agent", PLAIN, agent(goal));
    let setter = goal.set_by.as_ref().map_or_else(|| "a person".into(), ToString::to_string);
    let facts = [
        ("Lead", goal.lead.as_ref().map(ToString::to_string)),
        ("Folder", goal.folder.clone()),
        ("Set", Some(format!("{} by {setter}", local(goal.created_at, DATE_AND_TIME)))),
        ("Ended", goal.ended_at.map(|at| format!("{} ({})", local(at, DATE_AND_TIME), relative(at)))),
        ("Used", Some(used(goal))),
        (
            "In all",
            (goal.budget_used.turns < goal.turns || goal.budget_used.tokens < goal.tokens).then(|| totals(goal)),
        ),
        ("Withheld", withheld(goal)),
        (
            "Last run",
            goal.last_check
                .as_ref()
                .map(|check| format!("{}; `lookout logs {}` prints its output", check_words(check), goal.id)),
        ),
        (
            "Hidden",
            goal.last_hidden_check
                .as_ref()
                .map(|check| format!("{}; `lookout logs {} --hidden` prints its output", check_words(check), goal.id)),
        ),
    ];
    page.extend(facts.into_iter().filter_map(|(label, value)| Some(field(label, PLAIN, value?))));
    if let Some(turns) = goal.turn_log.as_ref().filter(|turns| !turns.is_empty()) {
        page += "\n";
        let heads = ["TURN", "ENDED", "HOW", "TOKENS", "CHECK", "TOOK", "FILES CHANGED", "LINES", "RESULTS"];
        page += &table(heads, turns.iter().map(|turn| turn_row(turn, goal)));
    }
    if !goal.notes.is_empty() {
        let rows = goal.notes.iter().map(|note| [cell(PLAIN, note.turn), cell(PLAIN, &note.text)]);
        page = page + "\n" + &table(["TURN", "PROGRESS NOTE"], rows);
    }
    page + "\n" + &next_step(goal)
}

/// The tests or the score over the turns.
fn course(goal: &GoalView) -> String {
    let Some(plotted) = Plotted::of(goal) else { return String::new() };
    field(plotted.label(), PLAIN, format!("{}  {}", plotted.chart(goal, CHART_TURNS), plotted.course(goal)))
}

fn unrecorded(goal: &GoalView) -> String {
    goal.unrecorded.as_ref().map(|what| field("Snapshot", CAUTION, what)).unwrap_or_default()
}

fn withheld(goal: &GoalView) -> Option<String> {
    let matters = !goal.withheld.is_empty() && goal.runs_commands();
    matters.then(|| format!("{} (--env NAME passes one)", goal.withheld.join(", ")))
}

/// What a pass was verified against, if a command had a say in it.
pub(crate) fn verified(goal: &GoalView) -> Option<String> {
    if goal.status != Status::Met || !goal.runs_commands() {
        return None;
    }
    Some(if goal.verified.is_empty() { "only the exit code".into() } else { goal.verified.join(", ") })
}

fn remarks(goal: &GoalView) -> String {
    let mut part = verified(goal).map(|what| field("Verified", PLAIN, what)).unwrap_or_default();
    part.extend(goal.refuted.as_ref().map(|why| field("Refuted", BAD, why)));
    part.extend(goal.warnings.iter().map(|warning| field("Warning", CAUTION, warning)));
    part.extend(
        goal.waiting_until.map(|at| field("Until", PLAIN, format!("{} ({})", local(at, DATE_AND_TIME), relative(at)))),
    );
    part.extend(goal.note.as_ref().map(|note| field("Note", PLAIN, note)));
    part.extend(
        goal.last_error.as_ref().filter(|_| goal.status != Status::Met).map(|error| field("Error", PLAIN, error)),
    );
    part
}

fn deciders(goal: &GoalView) -> String {
    let mut part: String = goal.checks.iter().map(|check| field("Check", PLAIN, check)).collect();
    part.extend(goal.gates.iter().map(|gate| field("Gate", PLAIN, gate)));
    part.extend(goal.hidden_checks.iter().map(|check| field("Hidden", PLAIN, check)));
    if goal.hidden_checks.len() < goal.hidden_check_count {
        part += &field("Hidden", PLAIN, units::count(goal.hidden_check_count as u64, "further check"));
    }
    part.extend(goal.junit.as_ref().map(|glob| field("JUnit", PLAIN, glob)));
    if let Some((command, aim)) = goal.scoring() {
        let better = aim.better_word();
        part += &field("Measure", PLAIN, command);
        part += &match goal.target {
            Some(target) => field("Target", PLAIN, format!("{target} or {better}")),
            None if goal.judge => field("Target", PLAIN, format!("none; {better} is better")),
            None => {
                field("Target", CAUTION, format!("none, so it is never met: it gets {better} until a limit ends it"))
            }
        };
    }
    match goal.keep {
        Keep::Last => {}
        Keep::Best => part += &field("Keep", PLAIN, "the best turn's files are put back if it ends limited or stuck"),
        Keep::Improvements => {
            part += &field("Keep", PLAIN, "the best turn's files are put back after each turn that is no better")
        }
    }
    if goal.judge {
        part += &field(
            "Judge",
            PLAIN,
            if goal.runs_commands() { "is asked once the checks pass" } else { "decides alone" },
        );
    } else if !goal.has_checks() {
        part += &field("Check", CAUTION, "none, so the agent's own report decides; --check CMD would verify it");
    }
    if !goal.protect.is_empty() {
        part += &field("Protect", PLAIN, goal.protect.join(", "));
    }
    if !goal.may_change.is_empty() {
        part += &field("Editable", PLAIN, goal.may_change.join(", "));
    }
    match goal.verify {
        Verify::Normal => {}
        Verify::Off => part += &field("Verify", CAUTION, "off: the exit code decides, and the evidence only warns"),
        Verify::Strict => part += &field("Verify", PLAIN, "strict: any warning refutes a pass"),
    }
    part
}

/// The agent's sandbox, and that of its checks where the two differ.
fn sandbox(goal: &GoalView) -> String {
    let own = goal.agent_sandbox.as_deref();
    let (style, words) = match (goal.sandbox, own) {
        (SandboxChoice::None, _) => (CAUTION, "none: its checks run with your own rights".into()),
        // Only a person's choice of lookout's sandbox replaces the agent's.
        (SandboxChoice::Workspace, _) if goal.set_by.is_none() || own == Some("none") => {
            (PLAIN, "workspace: its checks have no network, and write only in the agent's folder".into())
        }
        (_, Some("none")) => (PLAIN, "none: the agent and its checks run with your own rights".into()),
        (_, Some(own)) => (PLAIN, format!("the agent's, for its checks too: {own}")),
        (_, None) if goal.status.is_open() => (PLAIN, "the agent's, which its next turn will show".into()),
        (_, None) => return String::new(),
    };
    field("Sandbox", style, words)
}

fn replaced(goal: &GoalView) -> String {
    let Some(old) = &goal.replaced else { return String::new() };
    let done_when = text::one_line(&old.done_when, MAX_ECHO_BYTES);
    field("Replaces", CAUTION, format!("{}, which is now cleared: {done_when}", old.id))
}

fn money(usd: f64) -> String {
    Money::from_dollars(usd).to_string()
}

fn limits(goal: &GoalView) -> String {
    let limits = &goal.limits;
    let mut parts =
        vec![units::count(limits.max_turns, "turn"), format!("{} of working time", units::duration(limits.max_time))];
    parts.extend(limits.max_tokens.map(|max| format!("{} tokens", max)));
    parts.extend(limits.max_cost_usd.map(money));
    parts.extend(goal.max_quota.map(|percent| format!("{percent}% of the plan's quota")));
    parts.extend(goal.until.map(|until| format!("until {}", local(until, DATE_AND_TIME))));
    parts.extend(goal.max_silence.map(|max| format!("{} of silence in a turn", units::duration(max))));
    parts.extend(goal.runs_commands().then(|| format!("{} for each check", units::duration(limits.check_timeout))));
    parts.extend(goal.plateau.map(|turns| format!("{} with no new best", units::count(turns.into(), "turn"))));
    parts.extend((limits.confirm > 1).then(|| format!("{} passes in a row", limits.confirm)));
    parts.join(", ")
}

pub fn used(goal: &GoalView) -> String {
    let (used, limits) = (&goal.budget_used, &goal.limits);
    let mut tokens = match limits.max_tokens {
        Some(max) if used.tokens > max => {
            format!("{} of {} tokens, {} over", used.tokens, max, used.tokens - max)
        }
        Some(max) => format!("{} of {} tokens", used.tokens, max),
        None => format!("{} tokens", used.tokens),
    };
    if goal.cached_tokens > Tokens(0) {
        tokens += &format!(" (and {} cached)", goal.cached_tokens);
    }
    let mut parts = vec![
        format!("{} of {}", used.turns, units::count(limits.max_turns, "turn")),
        format!("{} of {}", units::duration(used.working), units::duration(limits.max_time)),
        tokens,
    ];
    parts.extend(match limits.max_cost_usd {
        Some(max) => Some(format!("{} of {}", money(used.cost_usd.unwrap_or(0.0)), money(max))),
        None => used.cost_usd.map(money),
    });
    parts.extend(goal.quota_percent.map(|percent| format!("{percent}% of the plan's quota")));
    parts.join(", ")
}

pub(crate) fn totals(goal: &GoalView) -> String {
    let cost = goal.cost_usd.map(|cost| format!(", {}", money(cost))).unwrap_or_default();
    // Some hosts report none, which is not the same as none used.
    let tokens = if goal.tokens > Tokens(0) { format!(", {} tokens", goal.tokens) } else { String::new() };
    format!("{}, {}{tokens}{cost}", units::count(goal.turns, "turn"), units::duration(goal.working))
}

fn check_end(check: &CheckView) -> String {
    match (check.exit_code, check.signal) {
        (Some(code), _) => format!("exit {code}"),
        (_, Some(signal)) => format!("signal {signal}"),
        _ => "timed out".into(),
    }
}

pub fn check_words(check: &CheckView) -> String {
    format!("{} after {}", check_end(check), units::duration(check.took))
}

/// Why a turn did not meet its goal although its check exited 0.
pub fn setback(turn: &TurnView) -> Option<&'static str> {
    if turn.refuted.is_some() {
        Some("refuted")
    } else if turn.hidden_check_failed {
        Some("hidden check failed")
    } else {
        None
    }
}

/// A line for each turn after the first `shown` whose check is over. `shown` then counts those too.
pub fn turn_lines(goal: &GoalView, shown: &mut usize) -> Vec<String> {
    let (turns, mut lines) = (goal.turn_log.as_deref().unwrap_or_default(), Vec::new());
    for (index, turn) in turns.iter().enumerate().skip(*shown) {
        let is_settled = turn.files_changed.is_some() || turn.check.is_some() || turn.status != TurnEnding::Completed;
        if !is_settled && index + 1 == turns.len() && goal.status.is_open() {
            break;
        }
        let tokens = if goal.tokens > Tokens(0) { format!(", {} tokens", turn.tokens) } else { String::new() };
        // With only a score to reach, an exit code of 0 would read as a pass.
        let check = turn.check.as_ref().filter(|check| !goal.checks.is_empty() || check.exit_code != Some(0));
        let check = check.map(|check| format!(", check: {}", check_words(check))).unwrap_or_default();
        let results = results::words(turn.results()).map(|words| format!(" ({words})")).unwrap_or_default();
        let is_no_better = goal.keep == Keep::Improvements
            && turn.check.is_some()
            && goal.status != Status::Met
            && goal.best_turn.is_some_and(|best| best < turn.number);
        let setback = setback(turn).or(is_no_better.then_some("no improvement to keep"));
        let setback = setback.map(|setback| format!(", {setback}")).unwrap_or_default();
        lines.push(format!("  turn {} {}{tokens}{check}{results}{setback}", turn.number, turn.status));
        *shown = index + 1;
    }
    lines
}

/// What is left of each budget.
pub fn left(goal: &GoalView) -> String {
    let (used, limits) = (&goal.budget_used, &goal.limits);
    let mut parts = vec![
        units::count(limits.max_turns.saturating_sub(used.turns), "turn"),
        units::duration(limits.max_time.saturating_sub(used.working)),
    ];
    parts.extend(limits.max_tokens.map(|max| format!("{} tokens", max - used.tokens)));
    parts.extend(limits.max_cost_usd.map(|max| money((max - used.cost_usd.unwrap_or(0.0)).max(0.0))));
    let quota = goal.max_quota.zip(goal.quota_percent).map(|(max, used)| max.saturating_sub(used));
    parts.extend(quota.map(|percent| format!("{percent}% of the plan's quota")));
    parts.extend(goal.until.map(|until| format!("until {}", local(until, DATE_AND_TIME))));
    parts.join(", ")
}

fn turn_row(turn: &TurnView, goal: &GoalView) -> [Cell; 9] {
    let check = turn.check.as_ref();
    let verdict = |check: &CheckView| match setback(turn) {
        Some(setback) => cell(BAD, format!("{}, {setback}", check_end(check))),
        None => cell(if check.exit_code == Some(0) { GOOD } else { BAD }, check_end(check)),
    };
    [
        cell(PLAIN, turn.number),
        cell(PLAIN, local(turn.ended_at, "%H:%M:%S")),
        cell(if turn.status == TurnEnding::Completed { PLAIN } else { CAUTION }, turn.status),
        cell(PLAIN, turn.tokens),
        check.map_or_else(|| cell(FAINT, "-"), verdict),
        optional(check.map(|check| units::duration(check.took))),
        optional(turn.files_changed),
        optional(turn.lines_added.zip(turn.lines_removed).map(|(added, removed)| format!("+{added} -{removed}"))),
        match results::words(turn.results()) {
            Some(words) if goal.best_turn == Some(turn.number) => cell(GOOD, format!("{words} (best)")),
            words => optional(words),
        },
    ]
}

/// What a restore did, or would do.
pub fn restored(restore: &RestoreView) -> String {
    let state = restore.turn.map_or_else(|| "before the restore".into(), |turn| format!("at {}", units::turn(turn)));
    let lists = [("Changed", &restore.changed), ("Created", &restore.created), ("Removed", &restore.removed)];
    let changes_files = lists.iter().any(|(_, paths)| !paths.is_empty());
    let (folder, goal) = (paint(PLAIN, &restore.folder), restore.goal);
    let mut page = match (changes_files, restore.dry_run) {
        (false, _) => format!("No file in {folder} needs to change, or may, to be as {goal} had it {state}.\n"),
        (true, true) => format!("This would put {folder} back as {goal} had it {state}. Nothing was changed.\n"),
        (true, false) => format!("{folder} is back as {goal} had it {state}.\n"),
    };
    if !changes_files && restore.left_alone.is_empty() {
        page = format!("{folder} is already as {goal} had it {state}.\n");
    }
    let left_alone: Vec<String> =
        restore.left_alone.iter().map(|file| format!("{} ({})", file.path, file.reason)).collect();
    for (label, paths) in lists.into_iter().chain([("Untouched", &left_alone)]).filter(|(_, paths)| !paths.is_empty()) {
        let mut lines: Vec<String> =
            paths.iter().take(LISTED_FILES).map(|path| text::one_line(path, MAX_PATH_BYTES)).collect();
        if paths.len() > LISTED_FILES {
            lines.push(format!("and {} more, which --json lists", paths.len() - LISTED_FILES));
        }
        page += &field(label, PLAIN, lines.join("\n"));
    }
    page.extend(restore.warnings.iter().map(|warning| field("Warning", CAUTION, warning)));
    if changes_files && !restore.dry_run {
        page += &format!("`lookout restore {goal} undo` brings back what was there.\n");
    }
    page
}

pub(crate) fn next_step(goal: &GoalView) -> String {
    let id = goal.id;
    let is_at_rest = !matches!(goal.status, Status::Active | Status::Waiting | Status::Met);
    match goal.best_turn {
        _ if goal.refuted.is_some() && is_at_rest => format!(
            "Read `lookout diff {id}`. If the change is right, `lookout accept {id}` ends the goal as met.\n{}",
            if goal.status == Status::Blocked && !is_of_exec(goal) {
                format!("If not, `lookout resume {id}` sends the agent back.\n")
            } else {
                how_to_go_on(goal)
            }
        ),
        Some(best) if goal.best_is_lost && is_at_rest => format!(
            "The last turn is worse than {}: `lookout diff {id} --from best` shows why, and `lookout restore {id} best` goes back.\n{}",
            units::turn(best),
            how_to_go_on(goal)
        ),
        _ => how_to_go_on(goal),
    }
}

pub(crate) fn is_of_exec(goal: &GoalView) -> bool {
    goal.agent.as_ref().is_some_and(|agent| agent.host() == EXEC_HOST)
}

fn how_to_go_on(goal: &GoalView) -> String {
    let id = goal.id;
    match goal.status {
        Status::Met if !goal.warnings.is_empty() => {
            "Look at what the warnings name before you trust this pass.\n".into()
        }
        Status::Met | Status::Cleared | Status::Paused => String::new(),
        Status::Active | Status::Waiting => format!("Follow it with `lookout wait {id}`.\n"),
        _ if goal.agent.is_none() => "Set the goal again, just before the task is created.\n".into(),
        Status::Broken if is_of_exec(goal) => "Mend the cause, then repeat the `lookout run` command.\n".into(),
        Status::Blocked if is_of_exec(goal) => "Once the blocker is gone, repeat the `lookout run` command.\n".into(),
        _ if is_of_exec(goal) => {
            "Repeat the `lookout run` command to start a new goal from the present files.\n".into()
        }
        Status::Blocked => format!("Once the blocker is gone, `lookout resume {id}` carries on.\n"),
        Status::Stuck => format!("Give the agent a hint or `lookout edit {id}`, then `lookout resume {id}`.\n"),
        Status::Limited if goal.until.is_some_and(|until| Some(until) <= goal.ended_at) => {
            format!("`lookout edit {id} --until TIME` and then `lookout resume {id}` carry on.\n")
        }
        Status::Limited if goal.max_quota.is_some() && goal.quota_percent >= goal.max_quota => {
            format!(
                "Once the plan has been reset, or after `lookout edit {id} --max-quota N`, `lookout resume {id}` carries on.\n"
            )
        }
        Status::Limited => format!(
            "`lookout resume {id} --reset-budget` grants the same again; `lookout edit {id}` changes the limits.\n"
        ),
        Status::Broken => {
            format!(
                "Mend the cause, then `lookout resume {id}`. Its checks then get that shell's PATH and variables.\n"
            )
        }
    }
}
