//! Gives each error of a Codex turn its class, and reads a plan's limits.
//!
//! `error_names.txt` lists the errors in the schema of the tested Codex. An end-to-end test compares it with that
//! schema, and a test here checks that each name has a class.

use std::{collections::BTreeMap, time::Duration};

use jiff::{Timestamp, civil, tz::TimeZone};
use lookout_core::{Failure, Outcome, Time, units};
use serde::Deserialize;
use serde_json::Value;

use crate::json::or_default;

/// A longer pause in a message's words is not believed.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

/// The error of a failed turn.
#[derive(Deserialize)]
pub(super) struct TurnError {
    #[serde(default, deserialize_with = "or_default")]
    message: String,
    #[serde(default, deserialize_with = "or_default")]
    codex_error_info: Option<ErrorInfo>,
}

/// The kind of an error: a name, or an object whose one key is that name.
#[derive(Deserialize)]
#[serde(untagged)]
enum ErrorInfo {
    Name(String),
    Detailed(BTreeMap<String, Details>),
}

#[derive(Deserialize)]
struct Details {
    #[serde(default, deserialize_with = "or_default")]
    http_status_code: Option<u16>,
}

/// A provider's answer, which Codex gives as the message of an error that it has no name for.
#[derive(Deserialize)]
struct ProviderAnswer {
    error: ProviderError,
}

#[derive(Deserialize)]
struct ProviderError {
    code: String,
}

/// How much of a plan is used, as the provider said with its last answer.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RateLimits {
    #[serde(deserialize_with = "or_default")]
    primary: Option<Window>,
    #[serde(deserialize_with = "or_default")]
    secondary: Option<Window>,
    #[serde(deserialize_with = "or_default")]
    rate_limit_reached_type: Option<String>,
    #[serde(deserialize_with = "or_default")]
    spend_control_reached: bool,
}

#[derive(Deserialize)]
struct Window {
    used_percent: f64,
    /// In seconds since the Unix epoch.
    #[serde(default, deserialize_with = "or_default")]
    resets_at: Option<i64>,
}

/// What is known about a failed turn besides its error.
pub(super) struct Circumstances<'a> {
    pub at: Timestamp,
    pub limits: &'a RateLimits,
    /// The zone in which Codex writes times.
    pub zone: TimeZone,
}

impl Window {
    fn resets_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.resets_at?).ok()
    }
}

impl RateLimits {
    /// Codex repeats its last figures until it has new ones, so a window may have been reset since.
    fn windows_at(&self, at: Timestamp) -> impl Iterator<Item = &Window> {
        let windows = self.primary.iter().chain(&self.secondary);
        windows.filter(move |window| window.resets_at().is_none_or(|reset| reset > at))
    }

    /// How full the fullest window is, in percent.
    pub(super) fn quota(&self, at: Timestamp) -> Option<u8> {
        self.windows_at(at).map(|window| window.used_percent.clamp(0.0, 100.0) as u8).max()
    }

    /// When the last of the full windows is reset.
    fn reset_time(&self, at: Timestamp) -> Option<Time> {
        let full = self.windows_at(at).filter(|window| window.used_percent >= 100.0);
        full.filter_map(Window::resets_at).max().map(Time::from)
    }
}

impl TurnError {
    /// An error of any other shape is still an error.
    pub(super) fn read(error: &Value) -> Self {
        Self::deserialize(error).unwrap_or_else(|_| Self { message: error.to_string(), codex_error_info: None })
    }

    pub(super) fn into_outcome(self, known: &Circumstances<'_>) -> Outcome {
        let named = match &self.codex_error_info {
            Some(ErrorInfo::Name(name)) => class_of(name, None),
            Some(ErrorInfo::Detailed(errors)) => {
                errors.iter().find_map(|(name, details)| class_of(name, details.http_status_code))
            }
            None => None,
        };
        let class = match named {
            None | Some(Failure::Unnamed) => class_in_words(&self.message),
            Some(class) => class,
        };
        let failure = match class {
            Failure::UsageLimit { .. } => kind_of_limit(&self.message, known),
            Failure::Outage { .. } => Failure::Outage { retry_at: retry_time(&self.message, known.at) },
            other => other,
        };
        Outcome::Failed { failure, message: self.message }
    }
}

