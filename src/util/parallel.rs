//! Fan-out on scoped threads. The generic functions only adapt their closures for non-generic implementations.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ScopedJoinHandle};

use super::error::{Error, Result};

/// Runs `first` on this thread and `second` on a new one.
pub fn run_concurrently<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let mut first_result = None;
    let mut second_result = None;
    run_job_pair(Box::new(|| first_result = Some(first())), Box::new(|| second_result = Some(second())));
    match (first_result, second_result) {
        (Some(first_result), Some(second_result)) => (first_result, second_result),
        _ => unreachable!("run_job_pair runs both jobs or panics"),
    }
}

fn run_job_pair(local_job: Box<dyn FnOnce() + '_>, spawned_job: Box<dyn FnOnce() + Send + '_>) {
    thread::scope(|scope| {
        let thread = scope.spawn(spawned_job);
        local_job();
        join_thread(thread);
    });
}

/// Maps `items` on up to `thread_count` threads, preserving their order.
/// After an error no further item is started. Of several errors, the one with the lowest index is returned.
pub fn map_in_parallel<T: Sync, R: Send>(
    thread_count: usize,
    items: &[T],
    map_item: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    map_indexes(thread_count, items.len(), &|index| map_item(&items[index]))
}

fn map_indexes<R: Send>(
    thread_count: usize,
    index_count: usize,
    map_index: &(dyn Fn(usize) -> Result<R> + Sync),
) -> Result<Vec<R>> {
    let slots: Vec<Mutex<Option<R>>> = (0..index_count).map(|_| Mutex::new(None)).collect();
    run_indexed_jobs(thread_count, index_count, &|index| {
        let result = map_index(index)?;
        *lock_mutex(&slots[index]) = Some(result);
        Ok(())
    })?;
    Ok(slots.iter().filter_map(|slot| lock_mutex(slot).take()).collect())
}

type IndexedJob<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

/// The calling thread counts as one of `thread_count`.
fn run_indexed_jobs(thread_count: usize, job_count: usize, job: IndexedJob) -> Result<()> {
    let next_index = AtomicUsize::new(0);
    let first_failure = thread::scope(|scope| {
        let threads: Vec<_> = (1..thread_count.min(job_count))
            .map(|_| scope.spawn(|| run_worker(&next_index, job_count, job)))
            .collect();
        let local_failure = run_worker(&next_index, job_count, job);
        threads.into_iter().filter_map(join_thread).chain(local_failure).min_by_key(|(index, _)| *index)
    });
    match first_failure {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// Runs jobs until none remains. Returns the index and error of a failed job.
fn run_worker(next_index: &AtomicUsize, job_count: usize, job: IndexedJob) -> Option<(usize, Error)> {
    loop {
        let index = next_index.fetch_add(1, Ordering::Relaxed);
        if index >= job_count {
            return None;
        }
        if let Err(error) = job(index) {
            next_index.store(job_count, Ordering::Relaxed);
            return Some((index, error));
        }
    }
}

/// Returns the result of `thread`, or resumes its panic on this thread.
pub fn join_thread<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// Ignores poisoning: a panic in one call must not disable the next, and no guarded value can be left inconsistent.
pub fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
