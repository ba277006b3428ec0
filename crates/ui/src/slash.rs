//! The one grammar of `/goal`, and its answers.

use clap::{CommandFactory, Parser};
use lookout_core::{AgentId, Options, Spec};
use lookout_protocol::{
    Error, Result,
    request::{Command, SetTarget},
    view::GoalView,
};

use crate::{
    page,
    terms::{Terms, environment},
};

pub const HINT: &str = "TEXT [--check CMD] [--max-turns N] ... | show | edit | pause | resume | clear";

#[derive(Parser)]
#[command(name = "/goal", no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    terms: Terms,
    #[arg(long)]
    reset_budget: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Slash {
    Set(Box<Options>),
    Edit(Box<Options>),
    Status,
    Show,
    Pause,
    Resume { reset_budget: bool },
    Clear,
}

/// The free text, and the options, which begin at the first word that is a known flag.
fn split(line: &str) -> Result<(&str, Flags)> {
    let command = Flags::command();
    let is_flag = |word: &str| {
        let name = word.strip_prefix("--").and_then(|word| word.split('=').next());
        let mut names = command
            .get_arguments()
            .flat_map(|flag| flag.get_all_aliases().into_iter().flatten().chain(flag.get_long()));
        name.is_some_and(|name| names.any(|known| known == name))
    };
    let mut start = 0;
    for word in line.split_inclusive(char::is_whitespace).take_while(|word| !is_flag(word.trim_end())) {
        start += word.len();
    }
    let words =
        shlex::split(&line[start..]).ok_or_else(|| Error::Usage("a quote in the options is not closed".into()))?;
    let flags = Flags::try_parse_from(words).map_err(|error| {
        let why = error.to_string();
        let why = why.lines().next().unwrap_or_default().trim_start_matches("error: ");
        Error::Usage(format!("{why}; quote a value that has spaces, as in --check \"cargo test\""))
    })?;
    Ok((line[..start].trim(), flags))
}

impl Slash {
    /// `line` is what follows `/goal`. A verb that takes no text is one only where no text follows it.
    pub fn parse(line: &str) -> Result<Self> {
        let (text, Flags { terms, reset_budget }) = split(line)?;
        let (verb, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |(verb, rest)| (verb, rest.trim()));
        let options = terms.into_options(None);
        let with_text = |text: &str| {
            Box::new(Options { text: Some(unquoted(text).into()).filter(|_| !text.is_empty()), ..options.clone() })
        };
        let bare = options == Options::default() && rest.is_empty();
        Ok(match verb {
            "resume" if bare => Self::Resume { reset_budget },
            _ if reset_budget => return Err(Error::Usage("--reset-budget goes with `/goal resume` alone".into())),
            "" | "status" if bare => Self::Status,
            "show" if bare => Self::Show,
            "pause" if bare => Self::Pause,
            "clear" if bare => Self::Clear,
            "status" | "show" | "pause" | "clear" | "resume" if rest.is_empty() => {
                return Err(Error::Usage(format!("`/goal {verb}` takes no such option; `/goal edit` changes a goal")));
            }
            "edit" if bare => return Err(Error::Usage("nothing to change; give a new text or an option".into())),
            "edit" => Self::Edit(with_text(rest)),
            "set" => Self::set(with_text(rest))?,
            _ => Self::set(with_text(text))?,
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

    pub fn command(&self, agent: &AgentId) -> Result<Command> {
        let goal = agent.to_string();
        Ok(match self.clone() {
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
            Self::Resume { reset_budget } => Command::Resume { goal, reset_budget },
            Self::Clear => Command::Clear { goal },
        })
    }

    pub fn answer(&self, goal: &GoalView) -> String {
        // The answer appears in the agent's own interface, and may reach its model.
        let goal = &GoalView { hidden_checks: Vec::new(), last_hidden_check: None, ..goal.clone() };
        plain(&match self {
            Self::Set(_) => page::terms(goal, "is set"),
            Self::Edit(_) => page::terms(goal, "changed"),
            Self::Show => page::whole(goal),
            Self::Status => format!("{} Used {}.", page::headline(goal).trim_end(), page::used(goal)),
            Self::Pause | Self::Resume { .. } | Self::Clear => page::headline(goal),
        })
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
        let options = set("don't break --verbose mode --check 'cargo test' --turns=3 --budget $5");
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
