//! A typed cache with one lock per key, and the policies that decide how long an entry is valid.

use std::collections::HashMap;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::util::error::Result;
use crate::util::parallel::lock_mutex;

const CACHE_TTL: Duration = Duration::from_secs(300);

/// Each key has its own lock, so that concurrent threads fetch the same value only once.
pub struct Cache<K, V, P = UntilExpiry> {
    slots: Mutex<HashMap<K, Arc<CacheSlot<V>>>>,
    policy: PhantomData<P>,
}

type CacheSlot<V> = Mutex<Option<CacheEntry<V>>>;

struct CacheEntry<V> {
    value: Arc<V>,
    fetched_at: Instant,
    /// The policy's generation when the fetch started.
    generation: usize,
    /// Whether the entry is valid only in the call that fetched it.
    is_call_scoped: bool,
}

/// The state of a call that determines whether an entry is valid for it.
pub struct CacheContext<'a> {
    pub events: &'a CacheEvents,
    pub call_started_at: Instant,
    /// Whether the entries of earlier calls are ignored.
    pub bypasses_cache: bool,
}

pub trait CachePolicy {
    const IS_CALL_SCOPED: bool = false;

    /// Returns a number that increases with every event that invalidates the entries.
    fn get_generation(events: &CacheEvents) -> usize {
        events.clear_count.load(Ordering::Relaxed)
    }
}

/// An entry is valid for `CACHE_TTL`.
pub struct UntilExpiry;
/// An entry is valid for `CACHE_TTL`, or until this process writes to Redmine.
pub struct UntilWrite;
/// An entry is valid only in the call that fetched it.
pub struct UntilCallEnd;

impl CachePolicy for UntilExpiry {}

impl CachePolicy for UntilWrite {
    fn get_generation(events: &CacheEvents) -> usize {
        events.clear_count.load(Ordering::Relaxed) + events.write_count.load(Ordering::Relaxed)
    }
}

impl CachePolicy for UntilCallEnd {
    const IS_CALL_SCOPED: bool = true;
}

/// Counts the events that invalidate entries. Each cache compares the counters on lookup,
/// so the events also apply to a cache that a higher layer owns.
#[derive(Default)]
pub struct CacheEvents {
    clear_count: AtomicUsize,
    write_count: AtomicUsize,
    transient_error_count: AtomicUsize,
}

impl CacheEvents {
    /// Invalidates every `Cache`.
    pub fn invalidate_all(&self) {
        self.clear_count.fetch_add(1, Ordering::Relaxed);
    }

    /// Invalidates the `UntilWrite` caches.
    pub fn record_write(&self) {
        self.write_count.fetch_add(1, Ordering::Relaxed);
    }

    /// Records a transient error that its caller ignores. The values that are being fetched
    /// may be incomplete, so they are cached only for the current call.
    pub fn record_transient_error(&self) {
        self.transient_error_count.fetch_add(1, Ordering::Relaxed);
    }

    fn get_transient_error_count(&self) -> usize {
        self.transient_error_count.load(Ordering::Relaxed)
    }
}

impl<K, V, P> Default for Cache<K, V, P> {
    fn default() -> Self {
        Self { slots: Mutex::default(), policy: PhantomData }
    }
}

impl<K: Eq + Hash, V, P: CachePolicy> Cache<K, V, P> {
    /// Returns the entry for `key` if it is valid in `context`, and otherwise stores the result of `fetch`.
    /// Errors are not cached.
    pub fn get_or_fetch<'a>(
        &self,
        context: impl Into<CacheContext<'a>>,
        key: K,
        fetch: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        let context = context.into();
        let events = context.events;
        let slot = self.get_or_create_slot(key, P::get_generation(events));
        let mut slot = lock_mutex(&slot);
        let generation = P::get_generation(events);
        if let Some(entry) = slot.as_ref()
            && entry.is_valid(&context, generation)
        {
            return Ok(entry.value.clone());
        }

        let fetched_at = Instant::now();
        let previous_error_count = events.get_transient_error_count();
        let value = Arc::new(fetch()?);
        let is_call_scoped = P::IS_CALL_SCOPED || events.get_transient_error_count() > previous_error_count;
        *slot = Some(CacheEntry { value: value.clone(), fetched_at, generation, is_call_scoped });
        Ok(value)
    }

    /// Evicts stale entries before the map grows. A slot with another reference is in use by a thread.
    fn get_or_create_slot(&self, key: K, generation: usize) -> Arc<CacheSlot<V>> {
        let mut slots = lock_mutex(&self.slots);
        if !slots.contains_key(&key) {
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1
                    || lock_mutex(slot).as_ref().is_some_and(|entry| !entry.is_stale(generation))
            });
        }
        slots.entry(key).or_default().clone()
    }
}

impl<V> CacheEntry<V> {
    fn is_valid(&self, context: &CacheContext, generation: usize) -> bool {
        if context.bypasses_cache || self.is_call_scoped {
            self.generation == generation && self.fetched_at >= context.call_started_at
        } else {
            !self.is_stale(generation)
        }
    }

    fn is_stale(&self, generation: usize) -> bool {
        self.generation != generation || self.fetched_at.elapsed() >= CACHE_TTL
    }
}
