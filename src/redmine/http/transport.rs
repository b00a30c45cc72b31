//! The ureq agent, and the limit on concurrent requests.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use ureq::http::{self, HeaderValue, header};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, SendBody};

use super::cancellation::CancellableConnector;
use super::request::{HttpRequest, Method, RequestBody, UploadContent};
use super::response::{HttpResponse, MAX_RESPONSE_BYTES};
use super::tls::TlsConnector;
use super::transport_error::{TransportError, classify_transport_error};
use crate::config::ConnectionSettings;
use crate::util::parallel::lock_mutex;

pub struct HttpTransport<'a> {
    connection: &'a ConnectionSettings,
    agent: Agent,
    /// A semaphore that limits concurrent requests, however deeply the callers' threads are nested.
    available_permits: Mutex<usize>,
    permit_released: Condvar,
}

impl<'a> HttpTransport<'a> {
    pub fn new(connection: &'a ConnectionSettings, parallel_requests: usize) -> Self {
        let config = Agent::config_builder()
            // On a redirect, ureq would send the API key to another host, and change a POST to a GET.
            .max_redirects(0)
            .http_status_as_error(false)
            .proxy(connection.proxy.clone())
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections(parallel_requests)
            .max_idle_connections_per_host(parallel_requests)
            // Gateways drop an idle connection after a minute or more.
            .max_idle_age(Duration::from_secs(50))
            .max_response_header_size(32 << 10)
            .input_buffer_size(32 << 10)
            .output_buffer_size(16 << 10)
            .build();
        let connector =
            ().chain(ConnectProxyConnector::default())
                .chain(TcpConnector::default())
                .chain(CancellableConnector)
                .chain(TlsConnector::new(connection));
        let agent = Agent::with_parts(config, connector, DefaultResolver::default());
        Self {
            connection,
            agent,
            available_permits: Mutex::new(parallel_requests),
            permit_released: Condvar::new(),
        }
    }

    /// Blocks until a permit is available. Compute the timeout afterwards, so that the wait cannot extend a call.
    pub fn acquire_permit(&self) -> RequestPermit<'_> {
        let permits =
            self.permit_released.wait_while(lock_mutex(&self.available_permits), |count| *count == 0);
        *permits.unwrap_or_else(PoisonError::into_inner) -= 1;
        RequestPermit(self)
    }
}

pub struct RequestPermit<'a>(&'a HttpTransport<'a>);

impl Drop for RequestPermit<'_> {
    fn drop(&mut self) {
        *lock_mutex(&self.0.available_permits) += 1;
        self.0.permit_released.notify_one();
    }
}

impl RequestPermit<'_> {
    pub fn execute_request(
        self,
        request: &HttpRequest,
        timeout: Duration,
    ) -> Result<HttpResponse, TransportError> {
        let mut body_was_read = false;
        let response = self.send_request(request, timeout, &mut body_was_read).map_err(|error| {
            let failure = classify_transport_error(&error, timeout, "before a response arrived");
            // A request is incomplete until its body has been read.
            let has_body = !matches!(request.body, RequestBody::Empty);
            TransportError {
                may_have_been_received: if has_body { body_was_read } else { failure.may_have_been_received },
                ..failure
            }
        })?;
        read_response(response, request.output_file).map_err(|error| {
            let failure = classify_transport_error(
                &error.into(),
                timeout,
                "in the middle of the response, which is cut off",
            );
            TransportError { may_have_been_received: true, ..failure }
        })
    }

    fn send_request(
        &self,
        request: &HttpRequest,
        timeout: Duration,
        body_was_read: &mut bool,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let HttpTransport { connection, agent, .. } = self.0;
        let url = format!("{}{}", connection.url, request.target.build_path_and_query());
        let mut builder = http::Request::builder().method(request.method.clone()).uri(url);
        for (name, secret) in &connection.headers {
            let mut value = HeaderValue::from_str(secret.expose_secret()).map_err(http::Error::from)?;
            value.set_sensitive(true);
            builder = builder.header(name, value);
        }
        let (content_type, length, source): (_, _, Box<dyn Read>) = match request.body {
            RequestBody::Empty => return run_request(agent, builder.body(SendBody::none())?, timeout),
            RequestBody::Json(ref bytes) => {
                ("application/json", bytes.len() as u64, Box::new(bytes.as_slice()))
            }
            RequestBody::Upload(UploadContent::InMemory(bytes), length) => {
                ("application/octet-stream", length, Box::new(bytes.as_slice()))
            }
            RequestBody::Upload(UploadContent::OnDisk(file), length) => {
                let mut file: &File = file;
                file.rewind()?;
                ("application/octet-stream", length, Box::new(file.take(length)))
            }
        };
        let builder =
            builder.header(header::CONTENT_TYPE, content_type).header(header::CONTENT_LENGTH, length);
        let mut reader = TrackingReader { source, was_read: body_was_read };
        run_request(agent, builder.body(SendBody::from_reader(&mut reader))?, timeout)
    }
}

fn run_request(
    agent: &Agent,
    request: http::Request<SendBody>,
    timeout: Duration,
) -> Result<http::Response<ureq::Body>, ureq::Error> {
    let is_write = request.method() != Method::GET;
    let mut config = agent.configure_request(request).timeout_global(Some(timeout));
    if is_write {
        // A write cannot be retried safely, so it avoids an idle connection that the server may be about to close.
        config = config.max_idle_age(Duration::from_secs(1));
    }
    agent.run(config.build())
}

struct TrackingReader<'a> {
    source: Box<dyn Read + 'a>,
    was_read: &'a mut bool,
}

impl Read for TrackingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        *self.was_read = true;
        self.source.read(buffer)
    }
}

fn read_response(
    response: http::Response<ureq::Body>,
    output_file: Option<(&File, u64)>,
) -> io::Result<HttpResponse> {
    let (parts, body) = response.into_parts();
    let content_length = body.content_length().unwrap_or(0);
    let mut response =
        HttpResponse { status: parts.status.as_u16(), headers: parts.headers, body: Vec::new() };
    match output_file {
        Some((mut file, length)) if response.is_success() => {
            file.rewind()?;
            file.set_len(0)?;
            // One byte more than expected lets the caller detect a length mismatch.
            io::copy(&mut body.into_reader().take(length + 1), &mut file)?;
        }
        _ if content_length > MAX_RESPONSE_BYTES => return Err(ErrorKind::FileTooLarge.into()),
        _ => {
            response.body.reserve(content_length as usize);
            let byte_count =
                body.into_reader().take(MAX_RESPONSE_BYTES + 1).read_to_end(&mut response.body)?;
            if byte_count as u64 > MAX_RESPONSE_BYTES {
                return Err(ErrorKind::FileTooLarge.into());
            }
        }
    }
    Ok(response)
}
