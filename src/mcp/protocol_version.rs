//! The supported protocol versions. Each request selects its version, so one process can serve several.

use serde_json::{Map, Value, json};

use super::frames::{JsonRpcError, UNSUPPORTED_VERSION};

pub const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID_KEY: &str = "io.modelcontextprotocol/subscriptionId";
const PROTOCOL_VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CLIENT_CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// A date in ISO 8601 format, so versions are ordered lexicographically.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct ProtocolVersion(pub &'static str);

/// Adds annotations, completion and progress messages.
pub const VERSION_2025_03_26: ProtocolVersion = ProtocolVersion("2025-03-26");
/// Omits the `id` of a response if it cannot be parsed from the request.
pub const VERSION_2025_11_25: ProtocolVersion = ProtocolVersion("2025-11-25");
/// Has no `initialize`: each request names its version.
pub const STATELESS_VERSION: ProtocolVersion = ProtocolVersion("2026-07-28");
const HANDSHAKE_VERSIONS: [ProtocolVersion; 4] =
    [ProtocolVersion("2024-11-05"), VERSION_2025_03_26, ProtocolVersion("2025-06-18"), VERSION_2025_11_25];

impl ProtocolVersion {
    /// Returns the version for the response to `initialize`.
    pub fn negotiate_version(requested_version: &str) -> Self {
        HANDSHAKE_VERSIONS
            .into_iter()
            .find(|version| version.0 == requested_version)
            .unwrap_or(VERSION_2025_11_25)
    }

    /// `None` for a request that relies on an earlier `initialize`.
    pub fn from_request_params(params: &Map<String, Value>) -> Result<Option<Self>, JsonRpcError> {
        let metadata = params.get("_meta").unwrap_or(&Value::Null);
        match metadata.get(PROTOCOL_VERSION_KEY) {
            None => Ok(None),
            Some(version) if !version.is_string() => {
                Err(JsonRpcError::build_invalid_params(format!("{PROTOCOL_VERSION_KEY} must be a string.")))
            }
            Some(version) if version != STATELESS_VERSION.0 => Err(JsonRpcError {
                data: Some(json!({"supported": [STATELESS_VERSION.0], "requested": version})),
                ..JsonRpcError::new(UNSUPPORTED_VERSION, "Unsupported protocol version")
            }),
            Some(_) if metadata[CLIENT_CAPABILITIES_KEY].is_object() => Ok(Some(STATELESS_VERSION)),
            Some(_) => {
                Err(JsonRpcError::build_invalid_params(format!("`_meta` needs {CLIENT_CAPABILITIES_KEY}.")))
            }
        }
    }

    pub fn build_missing_version_error() -> JsonRpcError {
        JsonRpcError::build_invalid_params(format!(
            "Send `initialize` first, or {PROTOCOL_VERSION_KEY} in `_meta`."
        ))
    }
}
