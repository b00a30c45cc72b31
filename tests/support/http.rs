//! A loopback HTTP server whose responses and failures are scripted by the test.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// Returns the method and the percent-decoded target.
    pub fn format_line(&self) -> String {
        format!("{} {}", self.method, percent_encoding::percent_decode_str(&self.target).decode_utf8_lossy())
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        self.format_line().starts_with(prefix)
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: vec![], body: body.into() }
    }

    pub fn from_json(body: &Value) -> Self {
        Self::new(200, body.to_string()).with_header("content-type", "application/json")
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Applies `edit` to the JSON body.
    pub fn edit_json(self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut body = serde_json::from_slice(&self.body).unwrap();
        edit(&mut body);
        Self { body: body.to_string().into(), ..self }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head =
            format!("HTTP/1.1 {} X\r\n{headers}content-length: {}\r\n\r\n", self.status, self.body.len());
        [head.as_bytes(), &self.body].concat()
    }

    fn to_truncated_bytes(&self) -> Vec<u8> {
        let mut bytes = self.to_bytes();
        bytes.truncate(bytes.len() - 5);
        bytes
    }
}

pub enum ServerAction {
    Respond(Response),
    RespondAndClose(Response),
    Disconnect,
    /// Sends a truncated body and closes the connection.
    Truncate(Response),
    /// Sends a truncated body, or nothing, and blocks until the client disconnects.
    Stall(Option<Response>),
    /// Accepts a CONNECT.
    Tunnel(TcpStream),
}

impl From<Response> for ServerAction {
    fn from(response: Response) -> Self {
        Self::Respond(response)
    }
}

type RequestHandler = dyn Fn(&Request) -> ServerAction + Send + Sync;

pub struct MockServer {
    pub port: u16,
    state: Arc<ServerState>,
}

struct ServerState {
    handler: Box<RequestHandler>,
    received_requests: Mutex<Vec<Request>>,
    connection_count: AtomicUsize,
    is_stopped: AtomicBool,
}

impl MockServer {
    pub fn start_http(handler: impl Fn(&Request) -> ServerAction + Send + Sync + 'static) -> Self {
        Self::start_with_optional_tls(None, handler)
    }

    pub fn start_with_optional_tls(
        tls: Option<Arc<rustls::ServerConfig>>,
        handler: impl Fn(&Request) -> ServerAction + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(ServerState {
            handler: Box::new(handler),
            received_requests: Mutex::default(),
            connection_count: AtomicUsize::new(0),
            is_stopped: AtomicBool::new(false),
        });
        let listener_state = state.clone();
        std::thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !listener_state.is_stopped.load(Ordering::SeqCst))
            {
                listener_state.connection_count.fetch_add(1, Ordering::SeqCst);
                let state = listener_state.clone();
                let tls = tls.clone();
                // The thread's I/O error is ignored, because clients may disconnect at any time.
                std::thread::spawn(move || {
                    socket.set_nodelay(true)?;
                    let raw_socket = socket.try_clone()?;
                    match tls.map(|config| rustls::ServerConnection::new(config).unwrap()) {
                        Some(connection) => {
                            serve_connection(&state, rustls::StreamOwned::new(connection, socket), raw_socket)
                        }
                        None => serve_connection(&state, socket, raw_socket),
                    }
                });
            }
        });
        Self { port, state }
    }

    pub fn get_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn get_received_requests(&self) -> Vec<Request> {
        self.state.received_requests.lock().unwrap().clone()
    }

    /// Returns the number of received requests and clears the list.
    pub fn take_request_count(&self) -> usize {
        std::mem::take(&mut *self.state.received_requests.lock().unwrap()).len()
    }

    pub fn count_requests(&self, prefix: &str) -> usize {
        self.get_received_requests().iter().filter(|request| request.starts_with(prefix)).count()
    }

    pub fn get_connection_count(&self) -> usize {
        self.state.connection_count.load(Ordering::SeqCst)
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve_connection(
    state: &ServerState,
    stream: impl Read + Write,
    mut raw_socket: TcpStream,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(request) = read_request(&mut stream)? {
        state.received_requests.lock().unwrap().push(request.clone());

        let action = (state.handler)(&request);
        stream.get_mut().write_all(&match &action {
            ServerAction::Respond(response) | ServerAction::RespondAndClose(response) => response.to_bytes(),
            ServerAction::Truncate(response) | ServerAction::Stall(Some(response)) => {
                response.to_truncated_bytes()
            }
            ServerAction::Disconnect | ServerAction::Stall(None) => vec![],
            ServerAction::Tunnel(_) => b"HTTP/1.1 200 Connected\r\n\r\n".to_vec(),
        })?;
        stream.get_mut().flush()?;
        match action {
            ServerAction::Respond(_) => continue,
            ServerAction::Stall(_) => drop(io::copy(&mut stream, &mut io::sink())),
            ServerAction::Tunnel(mut target) => {
                let mut target_reader = target.try_clone()?;
                let mut client_writer = raw_socket.try_clone()?;
                std::thread::spawn(move || io::copy(&mut target_reader, &mut client_writer));
                io::copy(&mut raw_socket, &mut target)?;
            }
            _ => {}
        }
        break;
    }
    Ok(())
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Ok(None);
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let headers = parsed
        .headers
        .iter()
        .map(|header| (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned()))
        .collect();
    let mut request = Request {
        method: parsed.method.unwrap().into(),
        target: parsed.path.unwrap().into(),
        headers,
        body: vec![],
    };
    request.body = vec![0; request.get_header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut request.body)?;
    Ok(Some(request))
}

/// Forwards `request` to the loopback server at `base_url`.
pub fn forward_request(base_url: &str, request: &Request) -> Response {
    static HTTP_AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
        let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false).proxy(None);
        // Puma closes idle connections, so reusing one could fail a request.
        config.max_idle_connections(0).timeout_global(Some(Duration::from_secs(120))).build().into()
    });
    let mut head = ureq::http::Request::builder()
        .method(request.method.as_str())
        .uri(format!("{base_url}{}", request.target));
    let request_header_names =
        ["x-redmine-api-key", "content-type", "accept", "accept-language", "x-test-token"];
    for name in request_header_names.into_iter().filter(|name| !request.get_header(name).is_empty()) {
        head = head.header(name, request.get_header(name));
    }
    let response = match request.body.as_slice() {
        [] => HTTP_AGENT.run(head.body(()).unwrap()),
        body => HTTP_AGENT.run(head.body(body).unwrap()),
    };
    let (head, mut body) = response.unwrap().into_parts();
    let response_header_names = ["content-type", "content-disposition", "location", "www-authenticate"];
    let headers = response_header_names
        .iter()
        .filter_map(|name| Some((name.to_string(), head.headers.get(*name)?.to_str().ok()?.to_owned())));
    Response {
        status: head.status.as_u16(),
        headers: headers.collect(),
        body: body.with_config().read_to_vec().unwrap(),
    }
}
