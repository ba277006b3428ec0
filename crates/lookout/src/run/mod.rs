//! `lookout run`: starts an agent for a goal, or for each item of a backlog, and stays until it ends.
//!
//! It is a client, and holds no goal rule. All that can be refused is refused before anything changes.

mod agents;
mod attempt;
mod backlog;
mod earlier;
mod git;
mod place;
mod progress;
mod session;
mod signals;
mod terms;
mod work;

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use lookout_core::{Options, Refusal, text};
use lookout_protocol::{Client, Error, Result, client::Answers, view::GoalView};
use lookout_service::Config;
use lookout_ui::terms::environment;

pub(crate) use self::progress::say;
use self::{
    agents::Agents,
    earlier::{Earlier, read_items},
    place::Place,
    session::Session,
    terms::RunTerms,
    work::Work,
};

const MAX_TITLE_BYTES: usize = 60;

// The options that `run` has and `set` has not. A doc comment here would take the place of the summary in `--help`.
#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    /// Work through the items of this Markdown or JSON file, and tick each one that is met
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "goal", "hidden_check", "minimize", "maximize"])]
    pub backlog: Option<PathBuf>,
    /// The host that creates the agent [default: the first that is installed]
    #[arg(long, value_name = "codex|opencode")]
    agent: Option<String>,
    /// The agent's model [default: the host's]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Any agent with a command line; it reads its prompt from standard input
    #[arg(long, value_name = "CMD", conflicts_with_all = ["agent", "model"])]
    exec: Option<String>,
    /// Work in a git worktree, on the branch lookout/NAME
    #[arg(long, conflicts_with = "folder")]
    worktree: bool,
    /// Make one commit for each goal that is met
    #[arg(long, conflicts_with = "folder")]
    commit: bool,
    /// After an item that is not met, put its files back and go on
    #[arg(long, requires = "backlog", conflicts_with_all = ["text", "goal"])]
    keep_going: bool,
    /// Start anew, and do not carry on with an interrupted run
    #[arg(long)]
    fresh: bool,
}

/// What a run came to.
pub(crate) struct Finished {
    /// One for each item that was begun, oldest first.
    pub goals: Vec<GoalView>,
    pub exit_code: Result<u8>,
    /// Keeps the service running, for the summary.
    pub _service: Answers,
}

/// `goal_name` is that of `--goal`, whose terms are in `options` already.
pub(crate) fn run(client: &Client, args: &RunArgs, goal_name: Option<&str>, options: Options) -> Result<Finished> {
    if client.identity.claim.is_some() {
        return Err(Refusal::PersonOnly("`lookout run`").into());
    }
    let config = Config::load(&client.home.config)?;
    if options.judge == Some(true) && config.judge.is_none() {
        return Err(Refusal::NoJudge.into());
    }
    environment(&options)?;
    let here = std::env::current_dir().map_err(Error::cannot("read this folder"))?;
    let agents = Agents::choose(args, &config, &here)?;
    let backlog = args.backlog.as_ref().map(|path| {
        path.canonicalize()
            .map_err(|error| Error::Usage(format!("cannot read {}: {error}; check --backlog", path.display())))
    });
    let backlog = backlog.transpose()?;
    let text = options.text.clone().unwrap_or_default();
    let (name, lock_key) = match (&backlog, goal_name) {
        (Some(path), _) => (path.file_stem().unwrap_or_default().to_string_lossy().into(), format!("{path:?}")),
        (None, Some(name)) => (name.to_owned(), format!("{here:?} --goal {name}")),
        (None, None) => (text.clone(), format!("{here:?} {:016x}", text::fingerprint(&text))),
    };
    let key = format!("{lock_key} in {here:?}, worktree {}", args.worktree);
    let lock = place::lock(&client.home, &lock_key)?;
    let mut place = Place::find(&client.home, args, &here, backlog.as_deref(), &name, &lock)?;
    let terms = RunTerms { options, is_backlog: backlog.is_some() };
    terms.validate_limits(agents.host(), agents.capabilities())?;
    // With a store there may be an interrupted run. That does not need the file, which its agent may have spoilt.
    if !client.home.store().exists() {
        read_items(&place, &terms)?;
    }

    let mut session = Session::start(client)?;
    let earlier = Earlier::load(&mut session, &key, args.fresh || !place.exists(), &terms)?;
    if !earlier.carries_on {
        earlier.give_up(&mut session, &place)?;
        if read_items(&place, &terms)?.iter().all(backlog::is_done) {
            say("Every item is ticked already.");
            return Ok(Finished { goals: Vec::new(), exit_code: Ok(0), _service: session.into_service() });
        }
    }
    if let Some(daemon) = agents.daemon() {
        session.need_daemon(agents.host(), daemon)?;
    }
    agents.require_login(&place.folder)?;
    signals::listen()?;

    place.make()?;
    let state = earlier.into_state(&place, &terms)?;
    for item in state.items.iter().filter(|item| !backlog::is_done(item)) {
        for check in &item.checks {
            say(&format!("From the backlog, for `{}`: {check}", text::one_line(&item.title, MAX_TITLE_BYTES)));
        }
    }
    let (commits, keeps_going) = (args.commit, args.keep_going);
    let mut work = Work { session, agents, place, terms, key, state, commits, keeps_going, goals: BTreeMap::new() };
    let exit_code = work.run();
    let goals = work.goals.into_values().filter(|goal| !work.state.abandoned.contains(&goal.id)).collect();
    Ok(Finished { goals, exit_code, _service: work.session.into_service() })
}
