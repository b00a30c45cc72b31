//! Certificates and proxies.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rcgen::{BasicConstraints, IsCa};

use crate::support::certificates::{TlsIdentity, write_temp_file};
use crate::support::http::{MockServer, Response, ServerAction};
use crate::support::process::ProcessOutput;
use crate::support::redmine::{TestRedmine, build_command_for_url};

impl TlsIdentity {
    fn start_tls_redmine(&self, case: &str, client_ca: Option<&Self>) -> TestRedmine {
        TestRedmine::start_with_tls(self.build_server_config(client_ca), case)
    }
}

fn build_read_command(redmine: &TestRedmine) -> Command {
    let mut command =
        build_command_for_url(&format!("https://localhost:{}", redmine.server.port), "developer");
    command.args(["get_issue", "8"]);
    command
}

#[track_caller]
fn assert_connection_fails(command: &mut Command, expected_message: &str) {
    let error = ProcessOutput::run_command(command).expect_error(1);
    assert!(error["message"].as_str().unwrap().contains(expected_message), "{error}");
}

#[test]
fn tls_trusts_private_ca_from_file_or_system_store() {
    let authority = TlsIdentity::build_self_signed(&["company-ca"]);
    let redmine = TlsIdentity::new(&["localhost"], Some(&authority), |_| {}).start_tls_redmine("leaf", None);
    let bom_crlf_ca_file =
        write_temp_file(&format!("\u{feff}{}", authority.certificate.pem().replace('\n', "\r\n")));
    ProcessOutput::run_command(build_read_command(&redmine).env("LYCHEE_REDMINE_CA_FILE", &bom_crlf_ca_file))
        .parse_json();
    if cfg!(target_os = "linux") {
        ProcessOutput::run_command(
            build_read_command(&redmine).env("SSL_CERT_FILE", &*authority.write_pem_file()),
        )
        .parse_json();
    }
    let request_count = redmine.server.get_received_requests().len();
    assert_connection_fails(&mut build_read_command(&redmine), "LYCHEE_REDMINE_CA_FILE");
    assert_connection_fails(
        build_read_command(&redmine)
            .env("LYCHEE_REDMINE_CA_FILE", &*TlsIdentity::build_self_signed(&["other"]).write_pem_file()),
        "TLS failed",
    );
    assert_eq!(redmine.server.get_received_requests().len(), request_count);
}

fn read_with_pinned_certificate(served: &TlsIdentity, trusted: &TlsIdentity, case: &str) -> ProcessOutput {
    let redmine = served.start_tls_redmine(case, None);
    ProcessOutput::run_command(
        build_read_command(&redmine).env("LYCHEE_REDMINE_CA_FILE", &*trusted.write_pem_file()),
    )
}

#[test]
fn tls_trusts_self_signed_certificate_only_when_pinned_and_valid() {
    for (case, identity) in
        [("san", TlsIdentity::build_self_signed(&["localhost"])), ("cn", TlsIdentity::build_self_signed(&[]))]
    {
        assert_eq!(read_with_pinned_certificate(&identity, &identity, case).parse_json()["id"], 8);
    }
    let other_host_identity = TlsIdentity::build_self_signed(&["redmine.test"]);
    let untrusted_identity = TlsIdentity::build_self_signed(&["localhost"]);
    assert!(
        read_with_pinned_certificate(&other_host_identity, &other_host_identity, "host")
            .stderr
            .contains("host name")
    );
    assert!(
        read_with_pinned_certificate(
            &untrusted_identity,
            &TlsIdentity::build_self_signed(&["localhost"]),
            "other"
        )
        .stderr
        .contains("TLS failed")
    );
    let expired = TlsIdentity::new(&["localhost"], None, |params| {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    });
    assert!(read_with_pinned_certificate(&expired, &expired, "expired").stderr.contains("new certificate"));
}

#[test]
fn tls_sends_client_certificate_when_configured() {
    let authority = TlsIdentity::build_self_signed(&["clients"]);
    let server = TlsIdentity::build_self_signed(&["localhost"]);
    let client = TlsIdentity::new(&["me"], Some(&authority), |_| {});
    let redmine = server.start_tls_redmine("mutual", Some(&authority));
    let trusted = server.write_pem_file();
    assert_connection_fails(
        build_read_command(&redmine).env("LYCHEE_REDMINE_CA_FILE", &trusted),
        "LYCHEE_REDMINE_CLIENT_CERT",
    );
    let certificate = client.write_pem_file();
    let key = write_temp_file(&client.key.serialize_pem());
    let settings = [
        ("LYCHEE_REDMINE_CA_FILE", &trusted),
        ("LYCHEE_REDMINE_CLIENT_CERT", &certificate),
        ("LYCHEE_REDMINE_CLIENT_KEY", &key),
    ];
    assert_eq!(ProcessOutput::run_command(build_read_command(&redmine).envs(settings)).parse_json()["id"], 8);
}

