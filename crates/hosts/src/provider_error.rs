//! Finds the class of a model provider's error that a host passes on only as words.
//!
//! A host asks here only where it has no typed field, or where that field covers several classes.

use lookout_core::{Failure, text};

/// An error names its cause early. The rest may be a whole web page.
const MAX_READ_BYTES: usize = 4096;
const OUTAGE: Failure = Failure::Outage { retry_at: None };
const USAGE_LIMIT: Failure = Failure::UsageLimit { retry_at: None };

/// Providers' codes and phrases, in lower case and with only their letters and digits. The first class that fits wins,
/// so the particular causes come before the general ones whose words they share.
const SIGNS: [(Failure, &[&str]); 8] = [
    (
        Failure::Safety,
        &[
            "contentfilter",
            "contentpolicy",
            "contentmoderation",
            "moderationblocked",
            "usagepolicy",
            "policyviolation",
            "cyberpolicy",
            "biopolicy",
            "safetysystem",
            "prohibitedcontent",
            "inferencehookdenied",
            "toomanydenials",
            "refusal",
            "reasonsafety",
        ],
    ),
    (Failure::SpendCap, &["spendlimit", "spendinglimit", "spendcap", "spendingcap", "billinghardlimit"]),
    (
        Failure::NoCredit,
        &[
            "insufficientquota",
            "insufficientcredit",
            "insufficientbalance",
            "insufficientfunds",
            "creditbalance",
            "outofcredit",
            "nocredit",
            "billingerror",
            "paymentrequired",
            "usagenotincluded",
        ],
    ),
    (USAGE_LIMIT, &["usagelimit", "hityourlimit", "sessionlimit", "weeklylimit", "dailylimit", "quota"]),
    (Failure::UnknownModel, &["modelnotfound", "unknownmodel", "invalidmodel", "doesnotexistoryoudonothaveaccess"]),
    (
        Failure::Login,
        &["unauthorized", "authentication", "invalidapikey", "incorrectapikey", "apikeyinvalid", "noapikey"],
    ),
    (Failure::FailedWork, &["contextlength", "contextwindow", "contextoverflow", "promptistoolong"]),
    (
        OUTAGE,
        &[
            "ratelimit",
            "toomanyrequests",
            "resourceexhausted",
            "overloaded",
            "atcapacity",
            "servererror",
            "serviceunavailable",
            "badgateway",
            "timeout",
            "timedout",
            "connectionerror",
            "connectionfailed",
            "connectionrefused",
            "connectionreset",
            "networkerror",
            "fetchfailed",
            "streamdisconnected",
            "econnrefused",
            "econnreset",
            "enotfound",
        ],
    ),
];

/// A number is an HTTP status only at the start, or after one of these. Elsewhere it may be a count or a line.
const WORDS_BEFORE_A_STATUS: [&str; 4] = ["http", "status", "code", "error"];

/// The class of the error that these words describe.
pub(crate) fn classify(message: &str) -> Failure {
    let message = in_lower_case(&text::clip(message, MAX_READ_BYTES));
    let words: Vec<&str> =
        message.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    // OpenAI says this of an empty account. Google says it of a limit that lifts, and adds a link to its rate limits.
    if says(&words, "checkyourplanandbilling") && !says(&words, "ratelimit") {
        return Failure::NoCredit;
    }
    for (failure, signs) in SIGNS {
        if signs.iter().any(|sign| says(&words, sign)) {
            return failure;
        }
    }
    status(&words).map_or(Failure::Unnamed, Failure::of_status)
}

/// Keeps the words of a code such as `serverOverloaded` apart.
fn in_lower_case(message: &str) -> String {
    let mut lower = String::new();
    let mut previous = ' ';
    for next in message.chars() {
        if previous.is_ascii_lowercase() && next.is_ascii_uppercase() {
            lower.push(' ');
        }
        lower.push(next.to_ascii_lowercase());
        previous = next;
    }
    lower
}

/// Whether the sign begins at the start of a word. It may run on through further words.
fn says(words: &[&str], sign: &str) -> bool {
    (0..words.len()).any(|start| words[start..].iter().flat_map(|word| word.bytes()).take(sign.len()).eq(sign.bytes()))
}

fn status(words: &[&str]) -> Option<u16> {
    for (index, word) in words.iter().enumerate() {
        let may_be_status = index == 0 || WORDS_BEFORE_A_STATUS.contains(&words[index - 1]);
        if may_be_status && let Ok(status @ 400..=599) = word.parse() {
            return Some(status);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn providers_words_fall_into_their_classes() {
        let billing = "429 You exceeded your current quota, please check your plan and billing details.";
        for (words, expected) in [
            ("429 Rate limit reached for requests", OUTAGE),
            ("429 slow down", OUTAGE),
            (r#"{"statusCode":503}"#, OUTAGE),
            ("The model is at capacity", OUTAGE),
            ("Connection error.", OUTAGE),
            (r#"{"data":{"codexErrorInfo":"usageLimitExceeded"}}"#, USAGE_LIMIT),
            (&format!("{billing} See https://ai.google.dev/gemini-api/docs/rate-limits"), USAGE_LIMIT),
            (billing, Failure::NoCredit),
            ("429 insufficient_quota", Failure::NoCredit),
            ("402 pay up", Failure::NoCredit),
            ("429 project_spend_limit_exceeded", Failure::SpendCap),
            ("401 the login was revoked", Failure::Login),
            ("404 model_not_found", Failure::UnknownModel),
            ("400 context_length_exceeded", Failure::FailedWork),
            ("Provider finish_reason: content_filter", Failure::Safety),
            ("403 misalignment_policy_violation", Failure::Safety),
            ("cannot parse line 401", Failure::Unnamed),
            ("file not found", Failure::Unnamed),
            ("", Failure::Unnamed),
        ] {
            assert_eq!(classify(words), expected, "{words}");
        }
    }
}
