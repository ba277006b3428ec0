//! The installed service and the others that may want its store, with a stand-in for `systemctl`.
//!
//! `tests/systemd/run` does the same under a live systemd.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
};

use lookout_tests::{Desk, Lookout, Outcome, Peer, Process, Text, eventually, is_alive, read, wait_until, write};

/// It notes its arguments. It prints the file `properties` for `show`, and fails if there is a file `fails-VERB`.
const SYSTEMCTL: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >>calls
[ ! -e "fails-$2" ] || exit 1
[ "$2" != show ] || cat properties
"#;

struct Machine(Desk);

impl Machine {
    fn new() -> Self {
        let machine = Self(Desk::default());
        write(machine.file("systemctl"), SYSTEMCTL);
        fs::set_permissions(machine.file("systemctl"), Permissions::from_mode(0o755)).unwrap();
        machine
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.scratch.path("bin").join(name)
    }

    fn unit(&self) -> PathBuf {
        self.0.user(".config/systemd/user/lookout.service")
    }

    fn command_of(&self, lookout: &Lookout, args: &[&str]) -> Command {
        let mut command = lookout.command(args);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.scratch.path("bin").display()));
        command.current_dir(&self.0.project);
        command
    }

    fn command(&self, args: &[&str]) -> Command {
        self.command_of(&self.0.lookout, args)
    }

    fn run(&self, args: &[&str]) -> Outcome {
        Process::start(&mut self.command(args)).finish()
    }

    /// The helper that an open pi keeps running.
    fn open_client(&self) -> Peer {
        Peer::start(&mut self.command(&["pi", "session"]))
    }

    fn service_pid(&self) -> i32 {
        eventually("a service", || {
            let status = self.run(&["status", "--json"]);
            status.status.success().then(|| status.json()["pid"].as_i64().unwrap() as i32)
        })
    }

    fn serve_as(&self, manager: &str) -> Command {
        let mut serve = self.command(&["serve"]);
        serve.env("LOOKOUT_STARTED_BY", manager);
        serve
    }

    fn unit_is(&self, properties: &[&str]) {
        write(self.file("properties"), format!("LoadState=loaded\n{}\n", properties.join("\n")));
    }
}