fn read_with_settings(
    redmine: &TestRedmine,
    trusted: &std::path::Path,
    settings: &[(&str, &str)],
) -> ProcessOutput {
    ProcessOutput::run_command(
        build_read_command(redmine).env("LYCHEE_REDMINE_CA_FILE", trusted).envs(settings.to_vec()),
    )
}

#[test]
fn client_uses_proxy_only_when_scheme_matches() {
    let identity = TlsIdentity::build_self_signed(&["localhost"]);
    let redmine = identity.start_tls_redmine("tunnel", None);
    let trusted = identity.write_pem_file();
    let port = redmine.server.port;
    let proxy = MockServer::start_http(move |request| match request.get_header("proxy-authorization") {
        "Basic bWU6cEBzcw==" => {
            ServerAction::Tunnel(std::net::TcpStream::connect(("127.0.0.1", port)).unwrap())
        }
        _ => Response::new(407, "").into(),
    });
    let proxy_url = format!("http://me:p%40ss@127.0.0.1:{}", proxy.port);
    read_with_settings(&redmine, &trusted, &[("HTTP_PROXY", &proxy_url)]).parse_json();
    read_with_settings(
        &redmine,
        &trusted,
        &[("HTTPS_PROXY", &proxy_url), ("NO_PROXY", "example.com, localhost")],
    )
    .parse_json();
    assert_eq!(proxy.get_connection_count(), 0);
    read_with_settings(&redmine, &trusted, &[("HTTPS_PROXY", &proxy_url)]).parse_json();
    assert!(
        proxy
            .get_received_requests()
            .iter()
            .all(|request| request.method == "CONNECT" && request.get_header("x-redmine-api-key").is_empty())
    );
    assert!(proxy.get_connection_count() > 0);
    assert!(
        read_with_settings(&redmine, &trusted, &[("HTTPS_PROXY", &proxy.get_url())]).stderr.contains("proxy")
    );
}

#[test]
fn tls_error_suggests_pinning_when_certificate_has_only_common_name() {
    let authority = TlsIdentity::build_self_signed(&["company-ca"]);
    let leaf = TlsIdentity::new(&[], Some(&authority), |_| {});
    let redmine = leaf.start_tls_redmine("leaf", None);
    assert_connection_fails(
        build_read_command(&redmine).env("LYCHEE_REDMINE_CA_FILE", &*authority.write_pem_file()),
        "Put the server's own certificate",
    );
    ProcessOutput::run_command(
        build_read_command(&redmine).env("LYCHEE_REDMINE_CA_FILE", &*leaf.write_pem_file()),
    )
    .parse_json();
}

fn build_openssl_command(directory: &tempfile::TempDir, arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command.args(arguments.split(' ')).current_dir(directory).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

#[test]
#[ignore = "needs the openssl program, as a live Redmine does"]
fn tls_accepts_pinned_v1_certificate_and_rejects_legacy_ciphers() {
    let directory = tempfile::tempdir().unwrap();
    for arguments in [
        "req -new -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out request.pem",
        "x509 -req -in request.pem -signkey key.pem -days 1 -out v1.pem",
        "x509 -req -in request.pem -signkey key.pem -days -1 -out expired.pem",
    ] {
        assert!(build_openssl_command(&directory, arguments).status().unwrap().success(), "{arguments}");
    }
    // The server responds with an HTML page, so that error shows that the handshake succeeded.
    for (served, options, trusted, host, expected_message) in [
        ("v1.pem", "-tls1_3", "v1.pem", "localhost", "HTML page"),
        ("v1.pem", "-tls1_2", "v1.pem", "localhost", "HTML page"),
        ("v1.pem", "-tls1_3", "v1.pem", "127.0.0.1", "Use the host name"),
        ("v1.pem", "-tls1_3", "expired.pem", "localhost", "Put the server's own certificate"),
        ("expired.pem", "-tls1_3", "expired.pem", "localhost", "needs a new certificate"),
        ("v1.pem", "-tls1_2 -cipher AES128-SHA", "v1.pem", "localhost", "old ciphers"),
    ] {
        let mut server = build_openssl_command(
            &directory,
            &format!("s_server -www -accept 127.0.0.1:0 -key key.pem -cert {served} {options}"),
        )
        .spawn()
        .unwrap();
        let mut stdout_lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let port = stdout_lines
            .find_map(|line| Some(line.unwrap().strip_prefix("ACCEPT 127.0.0.1:")?.to_owned()))
            .unwrap();
        let mut command = build_command_for_url(&format!("https://{host}:{port}"), "developer");
        let process = ProcessOutput::run_command(
            command.env("LYCHEE_REDMINE_CA_FILE", directory.path().join(trusted)).args(["get_issue", "8"]),
        );
        server.kill().unwrap();
        server.wait().unwrap();
        assert!(process.stderr.contains(expected_message), "{served} {options}: {}", process.stderr);
    }
}
