//! The class of the error with which OpenCode ends a turn.

use std::time::Duration;

use lookout_core::{Failure, Time};
use serde::Deserialize;

use crate::{json::or_default, provider_error};

/// The `error` of a row in a transcript.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RowError {
    #[serde(rename = "type", deserialize_with = "or_default")]
    pub kind: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    /// The provider's HTTP status.
    #[serde(deserialize_with = "or_default")]
    status: Option<u16>,
    #[serde(rename = "retryAfterMs", deserialize_with = "or_default")]
    retry_after_ms: Option<f64>,
    #[serde(deserialize_with = "or_default")]
    response: Response,
}

/// The provider's answer, which holds its own code for the error.
#[derive(Default, Deserialize)]
struct Response {
    body: String,
}

impl RowError {
    /// `at` is when the error happened.
    pub(super) fn failure(&self, at: Time) -> Failure {
        let retry_at = self.retry_after_ms.map(|wait| at + Duration::from_millis(wait as u64));
        let by_words = provider_error::classify(&format!("{} {}", self.message, self.response.body));
        match self.kind.as_deref().and_then(|kind| kind.strip_prefix("provider.")) {
            Some("chatgpt-limit" | "go-limit" | "free-limit" | "budget-limit" | "model-budget-limit") => {
                Failure::UsageLimit { retry_at }
            }
            Some("content-filter") => Failure::Safety,
            Some("auth") => Failure::Login,
            Some("no-route") => Failure::UnknownModel,
            Some("unsupported-operation") => Failure::Permanent,
            Some("invalid-output") => Failure::FailedWork,
            Some("internal" | "transport" | "timeout" | "connect") => Failure::Outage { retry_at },
            // OpenCode has one name for a plan's limit and for an empty account, and takes some spend caps for rate limits.
            Some("quota" | "rate-limit") if matches!(by_words, Failure::NoCredit | Failure::SpendCap) => by_words,
            Some("quota") if self.status == Some(402) => Failure::NoCredit,
            Some("quota") => Failure::UsageLimit { retry_at },
            Some("rate-limit") => Failure::Outage { retry_at },
            Some("invalid-request") => match by_words {
                Failure::Unnamed | Failure::Outage { .. } => Failure::FailedWork,
                named => named,
            },
            Some(_) if by_words != Failure::Unnamed => by_words,
            // The words of an error that is not a provider's may be about anything.
            _ => self.status.map_or(Failure::Unnamed, Failure::of_status),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_of_opencodes_errors_has_its_class() {
        let retry_at = Some(Time::from_millis(1005));
        let (limit, outage) = (Failure::UsageLimit { retry_at }, Failure::Outage { retry_at });
        for (kinds, status, message, expected) in [
            ("chatgpt-limit go-limit free-limit budget-limit model-budget-limit", 429, "the spend limit", limit),
            ("quota", 429, "usage limit reached", limit),
            ("quota", 429, "insufficient_quota", Failure::NoCredit),
            ("quota", 402, "", Failure::NoCredit),
            ("quota rate-limit", 429, "project_spend_limit_exceeded", Failure::SpendCap),
            ("rate-limit internal transport timeout", 429, "", outage),
            ("content-filter", 400, "", Failure::Safety),
            ("auth", 401, "", Failure::Login),
            ("no-route invalid-request", 404, "model_not_found", Failure::UnknownModel),
            ("invalid-request invalid-output", 400, "", Failure::FailedWork),
            ("unsupported-operation", 400, "", Failure::Permanent),
            ("unknown", 502, "", Failure::Outage { retry_at: None }),
            ("unknown", 418, "", Failure::Unnamed),
        ] {
            for kind in kinds.split(' ') {
                let error = json!({"type": format!("provider.{kind}"), "status": status, "message": message, "retryAfterMs": 1000});
                assert_eq!(RowError::deserialize(&error).unwrap().failure(Time::from_millis(5)), expected, "{error}");
            }
        }
    }
}