#[test]
fn install_keeps_the_time_zone_proxies_certificates_and_hosts_in_a_private_file() {
    let machine = Machine::new();
    write(machine.unit(), "an earlier unit, which all could read");
    let kept = [
        ("TZ", "Asia/Tokyo"),
        ("HTTPS_PROXY", "http://ann:secret@127.0.0.1:3128"),
        ("http_proxy", "http://127.0.0.1:3129"),
        ("NO_PROXY", "intranet.invalid"),
        ("SSL_CERT_FILE", "/certificates.pem"),
        ("CODEX_HOME", "/codex"),
        ("AGENT_BIN", "agent-2"),
    ];
    let mut install = machine.command(&["service", "install"]);
    install.envs(kept).envs([("AGENT_STORE", "relative"), ("no_proxy", "%h\"\nExecStartPre=/bin/false")]);
    install.envs([("AGENT_BOT_ID", "7"), ("AGENT_API_KEY", "k"), ("EDITOR", "vi"), ("ALL_PROXY", "\x1b")]);
    Process::start(&mut install).finish().ok().stdout.has("HTTPS_PROXY").has("leaves out ALL_PROXY").lacks("secret");
    let unit = read(machine.unit());
    for (name, value) in kept {
        unit.has(&format!("\nEnvironment=\"{name}={value}\"\n"));
    }
    unit.has("/project/relative\"").has(r#""no_proxy=%%h\"\x0aExecStartPre=/bin/false""#);
    unit.lacks("AGENT_BOT").lacks("AGENT_API_KEY").lacks("EDITOR").lacks("ALL_PROXY");
    assert_eq!(fs::metadata(machine.unit()).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_client_starts_the_installed_service_and_none_of_its_own() {
    let machine = Machine::new();
    machine.run(&["service", "install"]).ok();
    let client = machine.open_client();
    wait_until("the unit to be started", || read(machine.file("calls")).contains("--user start lookout.service"));
    machine.0.lookout.start_with(&mut machine.serve_as("systemd"));
    client.hears("the state of its goal", |_| true);
    assert!(!machine.0.lookout.home.join("service.log").exists());
}

#[test]
fn a_unit_for_another_home_is_not_started() {
    let machine = Machine::new();
    let other = Lookout::in_home(&machine.0.scratch, "other", "");
    Process::start(&mut machine.command_of(&other, &["service", "install"])).finish().ok();
    let _client = machine.open_client();
    machine.service_pid();
    read(machine.file("calls")).lacks("--user start");
}

#[test]
fn without_its_manager_a_client_starts_a_service_from_which_the_installed_one_takes_over() {
    let machine = Machine::new();
    machine.run(&["service", "install"]).ok();
    write(machine.file("fails-start"), "");
    write(machine.file("fails-show"), "");
    let _client = machine.open_client();
    let clients = machine.service_pid();
    machine.0.lookout.start_with(&mut machine.serve_as("systemd"));
    wait_until("the take-over", || !is_alive(clients) && machine.service_pid() == machine.0.lookout.pid());
}

#[test]
fn install_stops_a_clients_service_once_it_has_a_manager_and_never_a_persons() {
    let machine = Machine::new();
    let _client = machine.open_client();
    let clients = machine.service_pid();
    write(machine.file("fails-daemon-reload"), "");
    machine.run(&["service", "install"]).refused().has("lookout serve");
    assert_eq!(machine.service_pid(), clients);
    fs::remove_file(machine.file("fails-daemon-reload")).unwrap();
    machine.run(&["service", "install"]).ok().stdout.has(&format!("(pid {clients})"));
    wait_until("its end", || !is_alive(clients));

    machine.0.lookout.start();
    machine.unit_is(&["ActiveState=inactive"]);
    machine.run(&["service", "install"]).refused().has(&format!("kill {}", machine.0.lookout.pid()));
    Process::start(&mut machine.serve_as("systemd")).finish().refused().has("already running");
}

#[test]
fn what_no_restart_mends_ends_the_service_in_the_way_that_its_manager_does_not_restart() {
    let no_counters = |lookout: &Lookout| {
        lookout.start();
        lookout.stop();
        rusqlite::Connection::open(lookout.home.join("store.sqlite")).unwrap().execute("DELETE FROM meta", []).unwrap();
    };
    let no_database = |lookout: &Lookout| write(lookout.home.join("store.sqlite"), "not a database\n".repeat(500));
    let bad_config = |lookout: &Lookout| lookout.configure("nonsense = 1");
    for (spoil, file, usual_code) in [
        (no_counters as fn(&Lookout), "store.sqlite", 1),
        (no_database, "store.sqlite", 1),
        (bad_config, "config.toml", 2),
    ] {
        let machine = Machine::new();
        machine.run(&["service", "install"]).ok();
        read(machine.unit()).has("\nEnvironment=LOOKOUT_STARTED_BY=systemd\n").has("\nRestartPreventExitStatus=2\n");
        spoil(&machine.0.lookout);
        for (manager, code) in [("systemd", 2), ("launchd", 0), ("", usual_code)] {
            Process::start(&mut machine.serve_as(manager)).finish().exits(code).stderr.has(file);
        }
        machine.run(&["service", "install"]).exits(usual_code).stderr.has(file);
    }
}

#[test]
fn the_doctor_and_a_run_say_why_the_unit_fails() {
    let machine = Machine::new();
    machine.run(&["service", "install"]).ok();
    write(machine.file("fails-start"), "");
    machine.unit_is(&["ActiveState=failed", "StatusText=its last words"]);
    machine.run(&["doctor"]).exits(1).stdout.has("given up on it: its last words").has("journalctl");
    machine.run(&["run", "x", "--check", "false", "--exec", "true"]).refused().has("its last words");

    machine.unit_is(&["ActiveState=activating", "SubState=auto-restart", "Result=exit-code", "ExecMainStatus=203"]);
    machine.run(&["doctor"]).exits(1).stdout.has("restart loop").has("may have moved");
    machine.0.lookout.start();
    machine.unit_is(&["ActiveState=active", "NRestarts=5"]);
    machine.run(&["doctor"]).exits(1).stdout.has("restarted it 5 times");
    machine.unit_is(&["ActiveState=active", "NRestarts=1"]);
    machine.run(&["doctor"]).ok();
}
