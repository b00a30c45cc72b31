//! Converts custom field values between their labels and the IDs that the API uses.

mod input_parser;
mod labels;

pub use self::input_parser::CustomFieldParser;
pub use self::labels::LabelResolver;
