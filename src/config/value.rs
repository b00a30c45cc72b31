//! The raw value of one setting, and its conversion to basic types.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use jiff::civil::Date;
use serde_json::Value;

use crate::util::dates::{Clock, parse_date};
use crate::util::error::{Error, Result, build_usage_error};
use crate::util::files::expand_home_directory;
use crate::util::text::{normalize_text, parse_boolean, split_list};

pub struct SettingValue {
    pub value: Value,
    /// The flag, environment variable or file key, for error messages.
    pub source_name: String,
    /// The base of relative paths. `None` unless the value is from the config file.
    pub config_directory: Option<PathBuf>,
}

impl SettingValue {
    pub fn new(source_name: String, value: impl Into<Value>) -> Self {
        Self { value: value.into(), source_name, config_directory: None }
    }

    pub fn is_from_config_file(&self) -> bool {
        self.config_directory.is_some()
    }

    /// The message omits the value, which may be a credential that was assigned to the wrong setting.
    pub fn build_setting_error(&self, reason: impl Display) -> Error {
        build_usage_error(format!("{} {reason}.", self.source_name))
    }

    pub fn parse_boolean(&self) -> Result<bool> {
        parse_boolean(&self.normalize_scalar())
            .ok_or_else(|| self.build_setting_error("must be true or false"))
    }

    /// Rejects decimals other than `.0`, because the point in a timeout of `30.000` is a thousands separator.
    pub fn parse_integer(&self, allowed: RangeInclusive<u32>) -> Result<u32> {
        let text = self.normalize_scalar();
        match text.strip_suffix(".0").unwrap_or(&text).parse() {
            Ok(number) if allowed.contains(&number) => Ok(number),
            _ => Err(self.build_setting_error(format!(
                "must be a whole number from {} to {}",
                allowed.start(),
                allowed.end()
            ))),
        }
    }

    pub fn normalize_scalar(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), normalize_text)
    }

    pub fn parse_string(&self) -> Result<String> {
        let text =
            self.value.as_str().ok_or_else(|| self.build_setting_error("must be text; put it in quotes"))?;
        Ok(text.trim().to_owned())
    }

    /// Accepts an array or a comma-separated string.
    pub fn parse_list(&self) -> Result<Vec<String>> {
        match &self.value {
            Value::Array(items) => Ok(items
                .iter()
                .map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned))
                .collect()),
            _ => Ok(split_list(&self.parse_string()?).map(str::to_owned).collect()),
        }
    }

    pub fn parse_date(&self) -> Result<Date> {
        let text = self.parse_string()?;
        parse_date(&text, Clock::default())
            .map_err(|reason| self.build_setting_error(format!("contains \"{text}\", which {reason}")))
    }

    pub fn parse_path(&self) -> Result<PathBuf> {
        Ok(self.resolve_path(&self.parse_string()?))
    }

    pub fn resolve_path(&self, path: &str) -> PathBuf {
        self.config_directory.clone().unwrap_or_default().join(expand_home_directory(path))
    }
}
