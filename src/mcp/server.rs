//! The request loop and the reader thread.

use std::io;
use std::sync::{Arc, mpsc};

use serde_json::{Value, json};

use super::frames::{Frame, JsonRpcMessage, read_frame, send_frame};
use super::pending_requests::{PendingRequests, is_long_running_request};
use super::protocol_version::ProtocolVersion;
use super::session::McpSession;
use crate::tools::ToolDispatcher;
use crate::util::signals;

/// The number of frames that are read ahead. A client that sends more blocks until the queue drains.
const MAX_QUEUED_FRAMES: usize = 256;

/// Returns at the end of input, after every request has been handled.
pub fn serve_stdio(dispatcher: &ToolDispatcher) -> io::Result<()> {
    let mut session = McpSession::new(dispatcher);
    let pending_requests = Arc::new(PendingRequests::default());
    // Only a long-running request can be interrupted, so startup needs no reader thread.
    let first_queued_frame = loop {
        match read_frame(&mut io::stdin().lock())? {
            Some(frame) if frame.get_messages().iter().any(is_long_running_request) => break frame,
            Some(frame) => handle_frame(&mut session, &pending_requests, frame)?,
            None => return Ok(()),
        }
    };
    pending_requests.record_requests_and_cancellations(&first_queued_frame);
    let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_FRAMES);
    // Not scoped: if the client closes stdout, the process must exit although the reader is blocked.
    let reader = std::thread::spawn({
        let pending_requests = Arc::clone(&pending_requests);
        move || run_reader_loop(&pending_requests, &sender)
    });
    for frame in std::iter::once(first_queued_frame).chain(receiver) {
        handle_frame(&mut session, &pending_requests, frame)?;
        signals::stop_deferring_signals();
        if signals::was_signal_received() {
            return Ok(());
        }
    }
    reader.join().unwrap_or_else(|_| Err(io::Error::other("the stdin reader thread panicked")))
}

fn handle_frame(
    session: &mut McpSession,
    pending_requests: &PendingRequests,
    frame: Frame,
) -> io::Result<()> {
    let response = match frame {
        Frame::Single(message) => handle_message(session, pending_requests, message),
        Frame::Batch(messages) => {
            let responses: Vec<Value> = messages
                .into_iter()
                .filter_map(|message| handle_message(session, pending_requests, message))
                .collect();
            if responses.is_empty() { None } else { Some(responses.into()) }
        }
    };
    response.map_or(Ok(()), |response| send_frame(&response))
}

fn handle_message(
    session: &mut McpSession,
    pending_requests: &PendingRequests,
    message: JsonRpcMessage,
) -> Option<Value> {
    let state = pending_requests.get_state_or_default(&message);
    let is_tool_call = matches!(&message, JsonRpcMessage::Request { method, .. } if method == "tools/call");
    let response = if state.is_cancelled() { None } else { session.handle_message(message, &state) };
    pending_requests.remove_request(&state);
    // A tool call checks for cancellation itself. Dropping its response here would lose a write's result unlogged.
    if state.is_cancelled() && !is_tool_call { None } else { response }
}

fn run_reader_loop(pending_requests: &PendingRequests, sender: &mpsc::SyncSender<Frame>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    while let Some(frame) = read_frame(&mut input)? {
        if let Frame::Single(JsonRpcMessage::Request { id, method, params }) = &frame
            && method == "ping"
            && matches!(ProtocolVersion::from_request_params(params), Ok(None))
            && !pending_requests.is_empty()
        {
            send_frame(&json!({"jsonrpc": "2.0", "id": id, "result": {}}))?;
            continue;
        }
        pending_requests.record_requests_and_cancellations(&frame);
        if sender.send(frame).is_err() {
            break;
        }
    }
    Ok(())
}
