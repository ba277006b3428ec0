//! Why a command changed nothing. Each message names the cause and the next step.

use crate::{AgentId, GoalId, Status};

/// A host runs what a person types after `!` as it runs its agent's commands, so lookout cannot tell the two apart.
const TYPED_INSIDE: &str =
    "A command inside an agent's session counts as the agent's, so a person must use another terminal";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The request makes no sense in any state.
    #[error("{0}")]
    Invalid(String),
    #[error("a check, and any process that it starts, may read goals but not change them")]
    FromCheck,
    #[error(
        "the calling agent {0} is unknown to lookout; `lookout agents` lists the agents that it can see. {TYPED_INSIDE}"
    )]
    UnknownCaller(AgentId),
    #[error("there is no agent {0} any more; `lookout agents` lists the agents")]
    UnknownAgent(AgentId),
    #[error("there is no goal {0}; `lookout list --all` lists the goals")]
    UnknownGoal(GoalId),
    #[error(
        "an agent may set or change goals only on itself and on tasks that it created, and {0} is neither. {TYPED_INSIDE}"
    )]
    NotYourTask(AgentId),
    #[error(
        "{0} was set by someone else, so you cannot change or replace it; if it cannot be met, report `blocked`. {TYPED_INSIDE}"
    )]
    NotYourGoal(GoalId),
    #[error("{0} is paused for a person to decide; ask them to run `lookout resume {0}`. {TYPED_INSIDE}")]
    PausedForPerson(GoalId),
    #[error("only a person may use {0}; leave it out, or ask them to set the goal. {TYPED_INSIDE}")]
    PersonOnly(&'static str),
    #[error("only an agent can {0}; to act as one, add `--as HOST:ID`")]
    AgentOnly(&'static str),
    #[error("you have set {0} goals on yourself in a row; stop and tell the user how things stand")]
    TooManyOwnGoals(u32),
    #[error("{0} goals already wait for tasks that you have not created; create those tasks or clear the goals")]
    TooManyUpcoming(usize),
    #[error("lookout cannot drive {agent}, because {why}")]
    Barred { agent: AgentId, why: String },
    #[error(
        "the host `{host}` does not report {what}, so that budget cannot be enforced; use --max-turns or --max-time"
    )]
    Unmeasurable { host: String, what: &'static str },
    #[error(
        "--judge needs a judge, and none is configured; add a [judge] section to config.toml, and reload or restart the service"
    )]
    NoJudge,
    #[error(
        "--keep would undo the work of {0}, which is open in the same folder; give each goal a worktree with --folder"
    )]
    SharedFolder(GoalId),
    #[error("only a person may restore files; ask them to run `lookout restore`. {TYPED_INSIDE}")]
    RestoreByAgent,
    #[error(
        "only a person may accept a refuted pass; explain the change in your reply, and they will decide. {TYPED_INSIDE}"
    )]
    AcceptByAgent,
    #[error(
        "the latest round of {0} had no pass that was refuted, so there is nothing to accept; see `lookout show {0}`"
    )]
    NothingToAccept(GoalId),
    #[error("an agent may read only its own goals and those of its tasks, and {0} is neither. {TYPED_INSIDE}")]
    NotYoursToRead(GoalId),
    #[error("{0} is open, and its agent may be changing the files; run `lookout pause {0}` first")]
    RestoreWhileOpen(GoalId),
    #[error(
        "a budget that covers you is spent, so you can set and resume no goal; stop, and say how things stand. {TYPED_INSIDE}"
    )]
    CallerSpent,
    #[error("{0} cannot resume, because its deadline has passed; give it another with `lookout edit {0} --until ...`")]
    DeadlinePassed(GoalId),
    #[error("{0} has no open goal, so there is nothing to report on")]
    NoOpenGoal(AgentId),
    #[error("{0} has ended as {1} and cannot run again; set a new goal with `lookout set`")]
    Final(GoalId, Status),
    #[error("{0} has ended as {1}, so there is nothing to pause; `lookout resume {0}` reopens it")]
    NotOpen(GoalId, Status),
    #[error("{goal} cannot resume while its agent has the newer goal {newer}; `lookout clear {newer}` ends that one")]
    NewerGoal { goal: GoalId, newer: GoalId },
    #[error("the agent of {0} was deleted, and its id now means another; give that one a goal with `lookout set`")]
    AgentReplaced(GoalId),
    #[error(
        "{goal} cannot resume: {spent}; raise it with `lookout edit {goal} {flag} ...`, \
         or grant the same again with `lookout resume {goal} --reset-budget`"
    )]
    BudgetSpent { goal: GoalId, spent: String, flag: &'static str },
}
