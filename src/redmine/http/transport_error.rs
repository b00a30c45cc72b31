//! Classifies transport failures: whether Redmine may have received the request, and whether a retry may succeed.

use std::io::{self, ErrorKind};
use std::time::Duration;

use rustls::{AlertDescription, CertificateError};

use super::response::MAX_RESPONSE_BYTES;
use crate::util::error::{Error, ErrorCategory, ErrorCause};
use crate::util::files::build_io_error_mapper;

/// The failure of a request that produced no complete response.
pub struct TransportError {
    pub error: Error,
    /// `false` only if Redmine cannot have received the complete request.
    pub may_have_been_received: bool,
    /// The connection was refused or dropped, so a retry may succeed.
    pub is_transient: bool,
}

impl TransportError {
    pub(super) fn from_unsent(error: Error) -> Self {
        Self { error, may_have_been_received: false, is_transient: false }
    }

    fn from_possibly_sent(error: Error) -> Self {
        Self { error, may_have_been_received: true, is_transient: false }
    }

    fn mark_transient(self) -> Self {
        Self { is_transient: true, ..self }
    }
}

/// `phase` is an adverbial phrase for the message, such as "before a response arrived".
pub fn classify_transport_error(error: &ureq::Error, timeout: Duration, phase: &str) -> TransportError {
    match error {
        ureq::Error::Io(io_error) => classify_io_error(io_error, phase),
        ureq::Error::Timeout(_) => {
            TransportError::from_possibly_sent(ErrorCategory::Timeout.build_error(format!(
                "Redmine stalled: {} ms passed {phase}. Try again, or raise LYCHEE_REDMINE_TIMEOUT.",
                timeout.as_millis()
            )))
        }
        ureq::Error::Decompress(..) => {
            let error = build_network_error("The compressed response is cut off or corrupt. Try again.");
            TransportError::from_possibly_sent(error).mark_transient()
        }
        ureq::Error::Rustls(tls_error) => TransportError::from_unsent(build_tls_error(tls_error)),
        ureq::Error::ConnectProxyFailed(reason) => TransportError::from_unsent(build_network_error(format!(
            "The proxy refused to connect ({reason}). Check HTTPS_PROXY and NO_PROXY."
        ))),
        _ => TransportError::from_possibly_sent(build_network_error(format!(
            "The request to Redmine failed {phase}: {error}."
        ))),
    }
}

fn classify_io_error(io_error: &io::Error, phase: &str) -> TransportError {
    if let Some(tls_error) = io_error.get_ref().and_then(|inner| inner.downcast_ref()) {
        return TransportError::from_possibly_sent(build_tls_error(tls_error));
    }
    match io_error.kind() {
        ErrorKind::FileTooLarge => TransportError::from_possibly_sent(ErrorCategory::Server.build_error(
            format!("The response is over the limit of {} MiB. Request less data.", MAX_RESPONSE_BYTES >> 20),
        )),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            TransportError::from_possibly_sent(build_io_error_mapper("save the file")(io_error.kind().into()))
        }
        ErrorKind::ConnectionRefused => {
            TransportError::from_unsent(build_unreachable_error(io_error)).mark_transient()
        }
        ErrorKind::UnexpectedEof
        | ErrorKind::ConnectionReset
        | ErrorKind::ConnectionAborted
        | ErrorKind::BrokenPipe => {
            let error = build_network_error(format!("The connection was closed {phase}. Try again."));
            TransportError::from_possibly_sent(error).mark_transient()
        }
        _ => TransportError::from_possibly_sent(build_unreachable_error(io_error)),
    }
}

fn build_network_error(message: impl Into<String>) -> Error {
    ErrorCategory::Network.build_error(message)
}

fn build_unreachable_error(io_error: &io::Error) -> Error {
    build_network_error(format!(
        "Redmine cannot be reached ({io_error}). Check LYCHEE_REDMINE_URL and any proxy or VPN."
    ))
}

fn build_tls_error(error: &rustls::Error) -> Error {
    build_network_error(format!("TLS failed: {error}. {}", get_tls_error_hint(error)))
        .with_cause(ErrorCause::Tls)
}

fn get_tls_error_hint(error: &rustls::Error) -> &'static str {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    use rustls::Error::{AlertReceived, General, InconsistentKeys, InvalidCertificate, PeerIncompatible};
    match error {
        InvalidCertificate(error) => get_certificate_error_hint(error),
        General(_) => get_certificate_error_hint(&CertificateError::UnknownIssuer),
        AlertReceived(InsufficientSecurity | ProtocolVersion) | PeerIncompatible(_) => {
            "The server's TLS is too old. It needs TLS 1.3, or 1.2 with ECDHE and AES-GCM or ChaCha20 ciphers."
        }
        // TLS 1.2 uses the same alert for both causes.
        AlertReceived(HandshakeFailure) => {
            "Either the server has only old ciphers, and needs ECDHE with AES-GCM or ChaCha20, or it requires \
             LYCHEE_REDMINE_CLIENT_CERT and LYCHEE_REDMINE_CLIENT_KEY."
        }
        AlertReceived(_) | InconsistentKeys(_) => {
            "If the server requires a client certificate, check LYCHEE_REDMINE_CLIENT_CERT and LYCHEE_REDMINE_CLIENT_KEY."
        }
        _ => "Check that this port speaks HTTPS.",
    }
}

fn get_certificate_error_hint(error: &CertificateError) -> &'static str {
    use CertificateError::*;
    const MISSING_SAN_HINT: &str = "The certificate has no subject alternative name. Put the server's own certificate \
                                 in LYCHEE_REDMINE_CA_FILE, or have it reissued with one.";
    match error {
        NotValidForNameContext { presented, .. } if presented.is_empty() => MISSING_SAN_HINT,
        Other(other) if matches!(other.0.downcast_ref(), Some(webpki::Error::UnsupportedCertVersion)) => {
            MISSING_SAN_HINT
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "Use the host name that the certificate names in LYCHEE_REDMINE_URL."
        }
        Expired | ExpiredContext { .. } => "The server needs a new certificate.",
        NotValidYet | NotValidYetContext { .. } => "Check this machine's clock.",
        _ => {
            "Set LYCHEE_REDMINE_CA_FILE to your CA's certificate, or to the server's own if it is self-signed."
        }
    }
}