/// `None` for a name that the tested Codex does not have.
fn class_of(name: &str, http_status: Option<u16>) -> Option<Failure> {
    Some(match name {
        "usage_limit_exceeded" => Failure::UsageLimit { retry_at: None },
        "rate_limit_exceeded"
        | "server_overloaded"
        | "flex_unavailable"
        | "policy_capacity_unavailable"
        | "internal_server_error" => Failure::Outage { retry_at: None },
        "http_connection_failed"
        | "response_stream_connection_failed"
        | "response_stream_disconnected"
        | "response_too_many_failed_attempts" => match http_status {
            Some(status) if status >= 400 => Failure::of_status(status),
            // The provider refused nothing, so it is the network that failed.
            _ => Failure::Outage { retry_at: None },
        },
        "context_window_exceeded"
        | "bad_request"
        | "sandbox_error"
        | "thread_rollback_failed"
        | "active_turn_not_steerable" => Failure::FailedWork,
        "cyber_policy"
        | "bio_policy"
        | "misalignment_policy_violation"
        | "inference_hook_denied"
        | "too_many_denials" => Failure::Safety,
        "api_key_spend_limit_exceeded" | "project_spend_limit_exceeded" | "organization_spend_limit_exceeded" => {
            Failure::SpendCap
        }
        "unauthorized" => Failure::Login,
        "model_not_found" => Failure::UnknownModel,
        "session_budget_exceeded" => Failure::Permanent,
        "other" => Failure::Unnamed,
        _ => return None,
    })
}

fn class_in_words(message: &str) -> Failure {
    if let Ok(answer) = serde_json::from_str::<ProviderAnswer>(message) {
        class_of(&answer.error.code, None).unwrap_or(Failure::Unnamed)
    } else if message.starts_with("Missing environment variable") {
        // The variable is the one that holds the provider's key.
        Failure::Login
    } else if message.starts_with("stream disconnected before completion") {
        Failure::Outage { retry_at: None }
    } else {
        Failure::Unnamed
    }
}

/// Codex has one name for a plan's limit, which ends by itself, and for billing stops, which do not.
fn kind_of_limit(message: &str, known: &Circumstances<'_>) -> Failure {
    const NO_CREDIT: [&str; 3] = ["Quota exceeded", "out of credits", "To use Codex with your ChatGPT plan"];
    match known.limits.rate_limit_reached_type.as_deref() {
        Some("workspace_owner_credits_depleted" | "workspace_member_credits_depleted") => Failure::NoCredit,
        Some("workspace_owner_usage_limit_reached" | "workspace_member_usage_limit_reached") => Failure::SpendCap,
        _ if known.limits.spend_control_reached || message.contains("spend cap") => Failure::SpendCap,
        _ if NO_CREDIT.iter().any(|words| message.contains(words)) => Failure::NoCredit,
        _ => Failure::UsageLimit {
            retry_at: known.limits.reset_time(known.at).or_else(|| reset_time(message, known.at, &known.zone)),
        },
    }
}

