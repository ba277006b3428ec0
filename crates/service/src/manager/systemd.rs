//! The user unit, and `systemctl`.

use std::path::PathBuf;

use etcetera::{BaseStrategy, base_strategy::Xdg};
use lookout_protocol::Home;

use super::{Launch, Manager, State, call};

const TEMPLATE: &str = include_str!("../../../../systemd/lookout.service");
const UNIT: &str = "lookout.service";
const PROPERTIES: &str = "--property=LoadState,ActiveState,SubState,Result,NRestarts,ExecMainStatus,StatusText";
/// What systemd reports as the exit code of a program that it could not start.
const EXIT_CANNOT_START: &str = "203";

pub(super) struct Systemd;

fn systemctl(words: &[&str]) -> Result<String, String> {
    call(&[&["systemctl", "--user"], words].concat())
}

impl Manager for Systemd {
    fn name(&self) -> &'static str {
        "systemd"
    }

    fn file(&self) -> PathBuf {
        Xdg::new().map(|xdg| xdg.config_dir()).unwrap_or_default().join("systemd/user").join(UNIT)
    }

    fn contents(&self, launch: &Launch) -> String {
        let mut start = String::new();
        for (name, value) in &launch.variables {
            start += &format!("Environment={}\n", quoted(&format!("{name}={value}")));
        }
        // A `$` is expanded in a command's arguments only: not in its program, and not in a variable's value.
        let word =
            |(index, word): (usize, &String)| if index == 0 { quoted(word) } else { quoted(&word.replace('$', "$$")) };
        start += &format!("ExecStart={}", launch.words.iter().enumerate().map(word).collect::<Vec<_>>().join(" "));
        TEMPLATE
            .lines()
            .map(|line| format!("{}\n", if line.starts_with("ExecStart=") { &start } else { line }))
            .collect()
    }

    fn home_option_in(&self, contents: &str) -> Option<String> {
        let given = words_of(contents, "ExecStart=").into_iter().skip_while(|word| word != "--home").nth(1)?;
        Some(given.replace("$$", "$"))
    }

    fn variable_in(&self, contents: &str, name: &str) -> Option<String> {
        let variables = words_of(contents, "Environment=");
        variables.iter().rev().find_map(|variable| Some(variable.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    fn enable(&self) -> Result<(), String> {
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", UNIT]).map(drop)
    }

    fn disable(&self) -> Result<(), String> {
        systemctl(&["disable", "--now", UNIT])?;
        // A failed unit would stay listed after its file has gone.
        if matches!(self.state(), Ok(State::Failed(_))) {
            systemctl(&["reset-failed", UNIT])?;
        }
        Ok(())
    }

    fn start(&self) -> Result<(), String> {
        systemctl(&["start", UNIT]).map(drop)
    }

    fn restart(&self, _home: &Home) -> Result<(), String> {
        systemctl(&["restart", UNIT]).map(drop)
    }

    fn state(&self) -> Result<State, String> {
        state_in(&systemctl(&["show", UNIT, PROPERTIES])?)
    }

    fn log_command(&self, _home: &Home) -> String {
        "journalctl --user -u lookout -f".into()
    }

    fn advice(&self) -> &'static str {
        "systemd stops it when you log out. To keep it running overnight, let it linger: `loginctl enable-linger`."
    }
}

fn state_in(properties: &str) -> Result<State, String> {
    let value =
        |name: &str| properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default();
    if value("LoadState") != "loaded" {
        return Err(format!("systemd has not loaded {UNIT}: its state is `{}`", value("LoadState")));
    }
    let restarts = value("NRestarts").parse().unwrap_or(0);
    let why = match (value("StatusText"), value("Result"), value("ExecMainStatus")) {
        ("", "exit-code", EXIT_CANNOT_START) => "its program cannot be started, and may have moved".into(),
        ("", "exit-code", code) => format!("it exited {code}"),
        // systemd forgets the last result when it starts the next attempt.
        ("", "success", _) => "it is being started again".into(),
        ("", result, _) => format!("systemd gives `{result}` as the reason"),
        (last_words, _, _) => last_words.into(),
    };
    Ok(match value("ActiveState") {
        "failed" => State::Failed(why),
        "inactive" => State::Stopped,
        "activating" if restarts > 0 || value("SubState").starts_with("auto-restart") => State::Restarting(why),
        _ => State::Running { restarts },
    })
}

fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '"' => format!("\\{c}"),
        '%' => "%%".into(),
        c if c.is_ascii_control() => format!("\\x{:02x}", c as u32),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

/// The words of every line with this setting. It reads what [`quoted`] writes, and plain words.
fn words_of(contents: &str, setting: &str) -> Vec<String> {
    let mut words = Vec::new();
    for line in contents.lines().filter_map(|line| line.strip_prefix(setting)) {
        let (mut chars, mut word, mut is_quoted) = (line.chars(), String::new(), false);
        while let Some(c) = chars.next() {
            match c {
                '"' => is_quoted = !is_quoted,
                ' ' if !is_quoted => words.push(std::mem::take(&mut word)),
                '%' => match chars.next() {
                    Some('h') => word += &std::env::home_dir().unwrap_or_default().to_string_lossy(),
                    other => word.extend(other),
                },
                '\\' => match chars.next() {
                    Some('x') => {
                        let digits: String = chars.by_ref().take(2).collect();
                        word.extend(u8::from_str_radix(&digits, 16).ok().map(char::from));
                    }
                    other => word.extend(other),
                },
                c => word.push(c),
            }
        }
        words.push(word);
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_and_a_restart_loop_are_told_from_a_start() {
        let state = |rest: &str| state_in(&format!("LoadState=loaded\n{}\n", rest.replace(' ', "\n"))).unwrap();
        assert_eq!(state("ActiveState=activating SubState=start NRestarts=0"), State::Running { restarts: 0 });
        assert_eq!(state("ActiveState=active NRestarts=4"), State::Running { restarts: 4 });
        assert_eq!(state("ActiveState=inactive"), State::Stopped);
        assert_eq!(state("ActiveState=failed Result=exit-code StatusText=a=b"), State::Failed("a=b".into()));
        assert_eq!(
            state("ActiveState=activating SubState=auto-restart Result=exit-code ExecMainStatus=1"),
            State::Restarting("it exited 1".into())
        );
        assert!(matches!(state("ActiveState=activating SubState=start NRestarts=1"), State::Restarting(_)));
        assert!(state_in("LoadState=masked\nActiveState=inactive\n").is_err());
    }
}
