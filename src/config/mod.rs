//! Settings, loaded and validated at start-up.

mod calendar;
mod connection;
mod environment;
mod file;
mod keys;
mod proxy;
mod sources;
mod value;
mod yaml;

use std::path::{Path, PathBuf};
use std::time::Duration;

use log::LevelFilter;

pub use self::calendar::{CalendarSettings, UserScheduleSettings};
pub use self::connection::ConnectionSettings;
pub use self::keys::KEYS;
pub use self::sources::SettingFlags;
use self::sources::SettingSources;
use self::value::SettingValue;
use crate::util::dates::Clock;
use crate::util::error::Result;
use crate::util::text::normalize_text;

#[cfg_attr(test, derive(Default))]
pub struct Settings {
    pub connection: Option<ConnectionSettings>,
    /// If `None`, the markup is detected from Redmine.
    pub markup: Option<Markup>,
    pub log_level: Option<LevelFilter>,
    /// For one request, including the response body.
    pub request_timeout: Duration,
    /// For one MCP call, including retries.
    pub call_timeout: Duration,
    pub max_retries: u32,
    pub retry_delay: Duration,
    pub max_parallel_requests: usize,
    pub is_read_only: bool,
    /// Toolsets and tool names; empty for the default.
    pub enabled_tools: Vec<String>,
    /// Canonical directories that an MCP client may upload from and save to.
    pub allowed_directories: Vec<PathBuf>,
    pub docs_directory: Option<PathBuf>,
    pub clock: Clock,
    pub calendar: CalendarSettings,
    /// Status names or ids. If `None`, they are inferred from the status names.
    pub dropped_statuses: Option<Vec<String>>,
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Markup {
    Textile,
    Markdown,
}

impl Settings {
    pub fn load_from_sources(flags: &SettingFlags) -> Result<Self> {
        let sources = SettingSources::from_flags(flags)?;
        Ok(Self {
            connection: ConnectionSettings::from_sources(&sources)?,
            markup: sources.parse_setting(keys::MARKUP, parse_markup)?,
            log_level: sources.parse_setting(keys::LOG_LEVEL, parse_log_level)?,
            request_timeout: sources.parse_duration_setting(keys::TIMEOUT, 30_000, 1)?,
            // Clients built on the TypeScript SDK time out after 60 s.
            call_timeout: sources.parse_duration_setting(keys::CALL_TIMEOUT, 54_000, 1)?,
            max_retries: sources.parse_integer_setting(keys::MAX_RETRIES, 3, 0..=10)?,
            retry_delay: sources.parse_duration_setting(keys::RETRY_DELAY, 1000, 0)?,
            max_parallel_requests: sources.parse_integer_setting(keys::PARALLEL_REQUESTS, 6, 1..=32)?
                as usize,
            is_read_only: sources.parse_boolean_setting(keys::READ_ONLY)?,
            enabled_tools: sources.parse_setting(keys::TOOLS, SettingValue::parse_list)?.unwrap_or_default(),
            allowed_directories: sources.parse_setting(keys::FILES, resolve_directories)?.unwrap_or_default(),
            docs_directory: sources.parse_setting(keys::DOCS, SettingValue::parse_path)?,
            clock: Clock { pinned_today: sources.parse_setting(keys::TODAY, SettingValue::parse_date)? },
            calendar: CalendarSettings::from_sources(&sources)?,
            dropped_statuses: sources.parse_setting(keys::DROPPED_STATUSES, parse_dropped_statuses)?,
        })
    }
}

fn parse_markup(setting: &SettingValue) -> Result<Markup> {
    match setting.normalize_scalar().as_str() {
        "textile" => Ok(Markup::Textile),
        "markdown" | "common_mark" | "commonmark" => Ok(Markup::Markdown),
        _ => Err(setting.build_setting_error("must be textile or markdown")),
    }
}

fn parse_dropped_statuses(setting: &SettingValue) -> Result<Vec<String>> {
    let names = setting.parse_list()?;
    Ok(if matches!(&names[..], [name] if normalize_text(name) == "none") { vec![] } else { names })
}

fn parse_log_level(setting: &SettingValue) -> Result<LevelFilter> {
    match setting.normalize_scalar().as_str() {
        "debug" => Ok(LevelFilter::Debug),
        "info" => Ok(LevelFilter::Info),
        "warn" | "warning" => Ok(LevelFilter::Warn),
        "error" => Ok(LevelFilter::Error),
        _ => Err(setting.build_setting_error("must be DEBUG, INFO, WARN or ERROR")),
    }
}

fn resolve_directories(setting: &SettingValue) -> Result<Vec<PathBuf>> {
    let entries = setting.parse_list()?;
    entries.iter().flat_map(std::env::split_paths).map(|path| resolve_directory(setting, &path)).collect()
}

fn resolve_directory(setting: &SettingValue, path: &Path) -> Result<PathBuf> {
    match setting.resolve_path(&path.to_string_lossy()).canonicalize() {
        Ok(directory) if directory.is_dir() => Ok(directory),
        _ => Err(setting.build_setting_error(format!("names {}, which is not a directory", path.display()))),
    }
}
