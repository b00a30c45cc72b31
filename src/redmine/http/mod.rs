//! The HTTP client. No other module uses the network.

mod cancellation;
mod certificate;
mod certificate_verifier;
mod characters;
mod exchange;
mod request;
mod response;
mod retry;
mod split;
mod tls;
mod transport;
mod transport_error;

pub use self::characters::add_character_hint;
pub use self::request::{
    HttpRequest, Method, RequestBody, RequestTarget, UploadContent, build_date_range_filter,
    build_range_filter, encode_url_component,
};
pub use self::response::{HttpResponse, RawJsonObject, build_html_response_error};
pub use self::retry::RetryBackoff;
pub use self::split::estimate_filter_bytes;
pub use self::transport::HttpTransport;
