//! Times, token counts and money, and the words in which people and agents read them.
//!
//! All of them come from outside, so their arithmetic saturates and never panics.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use serde::{Deserialize, Serialize};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const NANODOLLARS_PER_DOLLAR: f64 = 1e9;

/// A moment, to the millisecond. It prints as `2026-12-25T20:00:00Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(u64);

impl Time {
    /// Later than any deadline.
    pub const MAX: Self = Self(u64::MAX);

    /// From milliseconds since the Unix epoch.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        let millis = i64::try_from(self.0).unwrap_or(i64::MAX);
        jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX)
    }
}

/// A time before 1970 becomes 1970.
impl From<jiff::Timestamp> for Time {
    fn from(at: jiff::Timestamp) -> Self {
        Self(at.as_millisecond().try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(millis(length)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, length: Duration) -> Self {
        Self(self.0.saturating_sub(millis(length)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

/// A number of a model's tokens. It prints as `950`, `4.2k` or `1.5M`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tokens(pub u64);

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Tokens {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            count @ 0..1000 => write!(f, "{count}"),
            count @ 1000..999_950 => write!(f, "{}k", decimal(count as f64 / 1e3)),
            count => write!(f, "{}M", decimal(count as f64 / 1e6)),
        }
    }
}

/// An amount of dollars. It prints as `$5.50`, or as `$0.0042` where cents would hide it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Money {
    /// Billionths of a dollar, so that sums are exact.
    pub nanodollars: u64,
}

impl Money {
    pub const ZERO: Self = Self { nanodollars: 0 };

    /// A negative or undefined amount is zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self { nanodollars: (dollars * NANODOLLARS_PER_DOLLAR).round() as u64 }
    }

    pub fn dollars(self) -> f64 {
        self.nanodollars as f64 / NANODOLLARS_PER_DOLLAR
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nanodollars: self.nanodollars.saturating_add(other.nanodollars) }
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { nanodollars: self.nanodollars.saturating_sub(other.nanodollars) }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = self.dollars();
        if dollars > 0.0 && dollars < 0.01 { write!(f, "${dollars:.4}") } else { write!(f, "${dollars:.2}") }
    }
}

/// A length of time in whole milliseconds.
pub fn millis(length: Duration) -> u64 {
    length.as_millis().try_into().unwrap_or(u64::MAX)
}

/// `500ms`, `2.5s`, `10m`, `1h30m`: the two largest units.
pub fn duration(length: Duration) -> String {
    let two_units = |large: Duration, large_name: &str, small: Duration, small_name: &str| {
        let (whole, rest) = (millis(length) / millis(large), millis(length) % millis(large) / millis(small));
        if rest == 0 { format!("{whole}{large_name}") } else { format!("{whole}{large_name}{rest}{small_name}") }
    };
    if millis(length) == 0 {
        "0s".into()
    } else if length < SECOND {
        format!("{}ms", millis(length))
    } else if length < MINUTE {
        format!("{}s", decimal(length.as_secs_f64()))
    } else if length < HOUR {
        two_units(MINUTE, "m", SECOND, "s")
    } else if length < DAY {
        two_units(HOUR, "h", MINUTE, "m")
    } else {
        two_units(DAY, "d", HOUR, "h")
    }
}

/// `1 turn`, `3 turns`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `turn 3`, or `the start` for turn 0.
pub fn turn(number: u32) -> String {
    if number == 0 { "the start".into() } else { format!("turn {number}") }
}

fn decimal(value: f64) -> String {
    format!("{value:.1}").trim_end_matches(".0").into()
}

/// For `#[serde(with)]`: a [`Duration`] as a number of milliseconds.
pub mod as_millis {
    use super::*;

    pub fn serialize<S: serde::Serializer>(length: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        millis(*length).serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        u64::deserialize(deserializer).map(Duration::from_millis)
    }
}

/// The same for an optional one.
pub mod as_optional_millis {
    use super::*;

    pub fn serialize<S: serde::Serializer>(length: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        length.map(millis).serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(Duration::from_millis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        let tokens = [950, 4200, 200_000, 999_999, 1_500_000].map(|count| Tokens(count).to_string());
        assert_eq!(tokens, ["950", "4.2k", "200k", "1M", "1.5M"]);
        let lengths = [SECOND / 2, 5 * SECOND / 2, 90 * SECOND, 8 * HOUR, 50 * HOUR];
        assert_eq!(lengths.map(duration), ["500ms", "2.5s", "1m30s", "8h", "2d2h"]);
        assert_eq!([5.5, 0.0042].map(|dollars| Money::from_dollars(dollars).to_string()), ["$5.50", "$0.0042"]);
        assert_eq!(Time::from_millis(1_798_228_800_500).to_string(), "2026-12-25T20:00:00Z");
    }

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Time::from_millis(1) + Duration::MAX, Time::MAX);
        assert_eq!(Time::from_millis(1).since(Time::MAX), Duration::ZERO);
        assert_eq!((Tokens(1) - Tokens(2), Tokens(u64::MAX) + Tokens(1)), (Tokens(0), Tokens(u64::MAX)));
    }
}
