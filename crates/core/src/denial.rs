//! Recognises a check that failed the way that a sandbox makes it fail. An agent cannot mend that, and a person can.

use crate::{CheckEnd, CheckRun, GoalId};

/// How a shell says that a script is not executable, which prints "Permission denied" too.
const EXIT_NOT_EXECUTABLE: i32 = 126;

// The system's own words for each error, and its symbolic names, in lower case.
const NOT_PERMITTED: [&str; 4] = ["operation not permitted", "permission denied", "eperm", "eacces"];
const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
const NO_NETWORK: [&str; 5] = [
    "network is unreachable",
    "temporary failure in name resolution",
    "could not resolve host",
    "eai_again",
    "enetunreach",
];
const NETWORK_CALLS: [&str; 7] = ["socket", "bind", "listen", "connect", "dial tcp", "127.0.0.1", "localhost"];

/// What a sandbox seems to have refused a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    Network,
    Write,
}

impl Denial {
    /// Only for a run that failed inside a sandbox. It goes by the output's words, so it can be wrong.
    pub(crate) fn seen_in(run: &CheckRun) -> Option<Self> {
        let output = run.output.texts().collect::<Vec<_>>().join("\n").to_lowercase();
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| has_phrase(&output, phrase));
        let was_refused = has_any(&NOT_PERMITTED) && run.summary.end != CheckEnd::Exited(EXIT_NOT_EXECUTABLE);
        if has_any(&READ_ONLY) {
            Some(Self::Write)
        } else if has_any(&NO_NETWORK) || (was_refused && has_any(&NETWORK_CALLS)) {
            Some(Self::Network)
        } else if was_refused {
            Some(Self::Write)
        } else {
            None
        }
    }

    /// For the reason of an ending.
    pub(crate) fn advice(self, goal: GoalId) -> String {
        let (what, remedy) = match self {
            Self::Network => ("the network, which includes loopback ports", "allow the network in that sandbox"),
            Self::Write => ("a write, such as to a cache outside its folder", "move that path into the folder"),
        };
        format!(
            "its check's output suggests that its sandbox denied it {what}; \
             {remedy}, or run the check with your own rights: `lookout edit {goal} --sandbox none`"
        )
    }
}

/// Whether the phrase is there, and not only inside a longer word as `eperm` is in `filepermissions`.
fn has_phrase(text: &str, phrase: &str) -> bool {
    text.match_indices(phrase).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphabetic) && !text[at + phrase.len()..].starts_with(char::is_alphabetic)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CheckSummary, Output};

    fn seen(exit: i32, output: &str) -> Option<Denial> {
        let summary = CheckSummary { end: CheckEnd::Exited(exit), took: Default::default(), log: String::new() };
        let output = Output { tail: output.lines().map(String::from).collect(), ..Output::default() };
        Denial::seen_in(&CheckRun { index: 0, repeat: 0, summary, output, exit_decides: true, hid_verdict: false })
    }

    #[test]
    fn each_languages_way_of_saying_it_is_known() {
        for output in [
            "    _socket.socket.__init__(self, family)\nPermissionError: [Errno 1] Operation not permitted",
            "Error: listen EPERM: operation not permitted 127.0.0.1",
            "panic: httptest: failed to listen on a port: listen tcp6 [::1]:0: socket: operation not permitted",
            "curl: (6) Could not resolve host: example.invalid",
        ] {
            assert_eq!(seen(1, output), Some(Denial::Network), "{output}");
        }
        for output in [
            "error: failed to open `/home/a/.cargo/.package-cache`: Read-only file system (os error 30)",
            "npm error code EROFS",
            "open /home/a/.cache/go-build/00: permission denied",
        ] {
            assert_eq!(seen(1, output), Some(Denial::Write), "{output}");
        }
    }

    #[test]
    fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
        assert_eq!(seen(1, "FAILED test_filepermissions, test_socket: connection refused"), None);
        assert_eq!(seen(126, "bash: ./test.sh: Permission denied"), None);
    }
}
