//! What lookout keeps in Codex's settings: an MCP server, two stop hooks, and Codex's trust in those hooks.

use std::path::{Path, PathBuf};

use toml_edit::{InlineTable, Item, Value};

use super::{
    server::Listing,
    splice::{
        Step::{self, Index, Key},
        Toml,
    },
};
use crate::setup::Invocation;

/// A task stays held while its goal is paused or waiting, and a hook that times out lets it go.
const HOOK_TIMEOUT_SECONDS: i64 = 7 * 24 * 60 * 60;
/// Lets the turn end if lookout cannot run at all. A bare exit code of 2 would tell Codex to go on for ever.
const HOOK_FALLBACK: &str = " || echo {}";
/// Codex gives a server a minimal environment, in which lookout would look for another store.
const SERVER_VARIABLES: [&str; 3] = ["CODEX_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"];
/// Tells a file that setup made from one that was there and empty.
const CREATED: &str = "# Created by `lookout setup`.\n";

const SERVER: [Step; 2] = [Key("mcp_servers"), Key("lookout")];
const TRUST: [Step; 2] = [Key("hooks"), Key("state")];

#[derive(Clone, Copy, PartialEq, Eq)]
struct Event {
    name: &'static str,
    in_trust_keys: &'static str,
}

const EVENTS: [Event; 2] =
    [Event { name: "Stop", in_trust_keys: "stop" }, Event { name: "SubagentStop", in_trust_keys: "subagent_stop" }];

/// Where a hook stands in the file, which is also how Codex's trust names it.
#[derive(Clone, Copy)]
struct Place {
    event: Event,
    group: usize,
    hook: usize,
}

impl Place {
    fn path(self) -> [Step<'static>; 5] {
        [Key("hooks"), Key(self.event.name), Index(self.group), Key("hooks"), Index(self.hook)]
    }
}

/// A verb as planned and as done.
type Verb = (&'static str, &'static str);
const ADD: Verb = ("add", "added");
const UPDATE: Verb = ("update", "updated");
const REMOVE: Verb = ("remove", "removed");
const MARK_TRUSTED: Verb = ("trust", "trusted");
const KEEP: Verb = ("keep", "kept");

pub(super) struct Change(Verb, String);

impl Change {
    pub(super) fn words(&self, planned: bool) -> String {
        let Self((to_do, done), what) = self;
        format!("{} {what}", if planned { to_do } else { done })
    }
}

pub(super) struct Settings {
    toml: Toml,
    /// The file as Codex names it in trust keys.
    source: PathBuf,
    created: bool,
    removing: bool,
    /// The events whose hook is new or different, so that any trust in it is out of date.
    rewritten: Vec<Event>,
    changes: Vec<Change>,
}

impl Settings {
    pub(super) fn new(text: Option<&str>, source: &Path) -> Result<Self, String> {
        let text = text.unwrap_or(CREATED);
        let toml = Toml::parse(text).map_err(|error| {
            format!("Codex's settings are not valid TOML ({error}); mend that, then run setup again")
        })?;
        let created = text.starts_with(CREATED);
        Ok(Self { toml, source: source.into(), created, removing: false, rewritten: Vec::new(), changes: Vec::new() })
    }

    /// `None` where there should be no file.
    pub(super) fn text(&self) -> Option<String> {
        let text = self.toml.text();
        if !(self.created && self.removing) {
            return Some(text);
        }
        match text.strip_prefix(CREATED) {
            Some(rest) if rest.trim().is_empty() => None,
            Some(rest) => Some(rest.trim_start_matches('\n').into()),
            None => Some(text),
        }
    }

    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub(super) fn install(&mut self, lookout: &Invocation) -> Result<(), String> {
        self.install_server(&lookout.words("mcp"))?;
        let command = lookout.command("hook")?;
        EVENTS.into_iter().try_for_each(|event| self.install_hook(event, &format!("{command}{HOOK_FALLBACK}")))
    }

    pub(super) fn remove(&mut self) -> Result<(), String> {
        self.removing = true;
        if self.toml.get(&SERVER).is_some_and(is_our_server) {
            self.toml.delete(&SERVER)?;
            self.changes.push(Change(REMOVE, "the MCP server `lookout`".into()));
        }
        for event in EVENTS {
            for place in self.our_hooks(event).into_iter().rev() {
                self.remove_hook(place, format!("the {} hook and the trust in it", event.name))?;
            }
        }
        Ok(())
    }

