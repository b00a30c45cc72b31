//! Filters documents by tags and ranks them with BM25.
//! Each search reads every file, so external edits take effect immediately.

use std::borrow::Cow;

use super::document_file::DocumentEntry;
use super::format::is_json_path;
use super::json;
use super::metadata::{DocumentMetadata, normalize_tag, parse_metadata};
use super::query::DocumentQuery;
use super::store::DocumentStore;
use crate::util::error::{Error, Result};
use crate::util::parallel;
use crate::util::sort::IndirectSort;
use crate::util::text::normalize_text;

/// The number of files that one thread reads consecutively into one buffer.
const FILES_PER_BATCH: usize = 250;
/// The standard BM25 parameters: term frequency saturation and length normalization.
const BM25_K1: f32 = 1.2;
const BM25_B: f32 = 0.75;
/// A term in the title, tags or path scores as this many single occurrences in the body.
const METADATA_MATCH_WEIGHT: f32 = 1.5;

#[derive(Clone, Copy, PartialEq)]
pub enum TagMatchMode {
    Any,
    All,
}

pub struct DocumentCriteria {
    tags: Vec<String>,
    tag_match_mode: TagMatchMode,
    query: Option<DocumentQuery>,
}

pub struct DocumentHit {
    /// The index of the document's store among the searched stores.
    pub store_index: usize,
    pub entry: DocumentEntry,
    pub metadata: DocumentMetadata,
    pub score: f32,
    /// Indexed by query term, as is `metadata_frequencies`.
    body_frequencies: Vec<f32>,
    metadata_frequencies: Vec<f32>,
    body_bytes: usize,
}

pub struct UnreadableDocument {
    pub store_index: usize,
    pub path: String,
    pub error: Error,
}

#[derive(Default)]
pub struct DocumentSearchResults {
    /// Sorted by descending score, then by store and path.
    pub hits: Vec<DocumentHit>,
    pub unreadable_documents: Vec<UnreadableDocument>,
    /// Indexed by query term. A rarer term has a higher weight.
    term_weights: Vec<f32>,
    /// This and `total_bytes` cover every document that was matched against the query.
    document_count: usize,
    total_bytes: usize,
}

/// Returns `text` without JSON keys and punctuation.
fn extract_searchable_text<'a>(path: &str, text: &'a str) -> Cow<'a, str> {
    if is_json_path(path) { json::extract_strings_and_numbers(text).into() } else { text.into() }
}

impl DocumentCriteria {
    pub fn new(tags: &[String], tag_match_mode: TagMatchMode, query: &str) -> Result<Self> {
        Ok(Self {
            tags: tags.iter().map(|tag| normalize_tag(tag)).collect(),
            tag_match_mode,
            query: DocumentQuery::new(query)?,
        })
    }

    pub fn is_unfiltered(&self) -> bool {
        self.tags.is_empty() && self.query.is_none()
    }

    pub fn search_documents(&self, stores: &[DocumentStore]) -> Result<DocumentSearchResults> {
        let thread_count = std::thread::available_parallelism().map_or(1, usize::from);
        let listings = parallel::map_in_parallel(thread_count, stores, DocumentStore::list_documents)?;
        let mut batches = Vec::new();
        for (store_index, entries) in listings.iter().enumerate() {
            batches.extend(entries.chunks(FILES_PER_BATCH).map(|batch| (store_index, batch)));
        }
        let batch_results = parallel::map_in_parallel(thread_count, &batches, |&(store_index, batch)| {
            Ok(self.scan_batch(store_index, batch))
        })?;

        let mut results = DocumentSearchResults::default();
        for batch_result in batch_results {
            results.hits.extend(batch_result.hits);
            results.unreadable_documents.extend(batch_result.unreadable_documents);
            results.document_count += batch_result.document_count;
            results.total_bytes += batch_result.total_bytes;
        }
        if let Some(query) = &self.query {
            results.score_hits(query);
        }
        results.hits.sort_indirectly_by(|a, b| {
            b.score
                .total_cmp(&a.score)
                .then_with(|| (a.store_index, &a.entry.path).cmp(&(b.store_index, &b.entry.path)))
        });
        results
            .unreadable_documents
            .sort_indirectly_by(|a, b| (a.store_index, &a.path).cmp(&(b.store_index, &b.path)));
        Ok(results)
    }

    /// Reads the file again, because only the hits of one page need a snippet.
    pub fn read_snippet(&self, hit: &DocumentHit, results: &DocumentSearchResults) -> Option<String> {
        let query = self.query.as_ref()?;
        let mut buffer = Vec::new();
        let text = hit.entry.read_into_buffer(&mut buffer).ok()?;
        query.extract_snippet(
            &extract_searchable_text(&hit.entry.path, text),
            parse_metadata(&hit.entry.path, text).ok()?.title.as_deref(),
            &results.term_weights,
        )
    }

