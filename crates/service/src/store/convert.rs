//! Declares a stored record together with its conversions to and from the value that it stores.
//!
//! A record names every field of its value, so a change to the value does not compile until the record follows, and the
//! test in `format.rs` then asks for a new format. Reading is strict. A field that is missing, even an optional one,
//! or one that is unknown, makes the record unreadable: a default could drop a goal's checks or its budget.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use lookout_core::{AgentId, GoalId, Money, Score, Time, Tokens, TurnId, units};

/// `Self` is how a `T` is stored.
pub(super) trait Record<T> {
    fn from_value(value: &T) -> Self;
    fn into_value(self) -> T;
}

/// `record_struct!(NoteRecord for Note { turn: u64, text: String })`. Fields after `not_stored` load as their defaults.
macro_rules! record_struct {
    ($record:ident for $value:ty { $($field:ident: $stored:ty),* $(,)? } $(not_stored { $($skipped:ident),* })?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub(super) struct $record {
            // With `deserialize_with`, serde no longer takes a missing `Option` for `None`.
            $(#[serde(deserialize_with = "serde::Deserialize::deserialize")] $field: $stored,)*
        }

        impl Record<$value> for $record {
            fn from_value(value: &$value) -> Self {
                Self { $($field: Record::from_value(&value.$field),)* }
            }

            fn into_value(self) -> $value {
                type Value = $value;
                Value { $($field: self.$field.into_value(),)* $($($skipped: Default::default(),)*)? }
            }
        }
    };
}

/// The same for an enum. A variant is written `Plain`, `Wraps(name: Type)` or `Has { field: Type }`.
macro_rules! record_enum {
    ($record:ident for $value:ty {
        $($variant:ident $(($inner:ident: $inner_stored:ty))? $({ $($field:ident: $stored:ty),* $(,)? })?),* $(,)?
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case", deny_unknown_fields)]
        pub(super) enum $record {
            $($variant $(($inner_stored))? $({
                $(#[serde(deserialize_with = "serde::Deserialize::deserialize")] $field: $stored,)*
            })?,)*
        }

        impl Record<$value> for $record {
            fn from_value(value: &$value) -> Self {
                type Value = $value;
                match value {
                    $(Value::$variant $(($inner))? $({ $($field),* })? => {
                        Self::$variant $((Record::from_value($inner)))? $({ $($field: Record::from_value($field)),* })?
                    })*
                }
            }

            fn into_value(self) -> $value {
                type Value = $value;
                match self {
                    $(Self::$variant $(($inner))? $({ $($field),* })? => {
                        Value::$variant $(($inner.into_value()))? $({ $($field: $field.into_value()),* })?
                    })*
                }
            }
        }
    };
}

/// A value that is stored as one string or number.
macro_rules! record_scalar {
    (as themselves: $($same:ty),*) => { $(record_scalar!($same, $same, Clone::clone, std::convert::identity);)* };
    ($stored:ty, $value:ty, $from_value:expr, $into_value:expr) => {
        impl Record<$value> for $stored {
            fn from_value(value: &$value) -> Self {
                $from_value(value)
            }

            fn into_value(self) -> $value {
                $into_value(self)
            }
        }
    };
}

pub(super) use {record_enum, record_struct};

record_scalar!(as themselves: bool, u8, i32, u32, u64, usize, String);
record_scalar!(u64, Time, |at: &Time| at.as_millis(), Time::from_millis);
record_scalar!(u64, Duration, |length: &Duration| units::millis(*length), Duration::from_millis);
record_scalar!(u64, Tokens, |count: &Tokens| count.0, Tokens);
record_scalar!(u64, Money, |amount: &Money| amount.nanodollars, |nanodollars| Money { nanodollars });
record_scalar!(String, TurnId, TurnId::to_string, TurnId::from);
record_scalar!(AgentIdRecord, AgentId, |id: &AgentId| AgentIdRecord(id.clone()), |id: AgentIdRecord| id.0);
record_scalar!(GoalIdRecord, GoalId, |id: &GoalId| GoalIdRecord(*id), |id: GoalIdRecord| id.0);
record_scalar!(ScoreRecord, Score, |score: &Score| ScoreRecord(*score), |score: ScoreRecord| score.0);

/// Stored as a number.
#[derive(serde::Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct ScoreRecord(#[cfg_attr(test, schemars(with = "f64"))] Score);

/// Stored as `HOST:ID`, as users write it.
#[derive(serde::Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct AgentIdRecord(#[cfg_attr(test, schemars(with = "String"))] AgentId);

/// Stored as `g12`, as users write it.
#[derive(serde::Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct GoalIdRecord(#[cfg_attr(test, schemars(with = "String"))] GoalId);

impl<T, R: Record<T>> Record<Option<T>> for Option<R> {
    fn from_value(value: &Option<T>) -> Self {
        value.as_ref().map(R::from_value)
    }

    fn into_value(self) -> Option<T> {
        self.map(R::into_value)
    }
}

impl<T, R: Record<T>> Record<Box<T>> for Box<R> {
    fn from_value(value: &Box<T>) -> Self {
        Box::new(R::from_value(value))
    }

    fn into_value(self) -> Box<T> {
        Box::new(R::into_value(*self))
    }
}

impl<T, R: Record<T>> Record<Vec<T>> for Vec<R> {
    fn from_value(values: &Vec<T>) -> Self {
        values.iter().map(R::from_value).collect()
    }

    fn into_value(self) -> Vec<T> {
        self.into_iter().map(R::into_value).collect()
    }
}

impl<T, R: Record<T>> Record<VecDeque<T>> for Vec<R> {
    fn from_value(values: &VecDeque<T>) -> Self {
        values.iter().map(R::from_value).collect()
    }

    fn into_value(self) -> VecDeque<T> {
        self.into_iter().map(R::into_value).collect()
    }
}

impl<T, R: Record<T>> Record<BTreeMap<String, T>> for BTreeMap<String, R> {
    fn from_value(values: &BTreeMap<String, T>) -> Self {
        values.iter().map(|(key, value)| (key.clone(), R::from_value(value))).collect()
    }

    fn into_value(self) -> BTreeMap<String, T> {
        self.into_iter().map(|(key, record)| (key, record.into_value())).collect()
    }
}
