//! The settings for connecting to one Redmine: its URL, credentials, certificates and proxy.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Map, Value};
use ureq::http::{HeaderName, HeaderValue, Uri};

use super::keys;
use super::proxy::{is_loopback, load_proxy_from_environment, normalize_host};
use super::sources::SettingSources;
use super::value::SettingValue;
use crate::util::error::{Error, Result, build_usage_error};
use crate::util::secret::{self, Secret};
use crate::util::text::{normalize_width, strip_bom};

/// A client certificate chain and its private key.
type ClientIdentity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

pub struct ConnectionSettings {
    /// Includes any base path, and has no trailing slash.
    pub url: String,
    /// The API key and any gateway credentials.
    pub headers: Vec<(HeaderName, Secret)>,
    /// If empty, the system trust store is used.
    pub trusted_certificates: Vec<CertificateDer<'static>>,
    pub client_identity: Option<ClientIdentity>,
    pub proxy: Option<ureq::Proxy>,
}

/// Whether a URL may use `http` for a host other than loopback.
#[derive(Clone, Copy, PartialEq)]
enum HttpPolicy {
    LoopbackOnly,
    AnyHost,
}

impl ConnectionSettings {
    /// Returns `None` if neither a URL nor an API key is set.
    pub(super) fn from_sources(sources: &SettingSources) -> Result<Option<Self>> {
        let (url_setting, api_key) = match (sources.find_setting(keys::URL), load_api_key(sources)?) {
            (Some(url_setting), Some(api_key)) => (url_setting, api_key),
            (None, None) => return Ok(None),
            (None, Some(_)) => {
                return Err(build_usage_error("LYCHEE_REDMINE_URL is not set. Set it to Redmine's address."));
            }
            (Some(_), None) => {
                return Err(build_usage_error(
                    "LYCHEE_REDMINE_API_KEY is not set for this URL. The key is on Redmine's \"My account\" page. \
                     A key in a config file is sent only to the URL in that file.",
                ));
            }
        };
        let url = normalize_width(&url_setting.parse_string()?).trim().trim_end_matches('/').to_owned();
        let http_policy = if sources.parse_boolean_setting(keys::ALLOW_HTTP)? {
            HttpPolicy::AnyHost
        } else {
            HttpPolicy::LoopbackOnly
        };
        let uri =
            parse_base_url(&url, http_policy).map_err(|reason| url_setting.build_setting_error(reason))?;

        let mut headers = vec![(HeaderName::from_static("x-redmine-api-key"), api_key)];
        headers.extend(sources.parse_setting(keys::BASIC_AUTH, build_basic_auth_header)?);
        headers.extend(sources.parse_setting(keys::HEADERS, parse_extra_headers)?.unwrap_or_default());

        Ok(Some(Self {
            url,
            headers,
            client_identity: load_client_identity(sources)?,
            trusted_certificates: sources
                .parse_setting(keys::CA_FILE, load_certificates)?
                .unwrap_or_default(),
            proxy: load_proxy_from_environment(&uri)?,
        }))
    }
}

fn parse_base_url(url: &str, http_policy: HttpPolicy) -> Result<Uri, &'static str> {
    const INVALID_URL_MESSAGE: &str =
        "must be an address such as https://redmine.example.com or https://example.com/redmine";
    let uri: Uri = url.parse().map_err(|_| INVALID_URL_MESSAGE)?;
    if url.contains('@') {
        return Err("must not contain a user name or password; use LYCHEE_REDMINE_BASIC_AUTH");
    }
    if url.contains(['?', '#']) || normalize_host(&uri).is_empty() {
        return Err(INVALID_URL_MESSAGE);
    }
    match uri.scheme_str() {
        Some("https") => Ok(uri),
        Some("http") if http_policy == HttpPolicy::AnyHost || is_loopback(&uri) => Ok(uri),
        Some("http") => Err("must use HTTPS, or the API key would be sent unencrypted. \
                             To accept that, set LYCHEE_REDMINE_ALLOW_HTTP=true"),
        _ => Err(INVALID_URL_MESSAGE),
    }
}

fn load_api_key(sources: &SettingSources) -> Result<Option<Secret>> {
    let (text, setting) =
        match (sources.find_setting(keys::API_KEY), sources.find_setting(keys::API_KEY_FILE)) {
            (None, None) => return Ok(None),
            (Some(key), Some(file)) if key.is_from_config_file() == file.is_from_config_file() => {
                return Err(
                    key.build_setting_error(format!("and {} are both set; keep one", file.source_name))
                );
            }
            // The environment takes precedence over the config file.
            (Some(key), Some(file)) if key.is_from_config_file() => (read_setting_file(&file)?, file),
            (Some(key), _) => (key.parse_string()?, key),
            (None, Some(file)) => (read_setting_file(&file)?, file),
        };
    let api_key = normalize_width(&text).trim().to_owned();
    if api_key.is_empty() || !api_key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(setting
            .build_setting_error("must contain the key alone, as Redmine's \"My account\" page shows it"));
    }
    secret::register_secret(&api_key);
    Ok(Some(Secret::new(api_key)))
}

