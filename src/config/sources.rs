//! Looks settings up in order of precedence: flags, environment variables, the config file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::environment::{CONFIG_VARIABLE, read_environment_variable, reject_unknown_variables};
use super::file::{FileSettings, find_default_config_file, load_file_settings};
use super::keys::SettingKey;
use super::value::SettingValue;
use crate::util::error::{Result, build_usage_error};
use crate::util::files::expand_home_directory;

const MAX_DURATION_MILLIS: u32 = 3_600_000;

/// Flag values by name, without the leading dashes.
pub type SettingFlags = BTreeMap<&'static str, String>;

pub struct SettingSources<'a> {
    flags: &'a SettingFlags,
    file_settings: FileSettings,
    file_path: PathBuf,
}

impl<'a> SettingSources<'a> {
    pub fn from_flags(flags: &'a SettingFlags) -> Result<Self> {
        reject_unknown_variables()?;
        let explicit_path =
            flags.get("config").cloned().or_else(|| read_environment_variable(CONFIG_VARIABLE));
        let profile_name = flags.get("profile").map(String::as_str);
        let Some(file_path) =
            explicit_path.map(|path| expand_home_directory(&path)).or_else(find_default_config_file)
        else {
            return match profile_name {
                Some(_) => Err(build_usage_error("--profile needs a config file. Name one with --config.")),
                None => Ok(Self { flags, file_settings: FileSettings::new(), file_path: PathBuf::new() }),
            };
        };
        let file_settings = load_file_settings(&file_path, profile_name)
            .map_err(|error| error.add_context(file_path.display()))?;
        Ok(Self { flags, file_settings, file_path })
    }

    pub fn find_setting(&self, key: SettingKey) -> Option<SettingValue> {
        if let Some(text) = self.flags.get(key.flag) {
            return Some(SettingValue::new(format!("--{}", key.flag), text.as_str()));
        }
        if let Some(text) = read_environment_variable(key.environment_variable) {
            return Some(SettingValue::new(key.environment_variable.to_owned(), text));
        }
        Some(SettingValue {
            value: self.file_settings.get(key.file_key)?.clone(),
            source_name: format!("{} in {}", key.file_key, self.file_path.display()),
            config_directory: self.file_path.parent().map(Path::to_owned),
        })
    }

    /// Returns `None` if the setting is unset.
    pub fn parse_setting<T>(
        &self,
        key: SettingKey,
        parse: impl FnOnce(&SettingValue) -> Result<T>,
    ) -> Result<Option<T>> {
        self.find_setting(key).as_ref().map(parse).transpose()
    }

    pub fn parse_integer_setting(
        &self,
        key: SettingKey,
        default: u32,
        allowed: RangeInclusive<u32>,
    ) -> Result<u32> {
        Ok(self.parse_setting(key, |setting| setting.parse_integer(allowed))?.unwrap_or(default))
    }

    pub fn parse_duration_setting(
        &self,
        key: SettingKey,
        default_millis: u32,
        min_millis: u32,
    ) -> Result<Duration> {
        let millis = self.parse_integer_setting(key, default_millis, min_millis..=MAX_DURATION_MILLIS)?;
        Ok(Duration::from_millis(millis.into()))
    }

    /// The default is `false`.
    pub fn parse_boolean_setting(&self, key: SettingKey) -> Result<bool> {
        Ok(self.parse_setting(key, SettingValue::parse_boolean)?.unwrap_or(false))
    }
}
