//! Reads the config file, and applies the selected profile.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::environment::read_environment_variable;
use super::keys::{API_KEY, API_KEY_FILE, BASIC_AUTH, HEADERS, KEYS, SettingKey, URL, redact_inline_value};
use super::yaml::parse_yaml;
use crate::util::error::{Error, Result, build_usage_error};
use crate::util::text::{format_unknown_name_error, normalize_key, normalize_text, strip_bom};

const MAX_CONFIG_FILE_BYTES: u64 = 1 << 20;

/// These settings belong to one server, and must never be sent to another.
const CREDENTIAL_KEYS: [SettingKey; 4] = [API_KEY, API_KEY_FILE, BASIC_AUTH, HEADERS];

/// Values by `SettingKey::file_key`.
pub type FileSettings = Map<String, Value>;

pub fn find_default_config_file() -> Option<PathBuf> {
    let base_directory =
        match read_environment_variable(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" }) {
            Some(path) => PathBuf::from(path),
            None => env::home_dir()?.join(".config"),
        };
    // A relative path would resolve against the working directory, which is untrusted.
    if !base_directory.is_absolute() {
        return None;
    }
    let directory = base_directory.join(env!("CARGO_PKG_NAME"));
    ["config.json", "config.yaml", "config.yml"]
        .iter()
        .map(|name| directory.join(name))
        .find(|path| path.exists())
}

pub fn load_file_settings(path: &Path, profile_name: Option<&str>) -> Result<FileSettings> {
    let mut settings = validate_and_apply_profile(load_config_document(path)?, profile_name)?;
    if let Some(url) = read_environment_variable(URL.environment_variable) {
        remove_credentials_if_url_differs(&url, &mut settings);
    }
    Ok(settings)
}

fn load_config_document(path: &Path) -> Result<Value> {
    if let Ok(metadata) = path.metadata()
        && metadata.len() > MAX_CONFIG_FILE_BYTES
    {
        let byte_count = metadata.len();
        return Err(build_usage_error(format!(
            "has {byte_count} bytes, and a config file may be 1 MiB at most."
        )));
    }
    let text = std::fs::read_to_string(path)
        .map_err(|error| build_usage_error(format!("cannot be read ({error}). It must be a UTF-8 file.")))?;
    let text = strip_bom(&text);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return serde_json::from_str(text)
            .map_err(|error| build_usage_error(format!("not valid JSON: {error}.")));
    }
    parse_yaml(text).map_err(|reason| build_usage_error(format!("not valid YAML: {reason}.")))
}

/// Validates every profile, and merges the one named `selected_name` into the top-level settings.
fn validate_and_apply_profile(document: Value, selected_name: Option<&str>) -> Result<FileSettings> {
    let mut sections = require_mapping(document, "the file")?;
    let profiles = require_mapping(sections.shift_remove("profiles").unwrap_or_default(), "profiles")?;
    let mut settings = validate_and_flatten_sections(sections)?;
    if let Some(name) = selected_name
        && !profiles.contains_key(name)
    {
        let profile_names = profiles.keys().map(String::as_str);
        return Err(build_usage_error(format_unknown_name_error("profile", name, profile_names)));
    }
    for (name, profile) in profiles {
        let profile = validate_and_flatten_sections(require_mapping(profile, &name)?)
            .map_err(|error| error.add_context(format!("profile {name}")))?;
        if selected_name == Some(&name) {
            reject_conflicting_variables(&name, &profile)?;
            merge_profile(&mut settings, profile);
        }
    }
    Ok(settings)
}

/// An environment variable takes precedence, so it would select another Redmine than the profile's,
/// or send that Redmine another server's API key.
fn reject_conflicting_variables(profile_name: &str, profile: &FileSettings) -> Result<()> {
    for key in [URL, API_KEY, API_KEY_FILE] {
        let Some(variable_value) = read_environment_variable(key.environment_variable) else { continue };
        let is_conflict = match profile.get(key.file_key).and_then(Value::as_str) {
            Some(profile_value) => {
                profile_value.trim_end_matches('/') != variable_value.trim_end_matches('/')
            }
            None => has_api_key(profile),
        };
        if is_conflict {
            return Err(build_usage_error(format!(
                "{} contradicts profile {profile_name}. Unset it, or omit --profile.",
                key.environment_variable
            )));
        }
    }
    Ok(())
}

fn merge_profile(settings: &mut FileSettings, profile: FileSettings) {
    if let Some(url) = profile.get(URL.file_key).and_then(Value::as_str) {
        remove_credentials_if_url_differs(url, settings);
    }
    if has_api_key(&profile) {
        settings.shift_remove(API_KEY.file_key);
        settings.shift_remove(API_KEY_FILE.file_key);
    }
    settings.extend(profile);
}

fn has_api_key(settings: &FileSettings) -> bool {
    settings.contains_key(API_KEY.file_key) || settings.contains_key(API_KEY_FILE.file_key)
}

fn remove_credentials_if_url_differs(url: &str, settings: &mut FileSettings) {
    if let Some(file_url) = settings.get(URL.file_key).and_then(Value::as_str)
        && normalize_url(file_url) != normalize_url(url)
    {
        for key in CREDENTIAL_KEYS {
            settings.shift_remove(key.file_key);
        }
    }
}

fn normalize_url(url: &str) -> String {
    normalize_text(url).trim_end_matches('/').to_owned()
}

fn validate_and_flatten_sections(sections: Map<String, Value>) -> Result<FileSettings> {
    let mut settings = FileSettings::new();
    for (section, entries) in sections {
        let entries = match entries {
            Value::Object(entries) => entries,
            Value::Null => continue,
            _ if KEYS.iter().any(|key| key.file_key.starts_with(&format!("{section}."))) => {
                return Err(build_usage_error(format!(
                    "{section} must contain keys and values. Write a colon and an ordinary space between them."
                )));
            }
            _ => return Err(build_unknown_setting_error(&section)),
        };
        for (name, value) in entries {
            let path = format!("{section}.{name}");
            let Some(key) = KEYS.iter().find(|key| normalize_key(key.file_key) == normalize_key(&path))
            else {
                return Err(build_unknown_setting_error(&path));
            };
            if !value.is_null() && value != "" && settings.insert(key.file_key.into(), value).is_some() {
                return Err(build_usage_error(format!("{} is set twice.", key.file_key)));
            }
        }
    }
    Ok(settings)
}

fn build_unknown_setting_error(raw_key: &str) -> Error {
    let redacted_key = redact_inline_value(raw_key);
    let mut message =
        format_unknown_name_error("setting", &redacted_key, KEYS.iter().map(|key| key.file_key));
    if redacted_key != raw_key {
        message += " Write a colon and a space between a key and its value.";
    }
    build_usage_error(message)
}

fn require_mapping(value: Value, name: &str) -> Result<Map<String, Value>> {
    match value {
        Value::Object(entries) => Ok(entries),
        Value::Null => Ok(Map::new()),
        _ => Err(build_usage_error(format!("{} must contain keys and values.", redact_inline_value(name)))),
    }
}
