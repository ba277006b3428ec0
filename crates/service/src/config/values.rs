//! Config values that are typed as their flags are, with or without quotes.

use std::time::Duration;

use lookout_core::{Money, SandboxChoice, Tokens, Verify};
use lookout_ui::amounts;
use serde::Deserialize;
use toml::Value;

macro_rules! typed_value {
    ($name:ident, $inner:ty, $parse:path) => {
        #[derive(Deserialize)]
        #[serde(try_from = "Value")]
        pub(super) struct $name(pub $inner);

        impl TryFrom<Value> for $name {
            type Error = String;

            fn try_from(value: Value) -> Result<Self, String> {
                $parse(&value.as_str().map_or_else(|| value.to_string(), Into::into)).map(Self)
            }
        }
    };
}

typed_value!(Length, Duration, amounts::duration);
typed_value!(TokenCount, Tokens, amounts::tokens);
typed_value!(Cost, Money, amounts::cost);
typed_value!(Sandbox, SandboxChoice, amounts::sandbox);
typed_value!(Verification, Verify, amounts::verify);
typed_value!(Percent, u8, amounts::percent);
typed_value!(Size, u64, amounts::bytes);
