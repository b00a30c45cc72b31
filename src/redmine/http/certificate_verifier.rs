//! Verifies a server's certificate against the configured CA file.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct};

use super::certificate::Certificate;

/// Accepts a chain that ends at a certificate in the CA file, or a pinned certificate: one that is itself in the file.
#[derive(Debug)]
pub struct CaFileVerifier {
    chain_verifier: Arc<WebPkiServerVerifier>,
    trusted_certificates: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

impl CaFileVerifier {
    pub fn new(
        trusted: &[CertificateDer<'static>],
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, rustls::Error> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chain_verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|error| rustls::Error::General(format!("the CA file is unusable: {error}")))?;
        Ok(Self { chain_verifier, trusted_certificates: trusted.to_vec(), provider })
    }

    fn parse_pinned_certificate<'a>(&self, presented: &'a CertificateDer) -> Option<Certificate<'a>> {
        if self.trusted_certificates.contains(presented) { Certificate::from_der(presented) } else { None }
    }

    /// webpki cannot verify a handshake signature with a version 1 certificate, so its raw public key is used.
    fn parse_pinned_v1_certificate<'a>(&self, presented: &'a CertificateDer) -> Option<Certificate<'a>> {
        self.parse_pinned_certificate(presented).filter(|pinned| pinned.is_version_1)
    }
}

impl ServerCertVerifier for CaFileVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(pinned) = self.parse_pinned_certificate(presented) else {
            return self.chain_verifier.verify_server_cert(presented, intermediates, name, ocsp, now);
        };
        if (now.as_secs() as i64) < pinned.not_before.as_second() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() as i64 > pinned.not_after.as_second() {
            return Err(CertificateError::Expired.into());
        }
        if !pinned.has_common_name(&name.to_str()) {
            let parsed =
                ParsedCertificate::try_from(presented).map_err(|_| CertificateError::NotValidForName)?;
            rustls::client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(pinned) = self.parse_pinned_v1_certificate(certificate) else {
            return self.chain_verifier.verify_tls12_signature(message, certificate, signature);
        };
        let key = webpki::RawPublicKeyEntity::try_from(&pinned.public_key)
            .map_err(|_| CertificateError::BadEncoding)?;
        let schemes = self.provider.signature_verification_algorithms.mapping.iter();
        let mut algorithms =
            schemes.filter(|(scheme, _)| *scheme == signature.scheme).flat_map(|(_, algorithms)| *algorithms);
        if algorithms
            .any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok())
        {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.parse_pinned_v1_certificate(certificate) {
            Some(pinned) => verify_tls13_signature_with_raw_key(
                message,
                &pinned.public_key,
                signature,
                &self.provider.signature_verification_algorithms,
            ),
            None => self.chain_verifier.verify_tls13_signature(message, certificate, signature),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.chain_verifier.supported_verify_schemes()
    }
}
