//! Reads `config.toml`. An error gives the line, the cause and the next step.

mod hosts;
mod values;

use std::{collections::BTreeMap, io::Read, num::NonZero, ops::Range, path::Path, time::Duration};

use lookout_core::{Options, Spec};
use lookout_evidence::{
    judge::{Judge, Source},
    round::ScratchKind,
};
use lookout_hosts::HostConfig;
use lookout_protocol::{Error, Result};
use serde::Deserialize;
use toml::Spanned;

use self::values::{Cost, Length, Percent, Sandbox, Size, TokenCount, Verification};

const MAX_CONFIG_BYTES: u64 = 1024 * 1024;
const MIN_DEFAULT_PARALLEL: usize = 4;
const MAX_PARALLEL: usize = 256;
const DEFAULT_KEEP_LOGS_FOR: Duration = Duration::from_hours(30 * 24);
const DEFAULT_KEEP_LOG_BYTES: u64 = 1 << 30;
const DEFAULT_KEEP_IDLE_AGENTS_FOR: Duration = Duration::from_hours(90 * 24);
const DEFAULT_JUDGE_TOKENS: u32 = 4096;
const DEFAULT_JUDGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The config, checked, and with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Config {
    pub hosts: BTreeMap<String, HostConfig>,
    pub defaults: Options,
    pub max_parallel: usize,
    pub scratch: ScratchKind,
    pub judge: Option<Judge>,
    pub judge_sees_diff: bool,
    pub notify: Option<String>,
    pub keep_awake: bool,
    /// The host on which `lookout run` creates its agents.
    pub run_agent: Option<String>,
    /// How long the logs and snapshots of ended goals are kept, and how many bytes those of all goals may take.
    pub keep_logs_for: Duration,
    pub keep_log_bytes: u64,
    /// How long ended goals are kept. `None` is for ever.
    pub keep_history_for: Option<Duration>,
    pub keep_idle_agents_for: Duration,
    /// All that the file says, apart from its comments and layout.
    pub(crate) settings: toml::Table,
}

