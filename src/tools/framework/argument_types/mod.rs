//! The types of arguments. Each parser accepts the variations that clients and users send.

mod collections;
mod groups;
mod objects;
mod scalars;

pub use self::groups::{BlankArguments, RawArguments};
pub use self::objects::{CustomFieldInput, JsonContainer, NestedObject};
pub use self::scalars::{
    DayCount, FreeText, HoursArgument, PercentArgument, RawJsonValue, RawText, TrimmedString,
};
