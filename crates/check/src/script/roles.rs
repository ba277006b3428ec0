//! What well-known programs do with the output that is piped into them.

/// Their exit code says nothing about their input.
const VIEWERS: &str = "tail cut tr uniq wc nl tac rev fold fmt column paste expand unexpand pr less more ts sponge \
    strings od xxd hexdump col ansi2txt bat";
/// Their exit code is an answer about their input.
const DECIDERS: &str = "diff cmp test [ read md5sum sha1sum sha256sum sha512sum shasum";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Passes all of its input on: `tee`, `cat`.
    Copies,
    /// Reads all of its input, and shows part of it or another form of it: `tail`, `sort`.
    Shows,
    /// Shows the start of its input, and leaves before the producer is done: `head`.
    CutsOff,
    /// A `grep` that prints its matches. It may be there to decide, or only to shorten the output.
    Searches,
    /// `grep -q`, `diff`, `sort -c`.
    Decides,
    Unknown,
}

impl Role {
    pub(super) fn of(words: &[String]) -> Self {
        let start = words.iter().take_while(|word| *word == "command" || *word == "env").count();
        let Some((program, arguments)) = words[start..].split_first() else { return Self::Unknown };
        let name = program.rsplit('/').next().unwrap_or(program);
        let has = |short: char, long: &str| has_option(arguments, short, long);
        let mentions = |text: &str| arguments.iter().any(|argument| argument.contains(text));
        match name {
            "tee" | "cat" => Self::Copies,
            "head" => Self::CutsOff,
            "sort" if has('c', "--check") || has('C', "--check") => Self::Decides,
            "sed" | "gsed" | "awk" | "gawk" | "mawk" | "jq" if has('f', "--file") => Self::Unknown,
            "sed" | "gsed" => role_of_sed(arguments),
            "awk" | "gawk" | "mawk" if mentions("exit") => Self::Decides,
            "jq" if has('e', "--exit-status") || mentions("error") || mentions("halt") => Self::Decides,
            "sort" | "awk" | "gawk" | "mawk" | "jq" => Self::Shows,
            "grep" | "egrep" | "fgrep" | "rg" if has('q', "--quiet") => Self::Decides,
            // It succeeds on nearly any input, so it is hardly there to decide.
            "grep" | "egrep" | "fgrep" | "rg" if has('v', "--invert-match") => Self::Unknown,
            "grep" | "egrep" | "fgrep" | "rg" => Self::Searches,
            _ if VIEWERS.split(' ').any(|viewer| viewer == name) => Self::Shows,
            _ if DECIDERS.split(' ').any(|decider| decider == name) => Self::Decides,
            _ => Self::Unknown,
        }
    }

    pub(crate) fn only_shows(self) -> bool {
        matches!(self, Self::Copies | Self::Shows | Self::CutsOff)
    }
}

fn has_option(arguments: &[String], short: char, long: &str) -> bool {
    arguments.iter().any(|argument| match argument.strip_prefix('-') {
        Some(letters) if !letters.starts_with('-') => {
            letters.chars().take_while(char::is_ascii_alphabetic).any(|letter| letter == short)
        }
        _ => argument.starts_with(long),
    })
}

/// `5q` quits early, and `/bad/q1` quits with an exit code.
fn role_of_sed(arguments: &[String]) -> Role {
    let mut role = Role::Shows;
    for argument in arguments.iter().filter(|argument| *argument != "--quiet") {
        for (at, _) in argument.match_indices(['q', 'Q']) {
            if argument[..at].ends_with(char::is_alphabetic) {
                continue;
            }
            if argument[at + 1..].trim_start().starts_with(|next: char| next.is_ascii_digit()) {
                return Role::Decides;
            }
            role = Role::CutsOff;
        }
    }
    role
}