fn build_basic_auth_header(setting: &SettingValue) -> Result<(HeaderName, Secret)> {
    let credentials = setting.parse_string()?;
    let (_, password) =
        credentials.split_once(':').ok_or_else(|| setting.build_setting_error("must be user:password"))?;
    let encoded = BASE64_STANDARD.encode(&credentials);
    secret::register_secret(password);
    secret::register_secret(&encoded);
    Ok((ureq::http::header::AUTHORIZATION, Secret::new(format!("Basic {encoded}"))))
}

fn parse_extra_headers(setting: &SettingValue) -> Result<Vec<(HeaderName, Secret)>> {
    let entries: Map<String, Value> = match &setting.value {
        Value::Object(entries) => entries.clone(),
        _ => serde_json::from_str(&setting.parse_string()?)
            .map_err(|_| build_invalid_headers_error(setting))?,
    };
    entries
        .iter()
        .map(|(name, value)| parse_header(name, value).ok_or_else(|| build_invalid_headers_error(setting)))
        .collect()
}

fn build_invalid_headers_error(setting: &SettingValue) -> Error {
    setting.build_setting_error(r#"must be an object of header names and text, such as {"X-Token":"abc"}"#)
}

fn parse_header(name: &str, value: &Value) -> Option<(HeaderName, Secret)> {
    let value = value.as_str().filter(|value| HeaderValue::from_str(value).is_ok())?;
    if is_credential_header(name, value) {
        secret::register_secret(value);
        // The token may also appear without a scheme such as `Bearer`.
        secret::register_secret(value.split_once(' ').map_or(value, |(_, token)| token));
    }
    Some((name.parse().ok()?, Secret::new(value.to_owned())))
}

/// `X-Env: production` is not a credential, and masking its value would corrupt every text that contains the word.
fn is_credential_header(name: &str, value: &str) -> bool {
    const CREDENTIAL_HEADER_SUFFIXES: [&str; 13] = [
        "assertion",
        "auth",
        "authorization",
        "cookie",
        "credential",
        "credentials",
        "jwt",
        "key",
        "password",
        "secret",
        "session",
        "signature",
        "token",
    ];
    let name = name.to_ascii_lowercase();
    CREDENTIAL_HEADER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || value.split(|character: char| !character.is_ascii_alphanumeric()).any(secret::is_probable_token)
}

/// The error omits the path, because users sometimes assign the key itself to the setting for its file.
fn read_setting_file(setting: &SettingValue) -> Result<String> {
    let text = std::fs::read_to_string(setting.parse_path()?).map_err(|error| {
        let base = if setting.is_from_config_file() {
            "the config file's directory"
        } else {
            "the working directory"
        };
        setting.build_setting_error(format!(
            "must name a text file, which cannot be read ({error}). A relative path starts at {base}"
        ))
    })?;
    Ok(strip_bom(&text).to_owned())
}

fn load_client_identity(sources: &SettingSources) -> Result<Option<ClientIdentity>> {
    match (sources.find_setting(keys::CLIENT_CERT), sources.find_setting(keys::CLIENT_KEY)) {
        // One PEM file may contain both the certificate and the key.
        (Some(certificate), key) => Ok(Some((
            load_certificates(&certificate)?,
            load_private_key(key.as_ref().unwrap_or(&certificate))?,
        ))),
        (None, Some(key)) => Err(key.build_setting_error("needs LYCHEE_REDMINE_CLIENT_CERT to be set too")),
        (None, None) => Ok(None),
    }
}

fn load_certificates(setting: &SettingValue) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read_setting_file(setting)?;
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(setting.build_setting_error("names a file without a PEM certificate")),
    }
}

fn load_private_key(setting: &SettingValue) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(read_setting_file(setting)?.as_bytes())
        .map_err(|_| setting.build_setting_error("names a file without an unencrypted PEM private key"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_base_url_rejects_http_unless_loopback_or_allowed() {
        for url in
            ["http://localhost:3000", "http://127.0.0.1/redmine", "http://[::1]:80", "https://example.com"]
        {
            assert!(parse_base_url(url, HttpPolicy::LoopbackOnly).is_ok(), "{url}");
        }
        for url in
            ["http://example.com", "http://localhost.example.com", "https://a:b@example.com", "example.com"]
        {
            assert!(parse_base_url(url, HttpPolicy::LoopbackOnly).is_err(), "{url}");
        }
        assert!(parse_base_url("http://example.com", HttpPolicy::AnyHost).is_ok());
    }
}
