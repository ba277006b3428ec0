//! Reads enough of a Makefile, or of a justfile, to tell which commands a target runs.

use std::collections::BTreeMap;

/// A variable may name others. This many levels are expanded.
const EXPANSIONS: usize = 4;
const MAX_LINE_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Makefile {
    rules: BTreeMap<String, Rule>,
    first_target: Option<String>,
    variables: BTreeMap<String, String>,
    pub includes: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Rule {
    pub prerequisites: Vec<String>,
    pub recipe: Vec<String>,
}

impl Makefile {
    /// Adds the rules and variables of one file.
    pub(super) fn read(&mut self, text: &str) {
        let mut targets: Vec<String> = Vec::new();
        for line in text.replace("\r\n", "\n").replace("\\\n", " ").lines() {
            let code = line.trim();
            if code.is_empty() || code.starts_with('#') {
                continue;
            }
            if line.starts_with([' ', '\t']) && !targets.is_empty() {
                self.add(&targets, "", code);
            } else if let Some((name, value)) = assignment(code) {
                self.assign(name, value);
                targets.clear();
            } else if let Some(files) = code.trim_start_matches('-').strip_prefix("include ") {
                self.includes.extend(self.expand(files).split_whitespace().map(String::from));
            } else if let Some((names, rest)) = code.split_once(':') {
                targets = self.expand(names).split_whitespace().map(String::from).collect();
                let rest = rest.split('#').next().unwrap_or_default().trim_start_matches(':');
                let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
                self.add(&targets, &self.expand(prerequisites), command.trim());
            }
        }
    }

    fn assign(&mut self, name: &str, value: &str) {
        let is_addition = name.ends_with('+');
        let name = name.trim_end_matches([':', '?', '+', ' ', '\t']).trim_start_matches("export ");
        let known = self.variables.entry(name.into()).or_default();
        *known = if is_addition { format!("{known} {}", value.trim()) } else { value.trim().into() };
    }

    fn add(&mut self, targets: &[String], prerequisites: &str, command: &str) {
        for target in targets {
            if self.first_target.is_none() && !target.starts_with('.') && !target.contains('%') {
                self.first_target = Some(target.clone());
            }
            let rule = self.rules.entry(target.clone()).or_default();
            rule.prerequisites.extend(prerequisites.split_whitespace().map(String::from));
            if !command.is_empty() {
                rule.recipe.push(command.into());
            }
        }
    }

    pub(super) fn default_target(&self) -> Option<&str> {
        self.variables.get(".DEFAULT_GOAL").or(self.first_target.as_ref()).map(String::as_str)
    }

    pub(super) fn rule(&self, target: &str) -> Option<&Rule> {
        self.rules.get(target)
    }

    /// A line of a recipe, as the shell would get it.
    pub(super) fn command(&self, line: &str) -> String {
        let line = self.expand(&line.replace("$(MAKE)", "make").replace("${MAKE}", "make"));
        line.trim_start_matches(['@', '-', '+']).replace("$$", "$")
    }

    fn expand(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for _ in 0..EXPANSIONS {
            let mut pieces = text.split('$');
            let mut expanded = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let variable = piece.strip_prefix(['(', '{']).and_then(|rest| rest.split_once([')', '}']));
                match variable.and_then(|(name, rest)| Some((self.variables.get(name)?, rest))) {
                    Some((value, rest)) if expanded.len() + value.len() <= MAX_LINE_BYTES => {
                        expanded.extend([value, rest])
                    }
                    _ => expanded.extend(["$", piece]),
                }
            }
            text = expanded;
        }
        text
    }
}

/// The name with its operator's first half, and the value.
fn assignment(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').filter(|(name, _)| !name.trim_end_matches(':').contains(':'))
}