/// What is wrong, and where in the file.
type Fault = (Range<usize>, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    hosts: BTreeMap<Spanned<String>, hosts::Table>,
    defaults: Option<Spanned<Defaults>>,
    check: Option<Check>,
    judge: Option<Spanned<JudgeTable>>,
    notify: Option<Notify>,
    #[serde(default)]
    logs: Logs,
    #[serde(default)]
    history: History,
    service: Option<Service>,
    run: Option<Run>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    agent: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Service {
    keep_awake: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Logs {
    keep: Option<Length>,
    max_size: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    keep: Option<Length>,
    keep_idle_agents: Option<Length>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Defaults {
    check_timeout: Option<Length>,
    max_turns: Option<u64>,
    max_time: Option<Length>,
    max_tokens: Option<TokenCount>,
    max_cost: Option<Cost>,
    pending_exit: Option<u8>,
    poll: Option<Length>,
    max_wait: Option<Length>,
    confirm: Option<u32>,
    stuck_after: Option<u32>,
    plateau: Option<u32>,
    sandbox: Option<Sandbox>,
    verify: Option<Verification>,
    max_quota: Option<Percent>,
    max_silence: Option<Length>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    max_parallel: Option<Spanned<usize>>,
    scratch: Option<ScratchKind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JudgeTable {
    url: Option<String>,
    command: Option<String>,
    model: Option<String>,
    api_key_env: Option<String>,
    timeout: Option<Length>,
    diff: Option<bool>,
    max_tokens: Option<NonZero<u32>>,
    #[serde(default)]
    options: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Notify {
    command: Option<String>,
}

impl Config {
    /// A file that does not exist is an empty one.
    pub fn load(path: &Path) -> Result<Self> {
        let mut text = String::new();
        match std::fs::File::open(path).and_then(|file| file.take(MAX_CONFIG_BYTES + 1).read_to_string(&mut text)) {
            Ok(length) if length as u64 > MAX_CONFIG_BYTES => {
                return Err(Error::Usage(format!(
                    "{} is over 1 MiB, which no config needs; is it the right file?",
                    path.display()
                )));
            }
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(Error::Usage(format!(
                    "cannot read {}: {error}; it must be readable UTF-8 text",
                    path.display()
                )));
            }
            _ => {}
        }
        Self::parse(&text, path.parent().unwrap_or(path)).map_err(|(span, why)| {
            let line = lookout_core::text::line_number(&text, span.start);
            Error::Usage(format!("{}, line {line}: {why}", path.display()))
        })
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, Fault> {
        let malformed = |error: toml::de::Error| (error.span().unwrap_or(0..0), explain(error.message()));
        let file: File = toml::from_str(text).map_err(malformed)?;
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let scratch = file.check.as_ref().and_then(|check| check.scratch).unwrap_or_default();
        let max_parallel = match file.check.and_then(|check| check.max_parallel) {
            None => cores.max(MIN_DEFAULT_PARALLEL),
            Some(count) if (1..=MAX_PARALLEL).contains(count.get_ref()) => count.into_inner(),
            Some(count) => return Err((count.span(), format!("max_parallel must be from 1 to {MAX_PARALLEL}"))),
        };
        Ok(Self {
            hosts: hosts::read(file.hosts, folder)?,
            defaults: file.defaults.map(defaults).transpose()?.unwrap_or_default(),
            max_parallel,
            settings: toml::from_str(text).map_err(malformed)?,
            keep_logs_for: file.logs.keep.map_or(DEFAULT_KEEP_LOGS_FOR, |length| length.0),
            keep_log_bytes: file.logs.max_size.map_or(DEFAULT_KEEP_LOG_BYTES, |size| size.0),
            keep_history_for: file.history.keep.map(|length| length.0),
            keep_idle_agents_for: file.history.keep_idle_agents.map_or(DEFAULT_KEEP_IDLE_AGENTS_FOR, |length| length.0),
            scratch,
            run_agent: file.run.and_then(|run| run.agent),
            keep_awake: file.service.and_then(|service| service.keep_awake).unwrap_or(true),
            judge_sees_diff: file.judge.as_ref().and_then(|judge| judge.get_ref().diff).unwrap_or(true),
            judge: file.judge.map(judge).transpose()?,
            notify: file.notify.and_then(|notify| notify.command),
        })
    }
}

fn defaults(table: Spanned<Defaults>) -> Result<Options, Fault> {
    let (span, table) = (table.span(), table.into_inner());
    let options = Options {
        check_timeout: table.check_timeout.map(|value| value.0),
        max_turns: table.max_turns,
        max_time: table.max_time.map(|value| value.0),
        max_tokens: table.max_tokens.map(|value| value.0),
        max_cost: table.max_cost.map(|value| value.0),
        pending_exit: table.pending_exit,
        poll: table.poll.map(|value| value.0),
        max_wait: table.max_wait.map(|value| value.0),
        confirm: table.confirm,
        stuck_after: table.stuck_after,
        plateau: table.plateau,
        sandbox: table.sandbox.map(|value| value.0),
        verify: table.verify.map(|value| value.0),
        max_quota: table.max_quota.map(|value| value.0),
        max_silence: table.max_silence.map(|value| value.0),
        ..Options::default()
    };
    let named_as_key =
        |why: String| why.split_once(' ').map(|(flag, rest)| format!("{} {rest}", flag.replace('-', "_")));
    Spec::default()
        .with(&options)
        .limits
        .validate()
        .map_err(|why| (span, named_as_key(why.to_string()).unwrap_or_default()))?;
    Ok(options)
}

fn judge(table: Spanned<JudgeTable>) -> Result<Judge, Fault> {
    let (span, table) = (table.span(), table.into_inner());
    let source = match (table.url, table.command, table.model) {
        (Some(url), None, _) if !url.starts_with("http://") && !url.starts_with("https://") => {
            return Err((span, format!("the judge's url must begin with http:// or https://, and is `{url}`")));
        }
        (Some(url), None, Some(model)) => {
            let max_tokens = table.max_tokens.map_or(DEFAULT_JUDGE_TOKENS, NonZero::get);
            Source::Endpoint { url, model, api_key_env: table.api_key_env, max_tokens, options: table.options }
        }
        (None, Some(command), _) => Source::Command(command),
        _ => return Err((span, "[judge] needs either `url` and `model`, or `command`".into())),
    };
    Ok(Judge { source, timeout: table.timeout.map_or(DEFAULT_JUDGE_TIMEOUT, |length| length.0) })
}

/// Adds the nearest valid word to serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = if message.starts_with("unknown field") { "key" } else { "value" };
    match quoted.next().filter(|_| message.starts_with("unknown ")) {
        Some(word) => unknown(what, word, &quoted.collect::<Vec<_>>()),
        None => message.trim().into(),
    }
}

fn unknown(what: &str, word: &str, valid: &[&str]) -> String {
    let lowered = word.to_lowercase();
    let nearest = valid.iter().min_by_key(|valid| strsim::damerau_levenshtein(&lowered, valid)).unwrap_or(&"");
    format!("unknown {what} `{word}`; did you mean `{nearest}`? Valid here: {}", valid.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "[hosts.team]\nkind = \"jsonl\"\nevents = \"e.jsonl\"\ninbox = \"/i\"\n[defaults]\npoll = \"10 min\"\n";

    fn load(text: &str) -> Result<Config, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config.toml"), text).unwrap();
        Config::load(&folder.path().join("config.toml")).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config = load(&format!("\u{feff}{}", CLEAN.replace('\n', "\r\n\r\n"))).unwrap();
        assert_eq!(config.defaults.poll, Some(Duration::from_mins(10)));
        assert_eq!(config.hosts.keys().collect::<Vec<_>>(), ["team"]);
    }

    #[test]
    fn a_fault_gives_its_line_and_the_fix() {
        for (text, expected) in [
            (format!("{CLEAN}max_turn = 3"), "line 7: unknown key `max_turn`; did you mean `max_turns`?"),
            (format!("{CLEAN}max_time = \"soon\""), "line 7: `soon` is not a duration"),
            (format!("{CLEAN}max_turns = 0"), "max_turns must be more than 0"),
            (CLEAN.replace("inbox", "inbx"), "line 4: unknown key `inbx`; did you mean `inbox`?"),
            (CLEAN.replace("inbox", "home"), "line 4: unknown key `home`"),
            (CLEAN.replace("inbox = \"/i\"", ""), "either `inbox` or `deliver`"),
            (CLEAN.replace("\"jsonl\"", "\"json\""), "line 2: unknown kind `json`; did you mean `jsonl`?"),
            (CLEAN.replace("\"jsonl\"", "\"JSONL\""), "did you mean `jsonl`?"),
            ("[judge]\nurl = \"http://a\"".into(), "`url` and `model`"),
        ] {
            let error = load(&text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn no_config_causes_a_panic() {
        let samples = [
            "[hosts.team]\nkind = \"jsonl\"\nevents = \"~/events\"\ninbox = \"in\"\n[hosts.codex]\nkind = \"codex\"\n",
            "[defaults]\nmax_turns = 50\nmax_time = \"8h\"\nmax_tokens = 2000\nmax_cost = 5.5\npoll = 30\n",
            "[check]\nmax_parallel = 8\n[logs]\nkeep = \"30d\"\nmax_size = \"1GiB\"\n[notify]\ncommand = 'true'\n",
            "[judge]\nurl = \"http://127.0.0.1:8080/v1\"\nmodel = \"small\"\ntimeout = \"60s\"\n",
        ];
        lookout_fuzz::text(&samples, |text| Config::parse(text, Path::new("/etc/lookout")).is_ok());
    }
}
