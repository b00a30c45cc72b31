//! Connection settings, transport failures and credential handling.

mod http_failures;
mod secrets;
mod settings;
mod tls;
