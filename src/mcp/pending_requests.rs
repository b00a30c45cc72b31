//! The long-running requests that have been read and have no response yet.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use super::frames::{Frame, JsonRpcMessage};
use crate::util::parallel::lock_mutex;

const LONG_RUNNING_METHODS: [&str; 4] =
    ["tools/call", "resources/list", "resources/read", "completion/complete"];

/// Shared between the reader thread and the thread that runs the requests.
#[derive(Default)]
pub struct PendingRequests(Mutex<Vec<PendingRequest>>);

struct PendingRequest {
    id: Value,
    state: RequestState,
}

#[derive(Clone)]
pub struct RequestState {
    pub received_at: Instant,
    pub cancellation_flag: Arc<AtomicBool>,
}

impl RequestState {
    fn new() -> Self {
        Self { received_at: Instant::now(), cancellation_flag: Arc::default() }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation_flag.load(Ordering::Relaxed)
    }
}

impl PendingRequests {
    /// Registers the long-running requests in `frame` and applies its cancellations.
    pub fn record_requests_and_cancellations(&self, frame: &Frame) {
        let mut requests = lock_mutex(&self.0);
        for message in frame.get_messages() {
            match message {
                JsonRpcMessage::Request { id, .. } if is_long_running_request(message) => {
                    requests.push(PendingRequest { id: id.clone(), state: RequestState::new() });
                }
                JsonRpcMessage::Notification { method, params } if method == "notifications/cancelled" => {
                    for request in
                        requests.iter().filter(|request| Some(&request.id) == params.get("requestId"))
                    {
                        request.state.cancellation_flag.store(true, Ordering::Relaxed);
                    }
                }
                _ => {}
            }
        }
    }

    /// Returns a new state if `message` is not a pending request.
    pub fn get_state_or_default(&self, message: &JsonRpcMessage) -> RequestState {
        if let JsonRpcMessage::Request { id, .. } = message
            && let Some(request) = lock_mutex(&self.0).iter().find(|request| request.id == *id)
        {
            return request.state.clone();
        }
        RequestState::new()
    }

    /// Identifies the request by `state`, because a client may reuse an id.
    pub fn remove_request(&self, state: &RequestState) {
        lock_mutex(&self.0)
            .retain(|request| !Arc::ptr_eq(&request.state.cancellation_flag, &state.cancellation_flag));
    }

    pub fn is_empty(&self) -> bool {
        lock_mutex(&self.0).is_empty()
    }
}

pub fn is_long_running_request(message: &JsonRpcMessage) -> bool {
    matches!(message, JsonRpcMessage::Request { method, .. } if LONG_RUNNING_METHODS.contains(&method.as_str()))
}
