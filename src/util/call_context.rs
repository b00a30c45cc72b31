//! The state of one tool call: its id, deadline, cancellation flag and progress.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::util::error::{ErrorCategory, Result};
use crate::util::parallel::lock_mutex;
use crate::util::signals;

const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    /// A model reads the output, so its size is limited, and file access is confined to `--files`.
    Mcp,
    CommandLine,
    /// The command line with `--all`: lists are not paginated.
    CommandLineAllPages,
}

/// Receives the completed step count, the expected step count and a progress message.
pub type ProgressReporter = Box<dyn Fn(usize, usize, &str) + Send + Sync>;

pub struct CallContext {
    pub id: String,
    pub interface: Interface,
    pub started_at: Instant,
    /// `timeout` is measured from this instant, as the client's timeout is.
    pub received_at: Instant,
    pub timeout: Option<Duration>,
    pub cancellation_flag: Arc<AtomicBool>,
    pub progress_reporter: Option<ProgressReporter>,
    is_writing: AtomicBool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    completed_steps: usize,
    expected_steps: usize,
}

impl CallContext {
    pub fn new(interface: Interface) -> Self {
        Self {
            id: format!("{:012x}", fastrand::u64(..1 << 48)),
            interface,
            started_at: Instant::now(),
            received_at: Instant::now(),
            timeout: None,
            cancellation_flag: Arc::default(),
            progress_reporter: None,
            is_writing: AtomicBool::new(false),
            progress: Mutex::default(),
        }
    }

    pub fn get_remaining_time(&self) -> Duration {
        self.timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(self.received_at.elapsed()))
    }

    /// Excludes the last tenth of `timeout`, which is reserved for verifying the outcome of a write.
    pub fn get_remaining_write_time(&self) -> Duration {
        self.get_remaining_time().saturating_sub(self.timeout.unwrap_or_default() / 10)
    }

    /// After this call, a cancellation or signal aborts no request. It only prevents further writes of a batch.
    pub fn begin_writing(&self) -> Result<()> {
        self.check_cancellation_and_deadline()?;
        if !self.is_writing() && !self.can_start_write() {
            return Err(ErrorCategory::Timeout.build_error(format!(
                "Too little of the call's timeout of {} ms remained for a write, so nothing was written. \
                 Send it again.",
                self.get_timeout_millis()
            )));
        }
        self.is_writing.store(true, Ordering::Relaxed);
        signals::defer_signals();
        Ok(())
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing.load(Ordering::Relaxed)
    }

    pub fn is_interrupted(&self) -> bool {
        self.cancellation_flag.load(Ordering::Relaxed) || signals::was_signal_received()
    }

    /// Returns whether the next write of a batch should start.
    pub fn can_start_write(&self) -> bool {
        !self.is_interrupted() && self.get_remaining_time() > self.timeout.unwrap_or_default() / 5
    }

    /// Rejects a call whose deadline passed in the queue, because the client has probably timed out.
    pub fn require_unexpired_deadline(&self) -> Result<()> {
        if !self.get_remaining_time().is_zero() {
            return Ok(());
        }
        Err(ErrorCategory::Timeout.build_error(format!(
            "The call was queued for longer than its timeout of {} ms, so it was not started. Send it again.",
            self.get_timeout_millis()
        )))
    }

    pub fn check_cancellation_and_deadline(&self) -> Result<()> {
        if self.is_interrupted() && !self.is_writing() {
            return Err(ErrorCategory::Timeout.build_error("The client cancelled the call."));
        }
        if self.get_remaining_time().is_zero() {
            return Err(ErrorCategory::Timeout.build_error(format!(
                "The call ran out of time after {} ms. \
                 Narrow it, or run it from the command line, which has no deadline.",
                self.get_timeout_millis()
            )));
        }
        Ok(())
    }

    fn get_timeout_millis(&self) -> u128 {
        self.timeout.unwrap_or_default().as_millis()
    }

    /// Sleeps for `duration`. Returns `false` early if the deadline would pass or the call is cancelled.
    pub fn sleep_unless_interrupted(&self, duration: Duration) -> bool {
        if duration >= self.get_remaining_time() {
            return false;
        }
        let started_at = Instant::now();
        while let Some(remaining) = duration.checked_sub(started_at.elapsed()) {
            if self.check_cancellation_and_deadline().is_err() {
                return false;
            }
            std::thread::sleep(remaining.min(CANCELLATION_POLL_INTERVAL));
        }
        true
    }

    pub fn add_expected_steps(&self, step_count: usize) {
        lock_mutex(&self.progress).expected_steps += step_count;
    }

    pub fn report_progress(&self, message: &str) {
        // The reporter runs under the lock, so that the reported counts are monotonic.
        let mut progress = lock_mutex(&self.progress);
        progress.completed_steps += 1;
        if let Some(reporter) = &self.progress_reporter {
            reporter(
                progress.completed_steps,
                progress.expected_steps.max(progress.completed_steps),
                message,
            );
        }
    }

    /// Announces `step_count` similar steps, whose rate is measured from `started_at`.
    pub fn track_steps(
        &self,
        step_count: usize,
        started_at: Instant,
        message: &'static str,
    ) -> StepTracker<'_> {
        self.add_expected_steps(step_count);
        StepTracker {
            call: self,
            message,
            started_at,
            time_budget: self.get_remaining_time(),
            step_count: step_count as u32,
            completed_count: AtomicU32::new(0),
        }
    }
}

/// Reports the progress of concurrent steps, and predicts whether they will exceed the call's deadline.
pub struct StepTracker<'a> {
    call: &'a CallContext,
    message: &'static str,
    started_at: Instant,
    /// The call's remaining time when the tracker was created.
    time_budget: Duration,
    step_count: u32,
    completed_count: AtomicU32,
}

impl StepTracker<'_> {
    pub fn complete_step(&self) {
        self.completed_count.fetch_add(1, Ordering::Relaxed);
        self.call.report_progress(self.message);
    }

    pub fn get_completed_count(&self) -> usize {
        self.completed_count.load(Ordering::Relaxed) as usize
    }

    /// Returns the estimated duration of the remaining steps if it exceeds the call's remaining time.
    /// The estimate is optimistic: it assumes that `concurrency` running steps are about to complete.
    pub fn predict_overrun(&self, concurrency: usize) -> Option<Duration> {
        let estimate = self.estimate_remaining_duration(concurrency as u32);
        (estimate > self.call.get_remaining_time()).then_some(estimate)
    }

    /// Like `predict_overrun`, for steps whose results are cached for the next call.
    /// Half of the time budget is always used, because otherwise repeating the call would make no progress.
    pub fn predict_resumable_overrun(&self) -> Option<Duration> {
        if self.started_at.elapsed() <= self.time_budget / 2 {
            return None;
        }
        let estimate = self.estimate_remaining_duration(0);
        (estimate > self.call.get_remaining_time() / 10 * 9).then_some(estimate)
    }

    fn estimate_remaining_duration(&self, running_count: u32) -> Duration {
        let completed_count = self.completed_count.load(Ordering::Relaxed);
        let step_duration = self.started_at.elapsed() / (completed_count + running_count).max(1);
        step_duration * (self.step_count - completed_count)
    }
}