    /// Trusts lookout's hooks and no others. Returns what the person should know besides.
    pub(super) fn trust(&mut self, listing: &Listing) -> Result<Vec<String>, String> {
        let mut notes = Vec::new();
        for place in EVENTS.map(|event| self.our_hooks(event)).concat() {
            let (name, key) = (place.event.name, self.trust_key(place));
            let command = self.toml.get(&place.path()).and_then(|hook| hook.get("command")?.as_str());
            let listed = listing.hooks.iter().find(|hook| hook.key == key && hook.command.as_deref() == command);
            let listed = listed.ok_or_else(|| {
                let complaints: String = listing.complaints.iter().map(|words| format!(" ({words})")).collect();
                format!(
                    "Codex does not load lookout's {name} hook{complaints}; see that Codex is up to date and that \
                     `hooks` is not off under [features], then run setup again"
                )
            })?;
            let (entry, hash) = ([TRUST[0], TRUST[1], Key(&key)], Value::from(&listed.current_hash));
            let changed = match self.toml.get(&entry) {
                Some(_) => self.toml.set(&entry, "trusted_hash", &hash)?,
                None => {
                    self.toml.add(&["hooks", "state", &key], InlineTable::from_iter([("trusted_hash", hash)]))?;
                    true
                }
            };
            self.changes.extend(changed.then(|| Change(MARK_TRUSTED, format!("the {name} hook"))));
            notes.extend((!listed.enabled).then(|| {
                format!("The {name} hook is switched off in Codex, so it holds no agent: turn it on with /hooks.")
            }));
        }
        Ok(notes)
    }

    /// Notes what `trust` would do, as far as the file alone tells.
    pub(super) fn foresee_trust(&mut self) {
        for place in EVENTS.map(|event| self.our_hooks(event)).concat() {
            let hash = self.toml.get(&[TRUST[0], TRUST[1], Key(&self.trust_key(place)), Key("trusted_hash")]);
            if hash.is_none() || self.rewritten.contains(&place.event) {
                self.changes.push(Change(MARK_TRUSTED, format!("the {} hook", place.event.name)));
            }
        }
    }

    fn install_server(&mut self, words: &[&str]) -> Result<(), String> {
        let existing = self.toml.get(&SERVER);
        if existing.is_some_and(|server| !is_our_server(server)) {
            return Err("another MCP server is named `lookout`; rename it, then run setup again".into());
        }
        // What the user added to a list stays in it.
        let including = |key: &str, wanted: &[&str]| {
            let had = existing.and_then(|server| server.get(key)?.as_array());
            let mut list = had.map_or_else(Vec::new, |had| had.iter().filter_map(Value::as_str).collect());
            let missing: Vec<&str> = wanted.iter().copied().filter(|name| !list.contains(name)).collect();
            if missing.is_empty() {
                return None;
            }
            list.extend(missing);
            let others = had.into_iter().flatten().filter(|value| !value.is_str()).cloned();
            Some(list.into_iter().map(Value::from).chain(others).collect::<Value>())
        };
        let entries = [
            ("command", Some(words[0].into())),
            ("args", Some(words[1..].iter().copied().collect())),
            // Without this a call needs approval, and fails where Codex may not ask for it.
            ("default_tools_approval_mode", Some("approve".into())),
            // Without this the model sees only the server's name until it searches.
            ("omit_tools_from", including("omit_tools_from", &["deferred"])),
            ("env_vars", including("env_vars", &SERVER_VARIABLES)),
        ];
        let entries: InlineTable = entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let verb = if existing.is_some() {
            self.update(&SERVER, &entries)?
        } else {
            self.toml.add(&["mcp_servers", "lookout"], entries)?;
            Some(ADD)
        };
        self.changes.extend(verb.map(|verb| Change(verb, "the MCP server `lookout`".into())));
        Ok(())
    }

