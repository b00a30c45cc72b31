//! Selects the proxy for a URL from the environment.

use std::net::{IpAddr, Ipv4Addr};

use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use super::environment::read_environment_variable;
use crate::util::error::{Result, build_usage_error};
use crate::util::secret::register_secret;
use crate::util::text::split_list;

/// ureq would use the first proxy variable that is set, regardless of the scheme of `uri`.
pub fn load_proxy_from_environment(uri: &Uri) -> Result<Option<Proxy>> {
    let variable_names = match uri.scheme_str() {
        Some("https") => ["https_proxy", "HTTPS_PROXY"],
        // A proxy would send the API key to another machine unencrypted.
        _ if is_loopback(uri) => return Ok(None),
        _ => ["http_proxy", "HTTP_PROXY"],
    };
    if let Some((_, no_proxy)) = read_first_set_variable(["no_proxy", "NO_PROXY"])
        && split_list(&no_proxy).any(|entry| matches_no_proxy_entry(uri, entry))
    {
        return Ok(None);
    }
    let Some((name, address)) = read_first_set_variable(variable_names) else { return Ok(None) };
    match Proxy::new(address.trim()) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            register_secret(proxy.password().unwrap_or_default());
            Ok(Some(proxy))
        }
        _ => Err(build_usage_error(format!(
            "{name} must be an address such as http://proxy.example.com:8080."
        ))),
    }
}

/// Returns the name and value of the first variable that is set.
fn read_first_set_variable(names: [&str; 2]) -> Option<(&str, String)> {
    names.into_iter().find_map(|name| Some((name, read_environment_variable(name)?)))
}

pub fn normalize_host(uri: &Uri) -> String {
    uri.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase()
}

pub fn is_loopback(uri: &Uri) -> bool {
    let host = normalize_host(uri);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Follows curl's `NO_PROXY` syntax: `*`, a domain with its subdomains, an IP address, or an IPv4 network.
fn matches_no_proxy_entry(uri: &Uri, entry: &str) -> bool {
    let host = normalize_host(uri);
    if let Some((network, prefix_length)) = entry.split_once('/') {
        let host_prefix = parse_network_prefix(&host, prefix_length);
        return host_prefix.is_some() && host_prefix == parse_network_prefix(network, prefix_length);
    }
    let default_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    let port_suffix = format!(":{}", uri.port_u16().unwrap_or(default_port));
    let domain =
        entry.strip_suffix(&port_suffix).unwrap_or(entry).trim_start_matches(['*', '.']).to_ascii_lowercase();
    entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
}

/// Returns the first `prefix_length` bits of an IPv4 `address`.
fn parse_network_prefix(address: &str, prefix_length: &str) -> Option<u64> {
    let address_bits = u64::from(address.parse::<Ipv4Addr>().ok()?.to_bits());
    Some(address_bits >> 32_u32.checked_sub(prefix_length.parse().ok()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_excluded(url: &str, entry: &str) -> bool {
        matches_no_proxy_entry(&url.parse().unwrap(), entry)
    }

    #[test]
    fn matches_no_proxy_entry_accepts_wildcard_domain_port_and_network() {
        for entry in ["*", "example.com", ".Example.com", "*.example.com", "redmine.example.com:443"] {
            assert!(is_excluded("https://redmine.example.com", entry), "{entry}");
        }
        assert!(!is_excluded("https://notexample.com", "example.com"));
        assert!(is_excluded("https://127.1.2.3", "127.0.0.0/8"));
        assert!(!is_excluded("https://127.1.2.3", "127.0.0.0/16"));
    }
}
