//! The name of each setting in the config file, in the environment and on the command line.

/// `environment_variable` and `flag` are empty for a setting that lacks them.
#[derive(Clone, Copy)]
pub struct SettingKey {
    pub file_key: &'static str,
    pub environment_variable: &'static str,
    pub flag: &'static str,
}

macro_rules! keys {
    ($($name:ident = $file_key:literal, $variable:literal, $flag:literal;)*) => {
        $(pub const $name: SettingKey = SettingKey { file_key: $file_key, environment_variable: $variable, flag: $flag };)*
        pub const KEYS: &[SettingKey] = &[$($name),*];
    };
}

keys! {
    URL = "lycheeRedmine.url", "LYCHEE_REDMINE_URL", "";
    API_KEY = "lycheeRedmine.apiKey", "LYCHEE_REDMINE_API_KEY", "";
    API_KEY_FILE = "lycheeRedmine.apiKeyFile", "LYCHEE_REDMINE_API_KEY_FILE", "";
    CA_FILE = "lycheeRedmine.caFile", "LYCHEE_REDMINE_CA_FILE", "";
    CLIENT_CERT = "lycheeRedmine.clientCert", "LYCHEE_REDMINE_CLIENT_CERT", "";
    CLIENT_KEY = "lycheeRedmine.clientKey", "LYCHEE_REDMINE_CLIENT_KEY", "";
    BASIC_AUTH = "lycheeRedmine.basicAuth", "LYCHEE_REDMINE_BASIC_AUTH", "";
    HEADERS = "lycheeRedmine.headers", "LYCHEE_REDMINE_HEADERS", "";
    ALLOW_HTTP = "lycheeRedmine.allowHttp", "LYCHEE_REDMINE_ALLOW_HTTP", "";
    MARKUP = "lycheeRedmine.markup", "", "";
    LOG_LEVEL = "server.logLevel", "LOG_LEVEL", "";
    TIMEOUT = "server.timeout", "LYCHEE_REDMINE_TIMEOUT", "";
    CALL_TIMEOUT = "server.callTimeout", "LYCHEE_REDMINE_CALL_TIMEOUT", "";
    MAX_RETRIES = "server.retryMaxAttempts", "LYCHEE_REDMINE_RETRY_MAX_ATTEMPTS", "";
    RETRY_DELAY = "server.retryBaseDelay", "LYCHEE_REDMINE_RETRY_BASE_DELAY", "";
    PARALLEL_REQUESTS = "server.parallelRequests", "", "";
    READ_ONLY = "server.readOnly", "LYCHEE_REDMINE_READ_ONLY", "read-only";
    TOOLS = "server.tools", "LYCHEE_REDMINE_TOOLS", "tools";
    FILES = "server.files", "LYCHEE_REDMINE_FILES", "files";
    DOCS = "memoryBank.docs", "MEMORY_BANK_ROOT", "docs";
    TODAY = "calendar.today", "LYCHEE_REDMINE_TODAY", "";
    NON_WORKING_DAYS = "calendar.nonWorkingDays", "", "";
    HOLIDAYS = "calendar.holidays", "LYCHEE_REDMINE_HOLIDAYS", "";
    HOURS_PER_DAY = "calendar.hoursPerDay", "", "";
    USER_SCHEDULES = "calendar.people", "", "";
    DROPPED_STATUSES = "planning.droppedStatuses", "LYCHEE_REDMINE_DROPPED_STATUSES", "";
}

/// Removes everything after the first separator in `key`. That part is a value and may be a credential,
/// because YAML parses `{apiKey:abc}` as a single key.
pub fn redact_inline_value(key: &str) -> String {
    match key.split_once([':', '：', '=', ' ', '\u{3000}']) {
        Some((name, _)) => format!("{name}…"),
        None => key.to_owned(),
    }
}
