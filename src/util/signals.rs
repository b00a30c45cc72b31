//! Ctrl-C and SIGTERM terminate the process immediately, except during a call that has begun to write.
//! That call completes its current write and reports what was stored. A second signal always terminates.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

static TERMINATE_ON_SIGNAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static SIGNAL_RECEIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Lasts until `stop_deferring_signals`. The handlers are registered lazily, so that reads do not pay for them.
pub fn defer_signals() {
    static HANDLER_REGISTRATION: std::sync::Once = std::sync::Once::new();
    TERMINATE_ON_SIGNAL.store(was_signal_received(), Ordering::SeqCst);
    HANDLER_REGISTRATION.call_once(|| {
        for signal in [SIGINT, SIGTERM] {
            // The handlers run in this order. If registration fails, the signal keeps its default action.
            let _ = flag::register_conditional_default(signal, TERMINATE_ON_SIGNAL.clone())
                .and_then(|_| flag::register(signal, TERMINATE_ON_SIGNAL.clone()))
                .and_then(|_| flag::register(signal, SIGNAL_RECEIVED.clone()));
        }
    });
}

pub fn stop_deferring_signals() {
    TERMINATE_ON_SIGNAL.store(true, Ordering::SeqCst);
}

pub fn was_signal_received() -> bool {
    SIGNAL_RECEIVED.load(Ordering::SeqCst)
}