/// Reads `Please try again in 11.5s.` and `... in 20ms.` Codex does not log the `Retry-After` header.
fn retry_time(message: &str, at: Timestamp) -> Option<Time> {
    let pause = message.rsplit_once("try again in ")?.1;
    let (number, unit) = pause.split_at(pause.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let number: f64 = number.parse().ok()?;
    let seconds = match unit.trim_start() {
        unit if unit.starts_with("ms") => number / 1000.0,
        unit if unit.starts_with('s') => number,
        _ => return None,
    };
    let pause = Duration::try_from_secs_f64(seconds).ok().filter(|pause| *pause <= LONGEST_RETRY_AFTER)?;
    Some(Time::from(at) + pause)
}

/// Reads `Try again at 6:10 PM.` and `Try again at Dec 26th, 2026 6:10 PM.` The seconds are cut off, so it gives the
/// end of that minute.
fn reset_time(message: &str, at: Timestamp, zone: &TimeZone) -> Option<Time> {
    let when = message.rsplit_once("again at ")?.1.trim_end_matches('.');
    let local = match when.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            civil::DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => zone.to_datetime(at).date().to_datetime(civil::Time::strptime("%I:%M %p", when).ok()?),
    };
    Some(Time::from(zone.to_timestamp(local).ok()?) + units::MINUTE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OUTAGE: Failure = Failure::Outage { retry_at: None };

    fn at_second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn class_under(limits: Value, info: Value, message: &str) -> Failure {
        let limits = RateLimits::deserialize(limits).unwrap();
        let known = Circumstances { at: at_second(1000), limits: &limits, zone: TimeZone::UTC };
        match TurnError::read(&json!({"message": message, "codex_error_info": info})).into_outcome(&known) {
            Outcome::Failed { failure, .. } => failure,
            other => panic!("{other:?}"),
        }
    }

    fn class(info: Value, message: &str) -> Failure {
        class_under(json!({}), info, message)
    }

    #[test]
    fn every_error_that_codex_names_has_a_class() {
        for name in include_str!("error_names.txt").lines() {
            assert!(class_of(name, None).is_some(), "`{name}` has no class");
        }
    }

    #[test]
    fn the_name_decides_before_the_words() {
        let named = |name: &str| class(json!(name), "Quota exceeded.");
        for name in ["rate_limit_exceeded", "server_overloaded", "flex_unavailable", "policy_capacity_unavailable"] {
            assert_eq!(named(name), OUTAGE);
        }
        for name in ["cyber_policy", "bio_policy", "misalignment_policy_violation", "too_many_denials"] {
            assert_eq!(named(name), Failure::Safety);
        }
        assert_eq!(named("project_spend_limit_exceeded"), Failure::SpendCap);
        assert_eq!(named("model_not_found"), Failure::UnknownModel);
        assert_eq!(named("context_window_exceeded"), Failure::FailedWork);
        assert_eq!(named("a_name_of_a_later_codex"), Failure::Unnamed);
    }

    #[test]
    fn a_failed_connection_goes_by_its_status() {
        let with = |status| class(json!({"http_connection_failed": {"http_status_code": status}}), "");
        let statuses = [None, Some(429), Some(502), Some(401), Some(402), Some(404)];
        assert_eq!(statuses.map(with), [OUTAGE, OUTAGE, OUTAGE, Failure::Login, Failure::NoCredit, Failure::Unnamed]);
    }

    #[test]
    fn an_error_without_a_name_goes_by_its_words() {
        let other = |message| class(json!("other"), message);
        assert_eq!(other(r#"{"error": {"message": "no", "code": "inference_hook_denied"}}"#), Failure::Safety);
        assert_eq!(other("Missing environment variable: `KEY`."), Failure::Login);
        assert_eq!(other("stream disconnected before completion: reset"), OUTAGE);
        assert_eq!(class(json!([7]), "something else"), Failure::Unnamed);
    }

    #[test]
    fn a_billing_stop_is_no_usage_limit() {
        let limit = |limits, message| class_under(limits, json!("usage_limit_exceeded"), message);
        assert_eq!(limit(json!({}), "Quota exceeded. Check your plan and billing details."), Failure::NoCredit);
        assert_eq!(limit(json!({}), "To use Codex with your ChatGPT plan, upgrade to Plus"), Failure::NoCredit);
        assert_eq!(limit(json!({}), "You hit your spend cap set in your workspace."), Failure::SpendCap);
        assert_eq!(
            limit(json!({"rate_limit_reached_type": "workspace_owner_credits_depleted"}), ""),
            Failure::NoCredit
        );
        let plan = "You’ve hit your usage limit. Visit the settings to purchase more credits";
        assert_eq!(limit(json!({}), plan), Failure::UsageLimit { retry_at: None });
    }

    #[test]
    fn a_full_window_gives_the_reset_time_before_the_words_do() {
        let limits = json!({
            "primary": {"used_percent": 100.0, "resets_at": 1120},
            "secondary": {"used_percent": 61.9, "resets_at": 9000},
        });
        let quota = |second| RateLimits::deserialize(&limits).unwrap().quota(at_second(second));
        assert_eq!([quota(1000), quota(2000), quota(9000)], [Some(100), Some(61), None]);
        let failure = class_under(limits, json!("usage_limit_exceeded"), "Try again at 9:18 AM.");
        assert_eq!(failure, Failure::UsageLimit { retry_at: Some(at_second(1120).into()) });
    }

    #[test]
    fn a_rate_limit_may_say_how_long_to_wait() {
        let failure = class(json!("rate_limit_exceeded"), "Rate limit reached. Please try again in 11.5s.");
        assert_eq!(failure, Failure::Outage { retry_at: Some(Time::from_millis(1_011_500)) });
    }

    #[test]
    fn a_reset_time_is_read_in_the_given_zone_and_rounded_up() {
        let (at, zone) = ("2026-12-25T17:10:28Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(1)));
        let read = |message| reset_time(message, at, &zone).map(|at| at.timestamp().to_string());
        assert_eq!(read("Limit. Try again at 7:10 PM.").unwrap(), "2026-12-25T18:11:00Z");
        assert_eq!(read("Upgrade or try again at Jan 2nd, 2027 12:05 AM.").unwrap(), "2027-01-01T23:06:00Z");
        assert_eq!(read("Try again later."), None);
    }

    #[test]
    fn no_time_in_a_message_causes_a_panic() {
        let samples = ["Try again at 7:10 PM.", "Try again at Dec 30th, 2027 12:05 AM.", "Please try again in 1.5s."];
        let at = Timestamp::UNIX_EPOCH;
        lookout_fuzz::text(&samples, |message| {
            reset_time(message, at, &TimeZone::UTC).or(retry_time(message, at)).is_some()
        });
    }
}
