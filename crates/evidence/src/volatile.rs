//! Removes what differs between two runs that found the same, so that their fingerprints are equal.

use std::borrow::Cow;

use crate::pattern::Pattern;

/// Times, durations, temporary paths, addresses, process ids, ports and seeds.
static VOLATILE: Pattern = Pattern::new(
    r"(?x) \d{4}-\d\d-\d\d([T\ ]\d\d:\d\d(:\d\d)?([.,]\d+)?)? | (\ \()?\b\d?\d:\d\d:\d\d([.,]\d+)?\)?
    | \b1\d{9}(\d{3}){0,3}(\.\d+)?\b | \bduration_ms:?\ [\d.]+
    | \s*\(?\b(\d+(\.\d+)?\ ?(ns|us|µs|ms|s|secs?|seconds?|m|mins?|minutes?|h))+\b\)?
    | (/tmp|/var/tmp|/var/folders)/\S+ | \S*/\.?tmp\.?\w{6,}\S* | \b0x([0-9a-f]{6,}\b|[0-9a-f]*\.\.\.)
    | '\ \(\d+\) | \b(pid|PID)[\ =:]+\d+ | \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \bgoroutine\ \d+
    # A port that the system chose has five digits. A shorter one was written by someone, and may be the mistake.
    | (\blocalhost|\b\d{1,3}(\.\d{1,3}){3}|\[::1?\]|::1)(:|',\ )\d{5}\b | \b[Pp]ort[\ =:]+\d{5}\b
    | \b([Ss]eed|SEED|test\.shuffle)[\ =:]+-?\d+
    # Go's cache, the order in which nextest's tests ended, and the padding around pytest's duration.
    | \s*\(cached\) | \]\ \(\ *\d+/\d+\) | ={3,}
    # The timings of jest, vitest and Minitest, and what cargo happened to rebuild or wait for.
    | ^Time:\ +\d.* | ^\ +Duration\ +\d.* | [\d.]+\ (runs|assertions)/s
    | ^\ +(Compiling|Checking)\ \S+\ v\d.* | ^\ +Blocking\ waiting\ .*",
);

pub(crate) fn remove(line: &str) -> Cow<'_, [u8]> {
    VOLATILE.remove_from(line)
}