    fn scan_batch(&self, store_index: usize, entries: &[DocumentEntry]) -> DocumentSearchResults {
        let mut buffer = Vec::with_capacity(16 << 10);
        let mut results = DocumentSearchResults::default();
        for entry in entries {
            if let Err(error) = self.scan_document(store_index, entry, &mut buffer, &mut results) {
                results.unreadable_documents.push(UnreadableDocument {
                    store_index,
                    path: entry.path.clone(),
                    error,
                });
            }
        }
        results
    }

    fn scan_document(
        &self,
        store_index: usize,
        entry: &DocumentEntry,
        buffer: &mut Vec<u8>,
        results: &mut DocumentSearchResults,
    ) -> Result<()> {
        let text = entry.read_into_buffer(buffer)?;
        let mut metadata = parse_metadata(&entry.path, text)?;
        if let Some(tags) = entry.read_sidecar_tags()? {
            metadata.tags = tags;
        }
        if !self.matches_tags(&metadata) {
            return Ok(());
        }
        let mut body_frequencies = Vec::new();
        let mut metadata_frequencies = Vec::new();
        let mut body_bytes = 0;
        if let Some(query) = &self.query {
            let body = normalize_lines(&extract_searchable_text(&entry.path, text));
            let metadata_values = metadata.title.iter().chain(&metadata.tags).chain([&entry.path]);
            let metadata_text =
                normalize_lines(&String::from_iter(metadata_values.flat_map(|value| [value, "\n"])));
            body_frequencies = query.compute_term_frequencies(&body);
            metadata_frequencies = query.compute_term_frequencies(&metadata_text);
            body_bytes = body.len();
            results.document_count += 1;
            results.total_bytes += body_bytes;
            if !query.matches_document([&body, &metadata_text], [&body_frequencies, &metadata_frequencies]) {
                return Ok(());
            }
        }
        results.hits.push(DocumentHit {
            store_index,
            entry: entry.clone(),
            metadata,
            score: 0.0,
            body_frequencies,
            metadata_frequencies,
            body_bytes,
        });
        Ok(())
    }

    fn matches_tags(&self, metadata: &DocumentMetadata) -> bool {
        match self.tag_match_mode {
            TagMatchMode::Any => self.tags.is_empty() || self.tags.iter().any(|tag| has_tag(metadata, tag)),
            TagMatchMode::All => self.tags.iter().all(|tag| has_tag(metadata, tag)),
        }
    }
}

fn has_tag(metadata: &DocumentMetadata, normalized_tag: &str) -> bool {
    metadata.tags.iter().any(|tag| normalize_tag(tag) == normalized_tag)
}

/// Applies `normalize_text` to each line, with a fast path for ASCII lines.
fn normalize_lines(text: &str) -> String {
    let mut normalized = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line.is_ascii() { normalized += line } else { normalized.extend([&normalize_text(line), "\n"]) }
    }
    normalized.make_ascii_lowercase();
    normalized
}

impl DocumentSearchResults {
    fn score_hits(&mut self, query: &DocumentQuery) {
        self.term_weights = query
            .terms
            .iter()
            .enumerate()
            .map(|(index, term)| term.weight * self.compute_idf(index))
            .collect();
        let average_bytes = (self.total_bytes as f32 / self.document_count as f32).max(1.0);
        for hit in &mut self.hits {
            let saturation = BM25_K1 * (1.0 - BM25_B + BM25_B * hit.body_bytes as f32 / average_bytes);
            for (index, weight) in self.term_weights.iter().enumerate() {
                let body_frequency = hit.body_frequencies[index];
                let body_score = body_frequency * (BM25_K1 + 1.0) / (body_frequency + saturation);
                let metadata_score = METADATA_MATCH_WEIGHT * hit.metadata_frequencies[index].min(1.0);
                hit.score += (body_score + metadata_score) * weight;
            }
        }
    }

    /// Returns the inverse document frequency of the term at `term_index`.
    fn compute_idf(&self, term_index: usize) -> f32 {
        let document_frequency: f32 = self
            .hits
            .iter()
            .map(|hit| (hit.body_frequencies[term_index] + hit.metadata_frequencies[term_index]).min(1.0))
            .sum();
        (1.0 + (self.document_count as f32 - document_frequency + 0.5) / (document_frequency + 0.5)).ln()
    }
}
