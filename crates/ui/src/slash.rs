//! The one grammar of `/goal`, and its answers.

mod slips;

use clap::{CommandFactory, Parser};
use lookout_core::{AgentId, Options, Spec};
use lookout_protocol::{
    Error, Result, client,
    request::{Command, SetTarget},
    view::GoalView,
};

use crate::{
    page,
    terms::{Terms, environment},
};

pub const HINT: &str = "TEXT [--check CMD] [--max-turns N] ... | show | edit | pause | resume | clear | help";
const HELP: &str = "\
/goal TEXT --check \"CMD\"   keeps the agent working until CMD exits 0, and replaces any goal that it has
/goal set TEXT             the same, for a text that looks like one of these commands
/goal                      says how the goal stands; `/goal show` gives the whole page
/goal pause                stops checking and sending, as does `/goal stop`
/goal resume               carries on; add --reset-budget if a budget is spent
/goal edit [TEXT] ...      changes the text or an option, and keeps the goal
/goal clear                ends the goal for good
The options are those of `lookout set --help`, such as --max-turns 20 and --max-time 2h.";

#[derive(Parser)]
#[command(name = "/goal", no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    terms: Terms,
    #[arg(long)]
    reset_budget: bool,
}

/// What a person asks for with `/goal`.
#[derive(Clone, Debug, PartialEq)]
pub enum Slash {
    Set(Box<Options>),
    Edit(Box<Options>),
    Status,
    Show,
    Help,
    Pause,
    Resume { reset_budget: bool },
    Clear,
}

/// Without their dashes.
fn option_names() -> Vec<String> {
    let mut names = Vec::new();
    for flag in Flags::command().get_arguments() {
        names.extend(flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten()).map(String::from));
    }
    names
}

/// The free text, and the options, which begin at the first word that is a known flag.
fn split(line: &str) -> Result<(&str, Flags)> {
    let names = option_names();
    let is_flag = |word: &str| {
        let name = word.strip_prefix("--").and_then(|word| word.split('=').next());
        name.is_some_and(|name| names.iter().any(|known| known == name))
    };
    let mut start = 0;
    for word in line.split_inclusive(char::is_whitespace).take_while(|word| !is_flag(word.trim_end())) {
        start += word.len();
    }
    let words =
        shlex::split(&line[start..]).ok_or_else(|| Error::Usage("a quote in the options is not closed".into()))?;
    slips::refuse_misspelt_option(words.iter().map(String::as_str), &names)?;
    let flags = Flags::try_parse_from(words).map_err(|error| {
        let why = error.to_string();
        let why = why.lines().next().unwrap_or_default().trim_start_matches("error: ");
        Error::Usage(format!("{why}; quote a value that has spaces, as in --check \"cargo test\""))
    })?;
    Ok((line[..start].trim(), flags))
}

impl Slash {
    /// `line` is what follows `/goal`. A new goal replaces the running one, so a line that may be a slip is refused.
    pub fn parse(line: &str) -> Result<Self> {
        let (text, Flags { terms, reset_budget }) = split(line)?;
        let (verb, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |(verb, rest)| (verb, rest.trim()));
        let verb = verb.to_lowercase();
        let options = terms.into_options(None);
        let with_text = |text: &str| {
            Box::new(Options { text: Some(unquoted(text).into()).filter(|_| !text.is_empty()), ..options.clone() })
        };
        let has_options = options != Options::default();
        let bare = !has_options && rest.is_empty();
        Ok(match verb.as_str() {
            "resume" if bare => Self::Resume { reset_budget },
            _ if reset_budget => return Err(Error::Usage("--reset-budget goes with `/goal resume` alone".into())),
            "" | "status" if bare => Self::Status,
            "show" if bare => Self::Show,
            "help" | "--help" | "-h" | "?" if bare => Self::Help,
            "pause" | "stop" if bare => Self::Pause,
            "clear" if bare => Self::Clear,
            "status" | "show" | "help" | "pause" | "stop" | "clear" | "resume" if rest.is_empty() => {
                return Err(Error::Usage(format!("`/goal {verb}` takes no such option; `/goal edit` changes a goal")));
            }
            "edit" if bare => return Err(Error::Usage("nothing to change; give a new text or an option".into())),
            "edit" => {
                slips::refuse_goal_id(text)?;
                slips::refuse_unknown_option(rest, &option_names())?;
                Self::Edit(with_text(rest))
            }
            "set" => {
                if unquoted(rest) == rest {
                    slips::refuse_misspelt_option(rest.split_whitespace(), &option_names())?;
                }
                Self::set(with_text(rest))?
            }
            _ => {
                slips::refuse_goal_id(text)?;
                slips::refuse_unknown_option(text, &option_names())?;
                if !has_options {
                    slips::refuse_command(text)?;
                }
                Self::set(with_text(text))?
            }
        })
    }

    /// An objective that an editor sends by itself is a goal's text, whatever word it begins with.
    pub fn objective(line: &str) -> Result<Self> {
        Self::parse(&format!("set {line}"))
    }

    fn set(options: Box<Options>) -> Result<Self> {
        Spec::default().with(&options).validate()?;
        Ok(Self::Set(options))
    }

    pub fn starts_work(&self) -> bool {
        matches!(self, Self::Set(_) | Self::Resume { .. })
    }

