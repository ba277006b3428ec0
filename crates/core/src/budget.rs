//! What a goal has used, and whether that is more than it may.

use std::time::Duration;

use crate::{Limits, Money, Spend, Time, Tokens, units};

/// The amounts that budgets limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub turns: u64,
    pub tokens: Tokens,
    pub cached_tokens: Tokens,
    /// `None` until a host reports a cost.
    pub cost: Option<Money>,
    /// Working time.
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Budget {
    Tokens(Tokens),
    Cost(Money),
    Time(Duration),
    Turns(u64),
    Deadline(Time),
    Quota(u8),
}

impl Usage {
    pub(crate) fn add(&mut self, spend: Spend) {
        self.tokens = self.tokens + spend.tokens;
        self.cached_tokens = self.cached_tokens + spend.cached_tokens;
        if let Some(cost) = spend.cost {
            self.cost = Some(self.cost.unwrap_or_default() + cost);
        }
    }

    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            turns: self.turns.saturating_sub(earlier.turns),
            tokens: self.tokens - earlier.tokens,
            cached_tokens: self.cached_tokens - earlier.cached_tokens,
            cost: self.cost.map(|cost| cost - earlier.cost.unwrap_or_default()),
            time: self.time.saturating_sub(earlier.time),
        }
    }

    /// A spent budget of the kind that a running turn goes on spending.
    pub(crate) fn overrun(self, limits: &Limits) -> Option<Budget> {
        let tokens = limits.max_tokens.filter(|&max| self.tokens >= max).map(Budget::Tokens);
        let cost = limits.max_cost.filter(|&max| self.cost.unwrap_or_default() >= max).map(Budget::Cost);
        tokens.or(cost).or((self.time >= limits.max_time).then_some(Budget::Time(limits.max_time)))
    }

    pub(crate) fn spent(self, limits: &Limits) -> Option<Budget> {
        self.overrun(limits).or((self.turns >= limits.max_turns).then_some(Budget::Turns(limits.max_turns)))
    }

    /// `47 of 50 turns, 7h58m of working time`.
    pub(crate) fn left(self, limits: &Limits) -> String {
        let mut parts = vec![
            format!("{} of {}", limits.max_turns.saturating_sub(self.turns), units::count(limits.max_turns, "turn")),
            format!("{} of working time", units::duration(limits.max_time.saturating_sub(self.time))),
        ];
        parts.extend(limits.max_tokens.map(|max| format!("{} tokens", max - self.tokens)));
        parts.extend(limits.max_cost.map(|max| (max - self.cost.unwrap_or_default()).to_string()));
        parts.extend(limits.until.map(|until| format!("until {until}")));
        parts.join(", ")
    }
}

impl Budget {
    pub(crate) fn reason(self) -> String {
        let amount = match self {
            Self::Tokens(max) => format!("{max} tokens"),
            Self::Cost(max) => max.to_string(),
            Self::Time(max) => format!("{} of working time", units::duration(max)),
            Self::Turns(max) => units::count(max, "turn"),
            Self::Deadline(until) => return format!("its deadline of {until} has passed"),
            Self::Quota(max) => return format!("{max}% of its plan's quota is used"),
        };
        format!("its budget of {amount} is spent")
    }

    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Tokens(_) => "--max-tokens",
            Self::Cost(_) => "--max-cost",
            Self::Time(_) => "--max-time",
            Self::Turns(_) => "--max-turns",
            Self::Deadline(_) => "--until",
            Self::Quota(_) => "--max-quota",
        }
    }
}
