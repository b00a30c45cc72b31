//! Aborts the wait for a response as soon as the call is cancelled.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// Thread-local, because a pooled connection outlives a call, and ureq blocks on the requesting thread.
    static CANCELLATION_FLAG: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Applies to this thread's subsequent requests. With `None`, they cannot be cancelled.
pub fn set_cancellation_flag(flag: Option<Arc<AtomicBool>>) {
    CANCELLATION_FLAG.set(flag);
}

#[derive(Debug)]
pub struct CancellableConnector;

#[derive(Debug)]
pub struct CancellableTransport<T>(T);

impl<T: Transport> Connector<T> for CancellableConnector {
    type Out = CancellableTransport<T>;

    fn connect(&self, _: &ConnectionDetails, socket: Option<T>) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(socket.map(CancellableTransport))
    }
}

impl<T: Transport> Transport for CancellableTransport<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    fn transmit_output(&mut self, byte_count: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.0.transmit_output(byte_count, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        let Some(flag) = CANCELLATION_FLAG.with_borrow(Clone::clone) else {
            return self.0.await_input(timeout);
        };
        let started_at = Instant::now();
        while !flag.load(Ordering::Relaxed) {
            let remaining_time = timeout.after.saturating_sub(started_at.elapsed());
            match self
                .0
                .await_input(NextTimeout { after: remaining_time.min(POLL_INTERVAL).into(), ..timeout })
            {
                Err(ureq::Error::Timeout(_)) if remaining_time > POLL_INTERVAL => {}
                result => return result,
            }
        }
        Err(ureq::Error::Timeout(timeout.reason))
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}