    fn install_hook(&mut self, event: Event, command: &str) -> Result<(), String> {
        let entries = [("type", Value::from("command")), ("command", command.into())];
        let hook: InlineTable = entries.into_iter().chain([("timeout", HOOK_TIMEOUT_SECONDS.into())]).collect();
        let ours = self.our_hooks(event);
        for extra in ours.iter().skip(1).rev() {
            self.remove_hook(*extra, format!("a second copy of the {} hook", event.name))?;
        }
        let verb = match ours.first() {
            Some(place) => self.update(&place.path(), &hook)?,
            None => {
                // Last, so that no hook of the user's moves and loses its trust.
                let place = Place { event, group: self.toml.count(&[Key("hooks"), Key(event.name)]), hook: 0 };
                // Left by a hook that once stood there. It might switch this one off.
                self.toml.delete(&[TRUST[0], TRUST[1], Key(&self.trust_key(place))])?;
                self.toml
                    .push(&["hooks", event.name], InlineTable::from_iter([("hooks", Value::from_iter([hook]))]))?;
                Some(ADD)
            }
        };
        if let Some(verb) = verb {
            self.rewritten.push(event);
            self.changes.push(Change(verb, format!("the {} hook: {command}", event.name)));
        }
        Ok(())
    }

    fn update(&mut self, table: &[Step], entries: &InlineTable) -> Result<Option<Verb>, String> {
        let mut changed = false;
        for (key, value) in entries {
            changed |= self.toml.set(table, key, value)?;
        }
        Ok(changed.then_some(UPDATE))
    }

    /// The hooks behind it move up, and their trust has to move with them.
    fn remove_hook(&mut self, gone: Place, what: String) -> Result<(), String> {
        let (before, path) = (self.hooks(gone.event), gone.path());
        let alone = self.toml.count(&path[..4]) == 1;
        self.toml.delete(&[TRUST[0], TRUST[1], Key(&self.trust_key(gone))])?;
        self.toml.delete(if alone { &path[..3] } else { &path })?;
        self.changes.push(Change(REMOVE, what));
        let staying = before.into_iter().filter(|place| (place.group, place.hook) != (gone.group, gone.hook));
        let mut moved = false;
        for (from, to) in staying.zip(self.hooks(gone.event)) {
            let (from, to) = (self.trust_key(from), self.trust_key(to));
            if from != to && self.toml.get(&[TRUST[0], TRUST[1], Key(&from)]).is_some() {
                self.toml.delete(&[TRUST[0], TRUST[1], Key(&to)])?;
                self.toml.rename(&TRUST, &from, &to)?;
                moved = true;
            }
        }
        self.changes.extend(moved.then(|| Change(KEEP, format!("the trust in your later {} hooks", gone.event.name))));
        Ok(())
    }

    fn hooks(&self, event: Event) -> Vec<Place> {
        let groups = 0..self.toml.count(&[Key("hooks"), Key(event.name)]);
        let size = |group| self.toml.count(&Place { event, group, hook: 0 }.path()[..4]);
        groups.flat_map(|group| (0..size(group)).map(move |hook| Place { event, group, hook })).collect()
    }

    fn our_hooks(&self, event: Event) -> Vec<Place> {
        let command = |place: &Place| self.toml.get(&place.path())?.get("command")?.as_str();
        self.hooks(event).into_iter().filter(|place| command(place).is_some_and(is_our_hook)).collect()
    }

    fn trust_key(&self, place: Place) -> String {
        format!("{}:{}:{}:{}", self.source.display(), place.event.in_trust_keys, place.group, place.hook)
    }
}

/// Goes by the shape of the command, since the program may have been moved or renamed since it was written.
fn runs_lookout(words: &[&str], verb: &str, may_be_renamed: bool) -> bool {
    let ([program, "--home", _, rest @ ..] | [program, rest @ ..]) = words else { return false };
    let is_named = Path::new(program).file_name().is_some_and(|name| name == "lookout");
    match rest {
        [word] => *word == verb && is_named,
        [word, "--host", _] => *word == verb && (is_named || may_be_renamed),
        _ => false,
    }
}

fn is_our_hook(command: &str) -> bool {
    let bare = command.strip_suffix(HOOK_FALLBACK);
    let words = shlex::split(bare.unwrap_or(command)).unwrap_or_default();
    runs_lookout(&words.iter().map(String::as_str).collect::<Vec<_>>(), "hook", bare.is_some())
}

fn is_our_server(server: &Item) -> bool {
    let arguments = server.get("args").and_then(Item::as_array).into_iter().flatten().filter_map(Value::as_str);
    let words: Vec<&str> = server.get("command").and_then(Item::as_str).into_iter().chain(arguments).collect();
    runs_lookout(&words, "mcp", true)
}
