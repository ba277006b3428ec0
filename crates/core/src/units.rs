//! Amounts in the words that people and agents read.

use crate::Millis;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;
const NANODOLLARS_PER_DOLLAR: f64 = 1e9;

/// A negative or undefined amount is nothing.
pub fn nanodollars(usd: f64) -> u64 {
    (usd * NANODOLLARS_PER_DOLLAR).round() as u64
}

pub fn dollars(nanodollars: u64) -> f64 {
    nanodollars as f64 / NANODOLLARS_PER_DOLLAR
}

/// `$5.50`, or `$0.0042` where cents would hide the amount.
pub fn money(nanodollars: u64) -> String {
    let usd = dollars(nanodollars);
    if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// `950`, `4.2k`, `1.5M`.
pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{}k", decimal(count as f64 / 1e3)),
        _ => format!("{}M", decimal(count as f64 / 1e6)),
    }
}

/// `500ms`, `2.5s`, `10m`, `1h30m`: the two largest units.
pub fn duration(millis: Millis) -> String {
    let two = |large: Millis, large_name: &str, small: Millis, small_name: &str| match millis % large / small {
        0 => format!("{}{large_name}", millis / large),
        rest => format!("{}{large_name}{rest}{small_name}", millis / large),
    };
    match millis {
        0 => "0s".into(),
        1..SECOND => format!("{millis}ms"),
        SECOND..MINUTE => format!("{}s", decimal(millis as f64 / 1e3)),
        MINUTE..HOUR => two(MINUTE, "m", SECOND, "s"),
        HOUR..DAY => two(HOUR, "h", MINUTE, "m"),
        _ => two(DAY, "d", HOUR, "h"),
    }
}

pub fn timestamp(at: Millis) -> jiff::Timestamp {
    i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok()).unwrap_or(jiff::Timestamp::MAX)
}

/// A time before 1970 is 1970.
pub fn millis(at: jiff::Timestamp) -> Millis {
    at.as_millisecond().try_into().unwrap_or(0)
}

/// `2026-12-25T20:00:00Z`.
pub(crate) fn instant(at: Millis) -> String {
    format!("{:.0}", timestamp(at))
}

/// `1 turn`, `3 turns`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn decimal(value: f64) -> String {
    format!("{value:.1}").trim_end_matches(".0").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        assert_eq!([950, 4200, 200_000, 999_999, 1_500_000].map(tokens), ["950", "4.2k", "200k", "1M", "1.5M"]);
        assert_eq!([500, 2500, 90_000, 8 * HOUR, 50 * HOUR].map(duration), ["500ms", "2.5s", "1m30s", "8h", "2d2h"]);
        assert_eq!([5.5, 0.0042].map(nanodollars).map(money), ["$5.50", "$0.0042"]);
        assert_eq!(instant(1_798_228_800_500), "2026-12-25T20:00:00Z");
    }
}
