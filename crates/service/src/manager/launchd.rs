//! The launch agent, and `launchctl`. This has never been run on a Mac.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use lookout_protocol::{Client, Home, request::Command, view::StatusView};

use super::{Launch, Manager, State, call};

const TEMPLATE: &str = include_str!("../../../../systemd/lookout.plist");
/// `launchctl` waits neither for a stop nor for a start.
const SETTLES_WITHIN: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The first must be replaced first, and put back last.
const ENTITIES: [(&str, &str); 4] = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;")];

pub(super) struct Launchd;

fn domain() -> String {
    format!("gui/{}", nix::unistd::getuid())
}

fn agent() -> String {
    format!("{}/lookout", domain())
}

fn wait_until(what: &str, holds: impl Fn() -> bool) -> Result<(), String> {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > SETTLES_WITHIN {
            return Err(format!("the service did not {what} in {} s", SETTLES_WITHIN.as_secs()));
        }
        std::thread::sleep(LOOK_EVERY);
    }
    Ok(())
}

impl Manager for Launchd {
    fn name(&self) -> &'static str {
        "launchd"
    }

    fn file(&self) -> PathBuf {
        std::env::home_dir().unwrap_or_default().join("Library/LaunchAgents/lookout.plist")
    }

    fn contents(&self, launch: &Launch) -> String {
        let arguments: String = launch.words.iter().map(|word| element("string", word)).collect();
        let variables: String =
            launch.variables.iter().map(|(name, value)| element("key", name) + &element("string", value)).collect();
        let environment = "<key>EnvironmentVariables</key><dict>";
        TEMPLATE
            .replacen("<string>/dev/null</string>", &element("string", &launch.log.to_string_lossy()), 1)
            .replacen(environment, &format!("{environment}{variables}"), 1)
            .replacen("<string>/usr/local/bin/lookout</string><string>serve</string>", &arguments, 1)
    }

    fn home_option_in(&self, contents: &str) -> Option<String> {
        string_after(contents, &element("string", "--home"))
    }

    fn variable_in(&self, contents: &str, name: &str) -> Option<String> {
        string_after(contents, &element("key", name))
    }

    fn enable(&self) -> Result<(), String> {
        call(&["launchctl", "enable", &agent()]).map(drop)
    }

    fn disable(&self) -> Result<(), String> {
        call(&["launchctl", "bootout", &agent()]).map(drop)
    }

    fn start(&self) -> Result<(), String> {
        call(&["launchctl", "kickstart", &agent()]).map(drop)
    }

    fn restart(&self, home: &Home) -> Result<(), String> {
        // launchd reads the file only when it loads the agent, and loading one that is loaded already is an error.
        if self.state().is_ok() {
            let unloaded = self.disable();
            wait_until("stop", || self.state().is_err()).map_err(|late| unloaded.err().unwrap_or(late))?;
        }
        call(&["launchctl", "bootstrap", &domain(), &self.file().to_string_lossy()])?;
        let client = Client::new(home.clone(), None);
        wait_until("answer", || client.ask::<StatusView>(Command::Status).is_ok())
    }

    fn state(&self) -> Result<State, String> {
        state_in(&call(&["launchctl", "print", &agent()])?)
    }

    fn log_command(&self, home: &Home) -> String {
        format!("tail -f {}", shlex::try_quote(&home.service_log().to_string_lossy()).unwrap_or_default())
    }

    fn advice(&self) -> &'static str {
        "It runs while you are logged in and the lid is open. For projects in Documents, Desktop or Downloads, macOS \
         may need you to allow it under Privacy & Security."
    }
}

/// Apple does not promise this output's form, so what is not understood is an error.
fn state_in(printed: &str) -> Result<State, String> {
    let value = |name: &str| printed.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "));
    let failure = match (value("last terminating signal"), value("last exit code")) {
        (Some(signal), _) => Some(format!("it was ended by a signal ({signal})")),
        (None, None | Some("0" | "(never exited)")) => None,
        (None, Some(code)) => Some(format!("it exited {code}")),
    };
    match (value("state").ok_or("`launchctl print` gives no state")?, failure) {
        ("running", None) => Ok(State::Running { restarts: 0 }),
        ("running", Some(_)) => {
            let runs: u64 = value("runs").and_then(|runs| runs.parse().ok()).unwrap_or(1);
            Ok(State::Running { restarts: runs.saturating_sub(1) })
        }
        (_, Some(why)) => Ok(State::Restarting(why)),
        (_, None) => Ok(State::Stopped),
    }
}

fn element(name: &str, text: &str) -> String {
    let escaped = ENTITIES.iter().fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity));
    format!("<{name}>{escaped}</{name}>")
}

fn string_after(contents: &str, before: &str) -> Option<String> {
    let (escaped, _) = contents.split_once(before)?.1.trim_start().strip_prefix("<string>")?.split_once("</string>")?;
    Some(ENTITIES.iter().rev().fold(escaped.to_owned(), |text, (plain, entity)| text.replace(entity, plain)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn another_parser_reads_the_plist_and_its_values_stay_text() {
        let odd = "a&b</string><key>x</key>]]>\r\n\"é";
        let launch = Launch { words: vec![odd.into()], variables: [("TZ".into(), odd.into())].into(), log: odd.into() };
        let script = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.argv[1].encode())))";
        let read =
            std::process::Command::new("python3").args(["-c", script, &Launchd.contents(&launch)]).output().unwrap();
        assert!(read.status.success(), "{read:?}");
        let plist: Value = serde_json::from_slice(&read.stdout).unwrap();
        assert_eq!(plist["ProgramArguments"], json!([odd]));
        assert_eq!(plist["EnvironmentVariables"], json!({"TZ": odd, "LOOKOUT_STARTED_BY": "launchd"}));
        assert_eq!(plist["StandardErrorPath"], odd);
        assert_eq!(plist["ProcessType"], "Interactive");
        assert_eq!(plist["SoftResourceLimits"], json!({"NumberOfFiles": 10240}));
        assert_eq!(plist["KeepAlive"], json!({"SuccessfulExit": false}));
    }

    #[test]
    fn a_restart_loop_is_told_from_a_stop() {
        let state =
            |state, code| state_in(&format!("x = {{\n\tstate = {state}\n\truns = 5\n\tlast exit code = {code}\n}}"));
        assert_eq!(state("running", "(never exited)"), Ok(State::Running { restarts: 0 }));
        assert_eq!(state("running", "1"), Ok(State::Running { restarts: 4 }));
        assert_eq!(state("spawn scheduled", "1"), Ok(State::Restarting("it exited 1".into())));
        assert_eq!(state("not running", "0"), Ok(State::Stopped));
        assert!(state_in("something else").is_err());
    }
}
