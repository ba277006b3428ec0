//! Which versions of Codex lookout can work with.

pub(super) const TESTED: &str = "0.177.3";
/// The oldest that is known to work. 0.150.1 logs no token usage, and 0.144.6 has no queue.
const OLDEST: [u32; 3] = [0, 160, 1];
/// What a Codex that was built from source calls itself.
const UNRELEASED: [u32; 3] = [0, 0, 0];

/// Why a daemon with this user agent, such as `codex-tui/0.177.3 (Debian 12.0.0; x86_64)`, is too old.
pub(super) fn objection(user_agent: &str) -> Option<String> {
    let (_client, version) = user_agent.split(" (").next()?.rsplit_once('/')?;
    let version = version.split(' ').next()?;
    let mut numbers = version.split(['.', '-', '+']).map(|number| number.parse::<u32>().ok());
    let numbers = [numbers.next()??, numbers.next()??, numbers.next()??];
    if numbers >= OLDEST || numbers == UNRELEASED {
        return None;
    }
    let [major, minor, patch] = OLDEST;
    Some(format!(
        "its Codex is version {version}, and lookout needs {major}.{minor}.{patch} or later; update Codex and restart its daemon"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_that_is_known_to_be_old_is_refused() {
        for old in ["tui/0.150.1 (Debian 12; x86_64) xterm/390 (tui; 9.0.0)", "Codex Desktop/0.99.0-alpha.2 (Mac OS)"] {
            assert!(objection(old).is_some_and(|why| why.contains("0.160.1")), "{old}");
        }
        for other in ["tui/0.160.1 (Debian)", "tui/1.0.0 (Debian)", "tui/0.0.0 (Debian)", "tui/next", ""] {
            assert_eq!(objection(other), None);
        }
    }
}
