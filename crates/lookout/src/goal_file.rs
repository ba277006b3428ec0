//! `lookout.toml`: goals that a repository names. An agent can write that file, so it may narrow rights but not widen them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use clap::Parser;
use lookout_core::{Options, Spec, text};
use lookout_protocol::{Error, Result};
use lookout_ui::terms::Terms;
use serde::Deserialize;
use toml::{Spanned, Value};

const NAME: &str = "lookout.toml";
const MAX_BYTES: u64 = 256 * 1024;
const LISTS: [&str; 4] = ["check", "gate", "protect", "may_change"];
const SINGLE_VALUES: &str = "text done minimize maximize target junit plateau check_timeout max_turns max_time \
    max_tokens max_cost until max_quota max_silence pending_exit poll max_wait confirm stuck_after sandbox verify";
/// The one value of each of these keys that only narrows what an agent or its check may do.
const NARROWING: [(&str, &str); 2] = [("sandbox", "workspace"), ("verify", "strict")];

type Table = BTreeMap<Spanned<String>, Value>;
/// What is wrong, and where in the file.
type Fault = (Range<usize>, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    #[serde(default)]
    defaults: Table,
    #[serde(default)]
    goals: BTreeMap<String, Table>,
}

/// A key is read as its flag is.
#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    terms: Terms,
}

/// The goal `name` with `given` laid over it. A budget in `config` caps the file's.
///
/// It prints the commands that it takes from the file, for the person may never have read them.
pub(crate) fn load(name: &str, given: Options, config: &Options) -> Result<Options> {
    let path = find()?;
    let source = read(&path)?;
    let mut goals = parse(&source).map_err(|(span, why)| {
        let line = lookout_core::text::line_number(&source, span.start);
        Error::Usage(format!("{}, line {line}: {why}", path.display()))
    })?;
    let Some(goal) = goals.remove(name) else {
        let names: Vec<&String> = goals.keys().collect();
        let known = if names.is_empty() { "none".into() } else { text::some_of(&names) };
        return Err(Error::Usage(format!("{} has no [goals.{name}]; it has {known}", path.display())));
    };
    let typed = Spec::default().with(&given);
    let options = overlay(capped(goal, config), given);
    if options.text.is_none() {
        return Err(Error::Usage(format!("[goals.{name}] in {} needs a `text`", path.display())));
    }
    let spec = Spec::default().with(&options);
    for command in spec.commands().filter(|command| !typed.commands().any(|typed| typed == *command)) {
        crate::run::say(&format!("From {NAME}: {command}"));
    }
    Ok(options)
}

/// Looks in this folder, and above it as far as the root of the repository.
fn find() -> Result<PathBuf> {
    let here = std::env::current_dir().map_err(Error::cannot("read this folder"))?;
    let levels = here.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    here.ancestors().take(levels + 1).map(|folder| folder.join(NAME)).find(|path| path.is_file()).ok_or_else(|| {
        Error::Usage(format!("--goal needs a {NAME} in this folder, or above it in the same repository"))
    })
}

