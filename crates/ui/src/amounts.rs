//! Reads durations, token counts and money as people type them, for flags and for the config alike.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use jiff::{Timestamp, ZonedDateTime, civil};
use lookout_core::{Keep, Money, SandboxChoice, Score, Time, Tokens, Verify};

pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.clone() };
    let length = with_unit.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let millis = length.ok().and_then(|length| length.as_millis().try_into().ok());
    millis
        .map(Duration::from_millis)
        .ok_or_else(|| format!("`{text}` is not a duration; write one like 90s, 500ms, 10m, 1h30m or 2d"))
}

pub fn tokens(text: &str) -> Result<Tokens, String> {
    let lowered = text.trim().to_lowercase();
    let (digits, scale) = match lowered.split_at_checked(lowered.len().saturating_sub(1)) {
        Some((digits, "k")) => (digits, 1e3),
        Some((digits, "m")) => (digits, 1e6),
        _ => (lowered.as_str(), 1.0),
    };
    // `200.000` is two hundred to some people and two hundred thousand to others.
    let count =
        number(digits).filter(|_| scale > 1.0 || !digits.contains('.')).map(|number| (number * scale).round() as u64);
    count.map(Tokens).ok_or_else(|| format!("`{text}` is not a number of tokens; write one like 50000, 200k or 1.5M"))
}

pub fn cost(text: &str) -> Result<Money, String> {
    let amount = number(text.trim().trim_start_matches('$').trim_end_matches(['$', 'U', 'S', 'D']));
    amount.map(Money::from_dollars).ok_or_else(|| {
        format!("`{text}` is not an amount of dollars; write one like 5 or '$5.50', in single quotes in a shell")
    })
}

pub fn bytes(text: &str) -> Result<u64, String> {
    const UNITS: [(&str, u64); 8] = [
        ("kib", 1 << 10),
        ("mib", 1 << 20),
        ("gib", 1 << 30),
        ("kb", 1000),
        ("mb", 1_000_000),
        ("gb", 1_000_000_000),
        ("b", 1),
        ("", 1),
    ];
    let lowered = text.trim().to_lowercase();
    let size =
        UNITS.into_iter().find_map(|(unit, scale)| Some((number(lowered.strip_suffix(unit)?)? * scale as f64) as u64));
    size.ok_or_else(|| format!("`{text}` is not a size; write one like 500MB or 1GiB"))
}

pub fn deadline(text: &str) -> Result<Time, String> {
    deadline_after(text.trim(), &ZonedDateTime::now())
        .map(Time::from)
        .ok_or_else(|| format!("`{text}` is not a time; write one like 07:00, 2026-12-28T07:00:00Z or 8h"))
}

fn deadline_after(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    // A bare number is a duration in seconds, although it could be read as a time of day.
    if !text.contains(':') {
        return now.timestamp().checked_add(duration(text).ok()?).ok();
    }
    if let Ok(time) = civil::Time::strptime("%H:%M", text).or_else(|_| civil::Time::strptime("%H:%M:%S", text)) {
        let on =
            |day: civil::Date| Some(day.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
        return on(now.date()).filter(|today| *today > now.timestamp()).or_else(|| on(now.date().tomorrow().ok()?));
    }
    let local =
        || Some(text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
    text.parse().ok().or_else(local)
}

pub fn percent(text: &str) -> Result<u8, String> {
    let percent =
        text.trim().trim_end_matches('%').trim_end().parse().ok().filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| format!("`{text}` is not a percentage; write a whole number from 1 to 100, like 80 or 80%"))
}

pub fn sandbox(text: &str) -> Result<SandboxChoice, String> {
    serde_json::from_value(text.into()).map_err(|_| format!("`{text}` is not a sandbox; use agent, workspace or none"))
}

pub fn verify(text: &str) -> Result<Verify, String> {
    serde_json::from_value(text.into())
        .map_err(|_| format!("`{text}` is not a way to verify; use off, normal or strict"))
}

pub fn keep(text: &str) -> Result<Keep, String> {
    serde_json::from_value(text.into())
        .map_err(|_| format!("`{text}` is not a way to keep; use last, best or improvements"))
}

pub fn score(text: &str) -> Result<Score, String> {
    let digits = text.trim().trim_end_matches('%');
    let value = match digits.strip_prefix('-') {
        Some(digits) => number(digits).map(|size| -size),
        None => number(digits),
    };
    let score = value.and_then(|value| Score::try_from(value).ok());
    score.ok_or_else(|| format!("`{text}` is not a number; write one like 200, 0.95 or -3, with no unit"))
}

/// A comma may group thousands. One that might be a decimal comma is refused.
fn number(text: &str) -> Option<f64> {
    let whole = text.split('.').next()?.trim();
    let grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
    text.trim()
        .replace([',', '_'], "")
        .parse::<f64>()
        .ok()
        .filter(|number| grouped && number.is_finite() && *number >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_the_next_such_time_of_day_a_date_or_a_duration() {
        let now: ZonedDateTime = "2026-12-27T22:00+01:00[+01:00]".parse().unwrap();
        for (text, expected) in [
            ("07:00", "2026-12-28T06:00:00Z"),
            ("7:00", "2026-12-28T06:00:00Z"),
            ("22:00", "2026-12-28T21:00:00Z"),
            ("23:30", "2026-12-27T22:30:00Z"),
            ("2026-12-29T07:00:00-05:00", "2026-12-29T12:00:00Z"),
            ("2026-12-29 07:00", "2026-12-29T06:00:00Z"),
            ("10 min", "2026-12-27T21:10:00Z"),
        ] {
            assert_eq!(deadline_after(text, &now).unwrap().to_string(), expected, "{text}");
        }
        assert_eq!(["25:00", "dawn", ""].map(|text| deadline_after(text, &now)), [None; 3]);
    }

    #[test]
    fn durations_are_read_as_people_type_them() {
        let read = ["90", "90s", "500ms", "10 min", "1h30m", "2d", "1.5h", " 2 Hours "]
            .map(|text| duration(text).unwrap().as_millis());
        assert_eq!(read, [90_000, 90_000, 500, 600_000, 5_400_000, 172_800_000, 5_400_000, 7_200_000]);
        assert!(["", "-5", "soon", "5 ago", "1e99", "nan"].into_iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn amounts_are_read_or_refused_but_never_guessed() {
        assert_eq!(
            ["200k", "1.5M", "200,000", "7"].map(|text| tokens(text).unwrap().0),
            [200_000, 1_500_000, 200_000, 7]
        );
        assert!(["1,5M", "200.000", "-1", "", "é", "inf"].into_iter().all(|text| tokens(text).is_err()));
        assert_eq!(["5", "$5.50"].map(|text| cost(text).unwrap().nanodollars), [5_000_000_000, 5_500_000_000]);
        assert!(cost("5,50").is_err());
    }

    #[test]
    fn no_amount_causes_a_panic() {
        lookout_fuzz::text(&["90", "1h30m", "2 days", "1.5h"], |text| {
            duration(text).map(lookout_core::units::duration).is_ok()
        });
        lookout_fuzz::text(&["200k", "1.5M", "200,000"], |text| tokens(text).map(|count| count.to_string()).is_ok());
        lookout_fuzz::text(&["$5.50", "5 USD"], |text| cost(text).map(|amount| amount.to_string()).is_ok());
        lookout_fuzz::text(&["500MB", "1.5 GiB"], |text| bytes(text).is_ok());
    }
}
