//! A TLS connector for ureq, whose built-in connector cannot trust a self-signed server certificate.

use std::io::{Read, Write};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use super::certificate_verifier::CaFileVerifier;
use crate::config::ConnectionSettings;

#[derive(Debug)]
pub struct TlsConnector {
    trusted_certificates: Vec<CertificateDer<'static>>,
    client_identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
    /// Built lazily, because loading the system trust store takes milliseconds.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl TlsConnector {
    pub fn new(connection: &ConnectionSettings) -> Self {
        let client_identity =
            connection.client_identity.as_ref().map(|(chain, key)| (chain.clone(), key.clone_key()));
        Self {
            trusted_certificates: connection.trusted_certificates.clone(),
            client_identity,
            config: OnceLock::new(),
        }
    }

    fn build_config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let verifier: Arc<dyn ServerCertVerifier> = if self.trusted_certificates.is_empty() {
            Arc::new(rustls_platform_verifier::Verifier::new(provider)?)
        } else {
            Arc::new(CaFileVerifier::new(&self.trusted_certificates, provider)?)
        };
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        Ok(Arc::new(match &self.client_identity {
            Some((chain, key)) => builder.with_client_auth_cert(chain.clone(), key.clone_key())?,
            None => builder.with_no_client_auth(),
        }))
    }
}

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Either<In, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        tcp_transport: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(tcp_transport) = tcp_transport else { return Ok(None) };
        if !details.needs_tls() || tcp_transport.is_tls() {
            return Ok(Some(Either::A(tcp_transport)));
        }
        let config = self.config.get_or_init(|| self.build_config()).clone()?;
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|_| ureq::Error::Tls("the host name is not valid"))?;
        let mut connection = ClientConnection::new(config, name)?;
        let mut socket = TransportAdapter::new(tcp_transport.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers =
            LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { buffers, stream: Box::new(StreamOwned::new(connection, socket)) })))
    }
}

pub struct TlsTransport {
    buffers: LazyBuffers,
    stream: Box<StreamOwned<ClientConnection, TransportAdapter>>,
}

impl std::fmt::Debug for TlsTransport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("TlsTransport")
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, byte_count: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..byte_count])?;
        // rustls reports a failed write only at the next flush.
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let byte_count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(byte_count);
        Ok(byte_count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