fn read(path: &Path) -> Result<String> {
    let unreadable = |error| Error::Usage(format!("cannot read {}: {error}; it must be UTF-8 text", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let stat = file.metadata().map_err(unreadable)?;
    if stat.uid() != nix::unistd::geteuid().as_raw() {
        return Err(Error::Failed(format!("{} belongs to another user; read it, and make it yours", path.display())));
    }
    if stat.len() > MAX_BYTES {
        return Err(Error::Usage(format!("{} is over 256 KiB; put long texts in files of their own", path.display())));
    }
    std::io::read_to_string(file.take(MAX_BYTES)).map_err(unreadable)
}

fn parse(source: &str) -> Result<BTreeMap<String, Options>, Fault> {
    let tables: Tables =
        toml::from_str(source).map_err(|error| (error.span().unwrap_or(0..0), error.message().trim().into()))?;
    let defaults = options_of(&tables.defaults)?;
    tables.goals.iter().map(|(name, table)| Ok((name.clone(), overlay(defaults.clone(), options_of(table)?)))).collect()
}

fn options_of(table: &Table) -> Result<Options, Fault> {
    let mut options = Options::default();
    for (key, value) in table {
        let option = option_of(&key.get_ref().replace('-', "_"), value).map_err(|why| (key.span(), why))?;
        if (option.minimize.is_some() && options.maximize.is_some())
            || (option.maximize.is_some() && options.minimize.is_some())
        {
            return Err((key.span(), "give either `minimize` or `maximize`, and not both".into()));
        }
        options = overlay(options, option);
    }
    Ok(options)
}

fn option_of(key: &str, value: &Value) -> Result<Options, String> {
    let keys: Vec<&str> = LISTS.into_iter().chain(SINGLE_VALUES.split_whitespace()).collect();
    if !keys.contains(&key) {
        return Err(format!("a goal file may not hold `{key}`; it may hold {}", keys.join(", ")));
    }
    let values = match value {
        Value::Array(values) if LISTS.contains(&key) => values.as_slice(),
        value => std::slice::from_ref(value),
    };
    let mut words = Vec::new();
    for value in values {
        words.push(match value {
            Value::String(word) => word.replace("\r\n", "\n"),
            Value::Integer(_) | Value::Float(_) | Value::Datetime(_) if !LISTS.contains(&key) => value.to_string(),
            _ => return Err(format!("`{key}` cannot be {}; give a text in quotes", value.type_str())),
        });
    }
    if let Some((_, allowed)) = NARROWING.iter().find(|(narrowing, _)| *narrowing == key)
        && words != [*allowed]
    {
        return Err(format!("in a goal file `{key}` can only be \"{allowed}\"; give other values on the command line"));
    }
    if key == "text" {
        return Ok(Options { text: words.pop(), ..Options::default() });
    }
    let flags = words.iter().map(|word| format!("--{}={word}", key.replace('_', "-")));
    match Flags::try_parse_from(std::iter::once(NAME.to_owned()).chain(flags)) {
        Ok(flags) => Ok(flags.terms.into_options(None)),
        Err(error) => {
            let why = std::error::Error::source(&error).map_or_else(|| error.kind().to_string(), ToString::to_string);
            Err(format!("bad `{key}`: {why}"))
        }
    }
}

fn capped(file: Options, config: &Options) -> Options {
    fn at_most<T: Ord + Copy>(value: Option<T>, cap: Option<T>) -> Option<T> {
        value.map(|value| cap.map_or(value, |cap| value.min(cap)))
    }
    Options {
        max_turns: at_most(file.max_turns, config.max_turns),
        max_time: at_most(file.max_time, config.max_time),
        max_tokens: at_most(file.max_tokens, config.max_tokens),
        max_cost: at_most(file.max_cost, config.max_cost),
        max_quota: at_most(file.max_quota, config.max_quota),
        ..file
    }
}

/// Each option of `over`, and of `under` those that `over` does not give.
fn overlay(under: Options, over: Options) -> Options {
    let has_score = over.minimize.is_some() || over.maximize.is_some();
    Options {
        text: over.text.or(under.text),
        checks: over.checks.or(under.checks),
        gates: over.gates.or(under.gates),
        criteria: over.criteria.or(under.criteria),
        protect: over.protect.or(under.protect),
        may_change: over.may_change.or(under.may_change),
        junit: over.junit.or(under.junit),
        minimize: if has_score { over.minimize } else { under.minimize },
        maximize: if has_score { over.maximize } else { under.maximize },
        target: over.target.or(under.target),
        plateau: over.plateau.or(under.plateau),
        check_timeout: over.check_timeout.or(under.check_timeout),
        max_turns: over.max_turns.or(under.max_turns),
        max_time: over.max_time.or(under.max_time),
        max_tokens: over.max_tokens.or(under.max_tokens),
        max_cost: over.max_cost.or(under.max_cost),
        until: over.until.or(under.until),
        max_quota: over.max_quota.or(under.max_quota),
        max_silence: over.max_silence.or(under.max_silence),
        pending_exit: over.pending_exit.or(under.pending_exit),
        poll: over.poll.or(under.poll),
        max_wait: over.max_wait.or(under.max_wait),
        confirm: over.confirm.or(under.confirm),
        stuck_after: over.stuck_after.or(under.stuck_after),
        sandbox: over.sandbox.or(under.sandbox),
        verify: over.verify.or(under.verify),
        // A file can hold none of the rest.
        ..over
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lookout_core::Tokens;

    use super::*;

    const CLEAN: &str = "[defaults]\ngate = [\"lint\"]\nmax_turns = 9\n\n[goals.green]\ntext = \"\"\"\nthe tests\npass\"\"\"\n\
        check = \"test\"\nmax_turns = 20\nmax-time = \"10 min\"\nmax_tokens = \"200k\"\n";

    #[test]
    fn a_goal_lies_over_the_defaults_however_the_file_is_saved() {
        let goal = parse(CLEAN).unwrap().remove("green").unwrap();
        assert_eq!((&goal.checks, &goal.gates), (&Some(vec!["test".into()]), &Some(vec!["lint".into()])));
        assert_eq!((goal.max_turns, goal.max_time), (Some(20), Some(Duration::from_mins(10))));
        assert_eq!(parse(&format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))).unwrap()["green"], goal);
    }

    #[test]
    fn what_would_widen_a_right_is_refused_by_name() {
        for line in
            ["sandbox = 'none'", "verify = 'off'", "env = ['KEY']", "keep = 'best'", "folder = '/'", "chek = 'x'"]
        {
            let (span, why) = parse(&format!("{CLEAN}{line}")).unwrap_err();
            assert_eq!(span.start, CLEAN.len());
            assert!(why.contains(&format!("`{}`", line.split(' ').next().unwrap())), "{why}");
        }
        assert!(parse(&format!("{CLEAN}sandbox = 'workspace'\nverify = 'strict'")).is_ok());
        assert!(parse(&format!("{CLEAN}poll = 'soon'")).unwrap_err().1.contains("`soon` is not a duration"));
    }

    #[test]
    fn the_config_caps_the_file_and_the_command_line_wins() {
        let config = Options { max_turns: Some(5), max_tokens: Some(Tokens(1000)), ..Options::default() };
        let given = Options { max_tokens: Some(Tokens(7000)), ..Options::default() };
        let options = overlay(capped(parse(CLEAN).unwrap().remove("green").unwrap(), &config), given);
        assert_eq!((options.max_turns, options.max_tokens), (Some(5), Some(Tokens(7000))));
    }

    #[test]
    fn no_goal_file_causes_a_panic() {
        lookout_fuzz::text(&[CLEAN], |text| parse(text).is_ok());
    }
}