    /// Has the service act on the agent's goal through `ask`, and gives the answer for the person.
    pub fn carry_out(&self, agent: &AgentId, ask: impl FnOnce(&Command) -> Result<GoalView>) -> Result<String> {
        let goal = agent.to_string();
        let command = match self.clone() {
            Self::Help => return Ok(HELP.into()),
            Self::Set(options) => {
                Command::Set { whom: SetTarget::Agent(goal), environment: environment(&options)?, options }
            }
            Self::Edit(options) => Command::Edit {
                goal,
                environment: options.env.is_some().then(|| environment(&options)).transpose()?,
                options,
            },
            Self::Status | Self::Show => Command::Show { goal },
            Self::Pause => Command::Pause { goal },
            Self::Resume { reset_budget } => {
                Command::Resume { goal, reset_budget, environment: Some(client::environment(&[])), refresh_env: false }
            }
            Self::Clear => Command::Clear { goal },
        };
        // The answer appears in the agent's own interface, and may reach its model.
        let goal = &GoalView { hidden_checks: Vec::new(), last_hidden_check: None, ..ask(&command)? };
        Ok(plain(&match self {
            Self::Set(_) => page::terms(goal, "is set"),
            Self::Edit(_) => page::terms(goal, "changed"),
            Self::Show => page::whole(goal),
            Self::Status => format!("{} Used {}.", page::headline(goal).trim_end(), page::used(goal)),
            _ => page::headline(goal),
        }))
    }
}

/// How a goal stands, for when it has stopped by itself.
pub fn outcome(goal: &GoalView) -> String {
    plain(&page::outcome(goal))
}

fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text.trim_end()).to_string()
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|inner| !inner.contains('"')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(line: &str) -> Options {
        let Ok(Slash::Set(options)) = Slash::parse(line) else { panic!("{line} sets no goal") };
        *options
    }

    #[test]
    fn the_text_is_free_up_to_the_first_known_flag() {
        let options = set("set don't break --verbose mode --check 'cargo test' --turns=3 --budget $5");
        assert_eq!(options.text.unwrap(), "don't break --verbose mode");
        assert_eq!((options.checks.unwrap(), options.max_turns), (vec!["cargo test".to_owned()], Some(3)));
        assert_eq!(options.max_cost, Some(lookout_core::Money::from_dollars(5.0)));
        assert_eq!(set("set \"a b\" --max-iterations 2").text.unwrap(), "a b");
    }

    #[test]
    fn a_verb_with_text_after_it_is_a_goal() {
        assert_eq!(set("clear the cache").text.unwrap(), "clear the cache");
        assert_eq!(
            [" ", "clear", "pause\n"].map(|line| Slash::parse(line).unwrap()),
            [Slash::Status, Slash::Clear, Slash::Pause]
        );
        assert_eq!(Slash::parse("resume --reset-budget"), Ok(Slash::Resume { reset_budget: true }));
        assert!(matches!(Slash::objective("pause"), Ok(Slash::Set(_))));
    }

    #[test]
    fn stop_pauses_and_help_helps_in_any_case() {
        assert_eq!(["stop", "Stop", "PAUSE"].map(Slash::parse), [const { Ok(Slash::Pause) }; 3]);
        assert_eq!(["help", "--help", "?"].map(Slash::parse), [const { Ok(Slash::Help) }; 3]);
    }

    #[test]
    fn a_slip_sets_and_clears_nothing_and_is_told_what_to_type() {
        for (line, advice) in [
            ("pause g1", "`/goal pause`"),
            ("clear g12", "lookout clear g12"),
            ("g1 resume", "`/goal resume`"),
            ("edit g1 --max-turns 9", "`/goal edit`"),
            ("cancel", "/goal help"),
            ("puase", "/goal help"),
            ("停止", "/goal help"),
            ("stop it now, please", "/goal help"),
            ("cancel the goal", "/goal help"),
            ("stop the leak --chek 'test -f tight'", "`--check`"),
            ("stop the leak —check true", "`--check`"),
            ("stop the leak -check=true", "`--check`"),
            ("stop the leak --check true --max-turn 3", "`--max-turns`"),
            ("set stop the leak --chek true", "`--check`"),
            ("edit --chek true", "`--check`"),
            ("make --frobnicate work", "/goal set"),
        ] {
            let refusal = Slash::parse(line).unwrap_err().to_string();
            assert!(refusal.contains(advice), "{line}: {refusal}");
        }
    }

    #[test]
    fn what_is_plainly_a_goal_is_still_one() {
        for line in [
            "stop the leak",
            "green --check true",
            "set refactor",
            "make `--frobnicate` work",
            "\"make the --checks flag work\"",
            "ls -l prints sizes - in bytes",
            "修复所有失败的测试",
        ] {
            set(line);
        }
    }

    #[test]
    fn bad_options_are_refused() {
        for line in
            ["x --check cargo test", "x --check 'a", "--check true", "x --turns many", "pause --turns 3", "edit"]
        {
            assert!(Slash::parse(line).is_err(), "{line}");
        }
    }

    #[test]
    fn no_line_causes_a_panic() {
        let samples = [
            "it's green --check 'cargo test' --turns=3 --budget $5 --max-time 1h30m",
            "edit \"café\" --max-tokens 200k --protect tests/** --confirm 2",
            "resume --reset-budget",
        ];
        lookout_fuzz::text(&samples, |line| Slash::parse(line).is_ok());
    }
}
