//! `lookout doctor`: looks at everything that a goal depends on. Each fault comes with what mends it.

use std::time::Duration;

use lookout_evidence::judge::{Judge, Source};
use lookout_hosts::{Cursors, HostConfig, Link, registry};
use lookout_protocol::{Client, Error, Result, diagnosis::Diagnosis, request::Command, view::StatusView};
use lookout_service::{Config, Store, Unreadable};
use lookout_ui::style::{BAD, CAUTION, GOOD, PLAIN, STRONG, paint};
use serde::Serialize;

use super::Printer;
use crate::setup;

const ANSWERS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    /// Something is not available, and may not be wanted.
    Note,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    state: State,
    detail: String,
    fix: Option<String>,
}

fn ok(subject: &str, detail: impl ToString) -> Finding {
    Finding { subject: subject.into(), state: State::Ok, detail: detail.to_string(), fix: None }
}

fn trouble(state: State, subject: &str, detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { state, fix: Some(fix.to_string()), ..ok(subject, detail) }
}

/// Returns the exit code, which is 1 if there is a fault.
pub(super) fn run(client: &Client, printer: Printer) -> u8 {
    let edit_config = format!("${{EDITOR:-vi}} {}", quoted(&client.home.config));
    let status = client.ask::<StatusView>(Command::Status);
    let mut findings = vec![service(client, &status)];
    findings.extend(crate::install::fault(client).map(|fault| trouble(State::Fault, "unit", fault.detail, fault.fix)));
    findings.extend(store(client));
    match Config::load(&client.home.config) {
        Err(error) => findings.push(trouble(State::Fault, "config", error, &edit_config)),
        Ok(config) => {
            let is_default = !client.home.config.exists();
            let diagnosis = diagnose(client, &config, status.is_ok());
            match &diagnosis {
                Ok(diagnosis) => {
                    findings.push(config_in_force(client, diagnosis, status.as_ref().ok()));
                    findings.push(sandbox(diagnosis));
                    findings.push(judge(&config, diagnosis, &edit_config));
                    findings.push(notify(diagnosis, &edit_config));
                }
                Err(error) => findings.push(trouble(State::Fault, "trials", error, install_command(client))),
            }
            for (name, host) in &config.hosts {
                let reach = reach(name, host, status.as_ref().ok(), &edit_config);
                // A host that nobody asked for, and that is not there, is nothing to mend.
                if is_default
                    && reach.state == State::Note
                    && host.program().is_none_or(|program| program.path.is_err())
                {
                    findings.push(Finding { fix: None, ..reach });
                    continue;
                }
                findings.push(reach);
                findings
                    .extend(diagnosis.as_ref().ok().and_then(|diagnosis| version(name, host, diagnosis, &edit_config)));
                findings.extend(host.has_setup().then(|| set_up(client, name)));
            }
            for kind in registry::thin_kinds().filter(|kind| client.home.recorded_environment(kind.name()).exists()) {
                findings.push(set_up(client, kind.name()));
                for obstacle in kind.obstacles() {
                    findings.push(trouble(
                        State::Fault,
                        &format!("{} hooks", kind.name()),
                        obstacle.detail,
                        obstacle.fix,
                    ));
                }
            }
        }
    }
    printer.print(&findings, |findings| {
        let width = findings.iter().map(|finding| finding.subject.len()).max().unwrap_or(0);
        findings.iter().map(|finding| line(finding, width)).collect()
    });
    findings.iter().any(|finding| finding.state == State::Fault).into()
}

fn line(finding: &Finding, width: usize) -> String {
    let mark = match finding.state {
        State::Ok => paint(GOOD, "ok   "),
        State::Note => paint(CAUTION, "note "),
        State::Fault => paint(BAD, "FAULT"),
    };
    let fix =
        finding.fix.as_ref().map(|fix| format!("{:indent$}fix: {}\n", "", paint(STRONG, fix), indent = width + 9));
    format!("{mark}  {:width$}  {}\n{}", finding.subject, paint(PLAIN, &finding.detail), fix.unwrap_or_default())
}

fn quoted(path: &std::path::Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).map(Into::into).unwrap_or_default()
}

fn install_command(client: &Client) -> String {
    format!("lookout service install{}", client.home.flag())
}

/// The service's own trials. With no service they run here, where that can show anything.
fn diagnose(client: &Client, config: &Config, service_runs: bool) -> Result<Diagnosis> {
    if service_runs {
        return client.ask(Command::Diagnose);
    }
    // Whether this shell has the key says nothing of the service.
    let needs_key = |judge: &Judge| matches!(judge.source, Source::Endpoint { api_key_env: Some(_), .. });
    let judge = config.judge.as_ref().filter(|judge| !needs_key(judge));
    block_on(lookout_service::diagnose(config, judge)).ok_or_else(|| Error::Failed("they could not be started".into()))
}

fn config_in_force(client: &Client, diagnosis: &Diagnosis, status: Option<&StatusView>) -> Finding {
    match status {
        Some(status) if !diagnosis.config_is_current => {
            let detail = "the file has changed, and the service has not reloaded it";
            trouble(State::Fault, "config", detail, format!("kill -HUP {}", status.pid))
        }
        _ if client.home.config.exists() => ok("config", quoted(&client.home.config)),
        _ => ok("config", "none, and none is needed"),
    }
}

