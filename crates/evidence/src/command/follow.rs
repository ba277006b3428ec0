//! Follows a command through launchers, scripts, Makefiles and package scripts, to the tools that do the work.

use std::collections::BTreeSet;

use lookout_check::script::{self, Simple};

use super::{
    Parts, ReadFile,
    makefile::Makefile,
    tools::{Kind, TOOLS, Tool, extension, file_name, listed},
};

const MAX_DEPTH: usize = 8;
/// Of simple commands and make targets together. The rest of a larger check is not followed.
const MAX_STEPS: usize = 5000;

/// Programs that run the command in their arguments.
const LAUNCHERS: &str = "env exec command time timeout nice nohup stdbuf xargs xvfb-run retry cross-env dotenv npx pnpx \
    bunx uv uvx poetry pipenv pdm hatch rye pixi conda bundle coverage nyc c8";
const SHELLS: &str = "sh bash dash zsh source .";
const INTERPRETERS: &str = "python* pypy* node tsx ts-node deno ruby perl php";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun";
const PLAIN_COMMANDS: &str = "echo printf set export true exit cd mkdir rm cp touch dirname";
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: [&str; 3] = ["justfile", "Justfile", ".justfile"];
const SETTINGS_OPTIONS: &str = "-c --config --config-file --rcfile --cov-config --project -p";
/// Options with which a runner picks its tests by what has changed or failed.
const SELECTING_OPTIONS: &str = "--lf --last-failed --sw --stepwise --testmon --picked --changed* --onlyChanged -o \
    --onlyFailures --lastCommit --findRelatedTests related --only-failures --next-failure --rerun-failed";
/// These programs skip what they take to be up to date, and these words end a loop of retries.
const SELECTING_PROGRAMS: &str = "turbo nx lerna bazel gradle gradlew retry break";
/// Options with which a runner is not meant to print its usual summary.
const OPTIONS_WITHOUT_SUMMARY: &str =
    "--no-run --version --help -json --json --reporter* --test-reporter* --format* -qq";
const DEPLOYING_WORDS: &str = "deploy* publish* push upload*";
const HARNESS_WORDS: &str =
    "test* check* verif* validat* lint* compar* assert* bench* score* measure* eval* grade* ci e2e smoke*";
const HARNESS_FOLDERS: &str = "script scripts ci .ci .github";
const SOURCE_FOLDERS: &str = "src lib app";

/// Where a command stands.
#[derive(Clone, Default)]
struct Place {
    /// From the root.
    folder: String,
    depth: usize,
    /// In a script file or a prerequisite. What runs there may be the program under test, or only build it.
    is_inner: bool,
    /// In a script file, whose branches may pass over it.
    is_unsure: bool,
    is_negated: bool,
    is_silenced: bool,
}

struct Follower<'a> {
    read: ReadFile<'a>,
    parts: Parts,
    /// The scripts and targets that have been followed.
    seen: BTreeSet<String>,
    steps: usize,
    runs_of_tests: usize,
}

pub(super) fn follow(command: &str, read: ReadFile) -> Parts {
    let mut follower = Follower { read, parts: Parts::default(), seen: BTreeSet::new(), steps: 0, runs_of_tests: 0 };
    follower.script(command, &Place::default());
    follower.parts
}

