//! TLS certificates generated at test time.

use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tempfile::{NamedTempFile, TempPath};

pub struct TlsIdentity {
    params: CertificateParams,
    pub certificate: Certificate,
    pub key: KeyPair,
}

impl TlsIdentity {
    pub fn new(
        names: &[&str],
        issuer: Option<&Self>,
        customize_params: impl FnOnce(&mut CertificateParams),
    ) -> Self {
        let mut params =
            CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, *names.first().unwrap_or(&"localhost"));
        customize_params(&mut params);
        let key = KeyPair::generate().unwrap();
        let certificate = match issuer {
            Some(issuer) => params.signed_by(&key, &Issuer::from_params(&issuer.params, &issuer.key)),
            None => params.self_signed(&key),
        };
        Self { certificate: certificate.unwrap(), params, key }
    }

    /// A self-signed CA certificate, as `openssl req -x509` generates.
    pub fn build_self_signed(names: &[&str]) -> Self {
        Self::new(names, None, |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
    }

    pub fn write_pem_file(&self) -> TempPath {
        write_temp_file(&self.certificate.pem())
    }

    pub fn build_server_config(&self, client_ca: Option<&Self>) -> Arc<ServerConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = client_ca.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(authority.certificate.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let chain = vec![self.certificate.der().clone()];
        let key = self.key.serialize_der().try_into().unwrap();
        Arc::new(builder.with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap())
    }
}

pub fn write_temp_file(text: &str) -> TempPath {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&file, text).unwrap();
    file
}