fn service(client: &Client, status: &Result<StatusView>) -> Finding {
    let install = install_command(client);
    match status {
        Err(Error::Unavailable(_)) if lookout_service::is_on_demand(&client.home) => {
            ok("service", "it is not running, and starts on demand")
        }
        Err(error) => trouble(State::Fault, "service", error, install),
        Ok(StatusView { fault: Some(fault), .. }) => {
            trouble(State::Fault, "service", fault, format!("df -h {}", quoted(&client.home.state)))
        }
        Ok(status) if status.version != env!("CARGO_PKG_VERSION") => {
            let detail = format!("version {} is running, and this is {}", status.version, env!("CARGO_PKG_VERSION"));
            trouble(State::Fault, "service", detail, install)
        }
        Ok(status) => ok("service", format!("version {}, pid {}", status.version, status.pid)),
    }
}

fn store(client: &Client) -> Vec<Finding> {
    let path = client.home.store();
    if !path.exists() {
        return vec![ok("store", "none yet; the service makes it")];
    }
    // A config that cannot be read has a finding of its own.
    let hosts = Config::load(&client.home.config).map(|config| config.hosts).unwrap_or_default();
    match Store::open_to_read(&path).and_then(|store| store.examine(&hosts)) {
        Err(error) if error.is_about_access() => {
            vec![trouble(State::Fault, "store", error, format!("chmod u+rw {}", quoted(&path)))]
        }
        Err(error) => vec![trouble(State::Fault, "store", error, format!("mv {0} {0}.old", quoted(&path)))],
        Ok(unreadable) if unreadable.is_empty() => vec![ok("store", quoted(&path))],
        Ok(unreadable) => unreadable.iter().map(unreadable_record).collect(),
    }
}

fn unreadable_record(record: &Unreadable) -> Finding {
    match &record.agent_without_goal {
        Some(agent) => trouble(State::Fault, "store", record, format!("set its goal again: lookout set {agent} ...")),
        None => Finding { state: State::Note, ..ok("store", record) },
    }
}

fn sandbox(diagnosis: &Diagnosis) -> Finding {
    match &diagnosis.sandbox {
        Ok(()) => ok("sandbox", "--sandbox workspace can be enforced"),
        Err(why) => trouble(State::Note, "sandbox", why, lookout_check::SANDBOX_ADVICE),
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> Option<T> {
    Some(lookout_check::start_runtime().ok()?.block_on(work))
}

fn judge(config: &Config, diagnosis: &Diagnosis, edit_config: &str) -> Finding {
    match &diagnosis.judge {
        Some(Ok(())) => ok("judge", "it answered a trial question"),
        Some(Err(why)) => trouble(State::Fault, "judge", why, edit_config),
        None if config.judge.is_none() => ok("judge", "none is configured; only --judge needs one"),
        None => {
            let detail = "it was not asked: that takes a person, and a running service that has this config";
            Finding { state: State::Note, ..ok("judge", detail) }
        }
    }
}

fn notify(diagnosis: &Diagnosis, edit_config: &str) -> Finding {
    match &diagnosis.notify {
        Some(Ok(())) => ok("notify", "its command can start, and no notice has failed; no trial notice was sent"),
        Some(Err(why)) => trouble(State::Fault, "notify", why, edit_config),
        None => ok("notify", "the service has no [notify] command, so nothing tells you when a goal ends"),
    }
}

/// The service's own view, or with no service a fresh look.
fn reach(name: &str, host: &HostConfig, status: Option<&StatusView>, edit_config: &str) -> Finding {
    let subject = format!("{name} reach");
    let link = match status {
        Some(status) => {
            let Some(seen) = status.hosts.iter().find(|seen| seen.name == name) else {
                return trouble(
                    State::Fault,
                    &subject,
                    "the service has not read the config since this host was added",
                    format!("kill -HUP {}", status.pid),
                );
            };
            Some(Link { reachable: seen.reachable, detail: seen.detail.clone() })
        }
        None => {
            let (reports, _unread) = tokio::sync::mpsc::channel(1);
            let handle = host.start(name, Cursors::new(), reports).ok();
            block_on(async { tokio::time::timeout(ANSWERS_WITHIN, handle?.link()).await.ok()? }).flatten()
        }
    };
    match link.unwrap_or(Link { reachable: false, detail: "it does not answer".into() }) {
        Link { reachable: true, detail } => ok(&subject, detail),
        Link { detail, .. } if host.has_setup() => trouble(State::Note, &subject, detail, host.kind()),
        Link { detail, .. } => trouble(State::Note, &subject, detail, format!("start its daemon, or: {edit_config}")),
    }
}

fn version(name: &str, host: &HostConfig, diagnosis: &Diagnosis, edit_config: &str) -> Option<Finding> {
    let subject = format!("{name} version");
    let tested = host.program()?.tested_version;
    Some(match diagnosis.versions.get(name)? {
        Ok(said) if said.split_whitespace().any(|word| word == tested) => ok(&subject, said.trim()),
        Ok(said) => Finding {
            state: State::Note,
            ..ok(&subject, format!("{}; lookout is tested against {tested}", said.trim()))
        },
        Err(why) => trouble(State::Note, &subject, why, edit_config),
    })
}

fn set_up(client: &Client, name: &str) -> Finding {
    let (subject, fix) = (format!("{name} set-up"), format!("lookout setup {name}{}", client.home.flag()));
    match (setup::is_current(&client.home, name), client.home.recorded_environment(name).exists()) {
        (Ok(true), _) => ok(&subject, "it is in place"),
        (Ok(false), false) => {
            trouble(State::Note, &subject, "not set up: its agents have no goal tools, and its tasks are not held", fix)
        }
        (Ok(false), true) => trouble(State::Fault, &subject, "it was changed, or names a lookout that has moved", fix),
        (Err(error), was_set_up) => trouble(if was_set_up { State::Fault } else { State::Note }, &subject, error, fix),
    }
}