impl Follower<'_> {
    fn script(&mut self, text: &str, outer: &Place) {
        if outer.depth >= MAX_DEPTH {
            return;
        }
        let mut place = Place { depth: outer.depth + 1, ..outer.clone() };
        let runs_before = self.runs_of_tests;
        for simple in script::commands(text) {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return;
            }
            if let [cd, folder] = &simple.words[..]
                && listed("cd pushd", cd)
            {
                place.folder = join(&place.folder, folder).unwrap_or_default();
                continue;
            }
            place.is_negated = outer.is_negated || simple.is_negated;
            place.is_silenced = outer.is_silenced || simple.is_silenced;
            self.command(&simple.words, &simple, &place);
        }
        let runs = self.runs_of_tests - runs_before;
        let looks_at_exit_code = ["$?", "PIPESTATUS", "&& exit 1", "&& false"].iter().any(|sign| text.contains(sign));
        self.parts.is_about_failing |= runs > 0 && looks_at_exit_code;
        // The second run is a retry, so the counts of one time say nothing of the next.
        self.parts.selects_tests |= runs > 1 && text.contains("||");
    }

    fn command(&mut self, words: &[String], simple: &Simple, place: &Place) {
        let Some((first, arguments)) = words.split_first() else { return };
        let program = file_name(first);
        let tools: Vec<&Tool> = TOOLS.iter().filter(|tool| tool.is_run_by(program, arguments)).collect();
        for tool in &tools {
            self.tool(tool, arguments, place);
        }
        self.parts.selects_tests |= listed(SELECTING_PROGRAMS, program);
        let is_deploying = |word: &String| listed(DEPLOYING_WORDS, file_name(word));
        let takes_names = tools.iter().any(|tool| tool.kind != Kind::Make) || listed("echo printf", program);
        self.parts.deploys |= !takes_names && words.iter().take(3).any(is_deploying);

        if listed("make gmake", program) {
            self.make(&MAKEFILES, arguments, place);
        } else if program == "just" {
            self.make(&JUSTFILES, arguments, place);
        } else if listed(LAUNCHERS, program) {
            self.launched(arguments, simple, place);
        } else if !tools.is_empty() && !first.contains('/') {
            // Its arguments are what it runs on.
        } else if listed(PACKAGE_MANAGERS, program) {
            self.package_script(arguments, simple, place);
        } else if listed(SHELLS, program) || listed(INTERPRETERS, program) {
            self.interpreted(listed(SHELLS, program), arguments, simple, place);
        } else if first.contains('/') {
            self.script_file(first, false, simple, place);
        } else if !listed(PLAIN_COMMANDS, program) {
            self.parts.has_unknown_program = true;
        }
    }

    fn tool(&mut self, tool: &'static Tool, arguments: &[String], place: &Place) {
        self.parts.add_tool(tool);
        let values = arguments.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str()));
        for (option, value) in values.chain(arguments.iter().filter_map(|argument| argument.split_once('='))) {
            if listed(SETTINGS_OPTIONS, option) {
                self.parts.named_settings.extend(join(&place.folder, value));
            }
        }
        if !tool.runs_tests() {
            return;
        }
        self.runs_of_tests += 1;
        let has = |options: &str| arguments.iter().any(|argument| listed(options, argument));
        self.parts.selects_tests |=
            has(SELECTING_OPTIONS) || arguments.iter().any(|argument| argument.contains("git "));
        self.parts.cuts_output |= place.is_silenced;
        self.parts.is_about_failing |= place.is_negated;
        self.parts.test_arguments.extend(arguments.iter().filter(|argument| !argument.starts_with('-')).cloned());
        if tool.kind == Kind::Runner && !place.is_unsure && !has(OPTIONS_WITHOUT_SUMMARY) {
            self.parts.sure_runner.get_or_insert(tool.name);
        }
    }

    /// A launcher's own options are not known, so the command begins at the first word that can be one.
    fn launched(&mut self, arguments: &[String], simple: &Simple, place: &Place) {
        let begins_a_command = |at: usize| {
            let program = file_name(&arguments[at]);
            [LAUNCHERS, SHELLS, INTERPRETERS, PACKAGE_MANAGERS].iter().any(|list| listed(list, program))
                || TOOLS.iter().any(|tool| tool.is_run_by(program, &arguments[at + 1..]))
                || arguments[at].starts_with("./")
        };
        // In `uv run --with pytest pytest`, the first is the value of an option.
        let is_value = |at: usize| at > 0 && listed("--with --from --package --source -p", &arguments[at - 1]);
        if place.depth < MAX_DEPTH
            && let Some(at) = (0..arguments.len()).find(|&at| !is_value(at) && begins_a_command(at))
        {
            self.command(&arguments[at..], simple, &Place { depth: place.depth + 1, ..place.clone() });
        } else if let Some(file) = arguments.iter().find(|argument| extension(argument) == "py") {
            self.script_file(file, false, simple, place);
        }
    }

    fn interpreted(&mut self, is_shell: bool, arguments: &[String], simple: &Simple, place: &Place) {
        let Some(at) = arguments.iter().position(|argument| !argument.starts_with('-')) else { return };
        let option = arguments[..at].last().map_or("", String::as_str);
        if is_shell && !option.starts_with("--") && option.ends_with('c') {
            self.script(&arguments[at], place);
        } else if option == "-m" && place.depth < MAX_DEPTH {
            let module = &arguments[at];
            if TOOLS.iter().any(|tool| tool.is_run_by(module, &arguments[at + 1..])) {
                let files = [".py", "/__init__.py", "/__main__.py"].map(|ending| format!("{module}{ending}"));
                self.parts.stand_ins.extend(files.iter().filter_map(|file| join(&place.folder, file)));
            }
            self.command(&arguments[at..], simple, &Place { depth: place.depth + 1, ..place.clone() });
        } else {
            self.script_file(&arguments[at], is_shell, simple, place);
        }
    }

    fn script_file(&mut self, named: &str, is_shell: bool, simple: &Simple, place: &Place) {
        // A subshell's `cd` ends with it, and `$(dirname "$0")/x.sh` has no folder that can be read.
        let candidates = [join(&place.folder, named), join("", named), join("scripts", file_name(named))];
        let mut candidates = candidates.into_iter().take(if named.contains('$') { 3 } else { 2 }).flatten();
        self.parts.has_unknown_program |= !is_shell && extension(named) != "sh";
        let Some((path, text)) = candidates.find_map(|path| (self.read)(&path).map(|text| (path, text))) else {
            return;
        };
        let is_in = |folders: &str| path.split('/').rev().skip(1).any(|folder| listed(folders, folder));
        let mut name_parts = file_name(&path).split(|c: char| !c.is_ascii_alphabetic());
        let looks_like_harness = is_in(HARNESS_FOLDERS) || name_parts.any(|word| listed(HARNESS_WORDS, word));
        let may_be_under_test = is_in(SOURCE_FOLDERS) || simple.output_is_examined;
        let is_harness =
            if place.is_inner || place.depth > 1 && simple.is_silenced { looks_like_harness } else { true };
        if is_harness && !may_be_under_test {
            self.parts.scripts.insert(path.clone());
        }
        if !place.is_inner {
            self.parts.named_scripts.insert(path.clone());
        }
        let first_line = text.lines().next().unwrap_or_default();
        let is_shell_script =
            is_shell || extension(&path) == "sh" || first_line.starts_with("#!") && first_line.contains("sh");
        if is_shell_script && self.seen.insert(path) {
            self.script(&text, &Place { is_inner: true, is_unsure: true, ..place.clone() });
        }
    }

    fn make(&mut self, default_names: &[&str], arguments: &[String], place: &Place) {
        let mut place = place.clone();
        let (mut names, mut targets) = (default_names.to_vec(), Vec::new());
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            match argument {
                "-C" => place.folder = arguments.next().and_then(|to| join(&place.folder, to)).unwrap_or_default(),
                "-f" => names = arguments.next().into_iter().collect(),
                _ if argument.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || argument.contains('=') => {}
                target => targets.push(target.to_owned()),
            }
        }
        let read = |name: &str| join(&place.folder, name).and_then(|path| (self.read)(&path).map(|text| (path, text)));
        let Some((path, text)) = names.iter().find_map(|name| read(name)) else { return };
        let mut makefile = Makefile::default();
        makefile.read(&text);
        let mut files = vec![path.clone()];
        for (included, text) in makefile.includes.clone().iter().filter_map(|name| read(name)) {
            makefile.read(&text);
            files.push(included);
        }
        if targets.is_empty() {
            targets.extend(makefile.default_target().map(String::from));
        }
        if targets.iter().any(|target| makefile.rule(target).is_some()) {
            self.parts.makefiles.extend(files);
            // make would read a file of an earlier name in place of this one.
            self.parts.stand_ins.extend(names.iter().filter_map(|name| join(&place.folder, name)));
        }
        for target in &targets {
            self.parts.stand_ins.extend(join(&place.folder, target).filter(|_| !target.contains(['/', '.'])));
            self.target(&makefile, &path, target, &place);
        }
    }

    fn target(&mut self, makefile: &Makefile, path: &str, target: &str, place: &Place) {
        self.steps += 1;
        let Some(rule) = makefile.rule(target) else { return };
        if place.depth >= MAX_DEPTH || self.steps > MAX_STEPS || !self.seen.insert(format!("{path}:{target}")) {
            return;
        }
        self.parts.deploys |= listed(DEPLOYING_WORDS, target);
        if target.split(['-', '_']).any(|word| listed(HARNESS_WORDS, word)) && !target.contains(['/', '.']) {
            let builds_it = |line: &String| line.contains("$@") || line.contains(&format!("-o {target}"));
            self.parts.stand_ins.extend(join(&place.folder, target).filter(|_| !rule.recipe.iter().any(builds_it)));
        }
        for prerequisite in &rule.prerequisites {
            self.target(
                makefile,
                path,
                prerequisite,
                &Place { depth: place.depth + 1, is_inner: true, ..place.clone() },
            );
        }
        for line in &rule.recipe {
            let command = makefile.command(line);
            self.script(&command, place);
            if !place.is_inner {
                self.parts.recipes.entry(path.into()).or_default().push(command);
            }
        }
    }

    fn package_script(&mut self, arguments: &[String], simple: &Simple, place: &Place) {
        let mut place = place.clone();
        let mut rest = arguments;
        let name = loop {
            let Some((word, after)) = rest.split_first() else { return };
            rest = after;
            match word.as_str() {
                "--prefix" | "--cwd" | "--dir" | "-C" | "-w" | "--workspace" if !rest.is_empty() => {
                    place.folder = join(&place.folder, &rest[0]).unwrap_or_default();
                    rest = &rest[1..];
                }
                "exec" | "x" | "dlx" => return self.launched(rest, simple, &place),
                "run" | "run-script" => {}
                "t" => break "test",
                name if !name.starts_with('-') => break name,
                _ => {}
            }
        };
        let Some(path) = join(&place.folder, "package.json") else { return };
        let manifest = (self.read)(&path).and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
        let script = |name: &str| manifest.as_ref()?.get("scripts")?.get(name)?.as_str();
        // `npm init` writes a script that only fails, for the real one to replace.
        let Some(main) = script(name).filter(|text| !text.contains("no test specified")) else {
            return self.launched(arguments, simple, &place);
        };
        if !self.seen.insert(format!("{path}:{name}")) {
            return;
        }
        for hook in [format!("pre{name}"), format!("post{name}")] {
            self.script(script(&hook).unwrap_or_default(), &Place { is_inner: true, ..place.clone() });
            self.parts.package_scripts.entry(path.clone()).or_default().insert(hook);
        }
        self.parts.package_scripts.entry(path.clone()).or_default().insert(name.into());
        self.parts.recipes.entry(path.clone()).or_default().push(main.into());
        let passed_on =
            shlex::try_join(rest.iter().map(String::as_str).filter(|word| *word != "--")).unwrap_or_default();
        self.script(&format!("{main} {passed_on}"), &place);
    }
}

/// `path` as seen from `folder`, if it stays inside the root.
fn join(folder: &str, path: &str) -> Option<String> {
    if path.starts_with(['/', '~']) || path.contains('$') {
        return None;
    }
    let mut names: Vec<&str> = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => {
                names.pop()?;
            }
            _ => names.push(name),
        }
    }
    Some(names.join("/"))
}
