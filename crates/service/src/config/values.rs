//! Config values that are typed as their flags are, with or without quotes.

use lookout_core::{Millis, SandboxChoice};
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

typed_value!(Length, Millis, amounts::duration);
typed_value!(Tokens, u64, amounts::tokens);
typed_value!(Cost, u64, amounts::cost);
typed_value!(Sandbox, SandboxChoice, amounts::sandbox);
typed_value!(Size, u64, amounts::bytes);
