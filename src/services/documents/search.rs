//! Searches the requested scopes, and summarizes the matches on other branches.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::bank::{BranchLookup, DocumentScope, MemoryBank, ScopeWarnings};
use crate::memory_bank::search::{DocumentCriteria, DocumentHit, DocumentSearchResults};
use crate::memory_bank::store::DocumentStore;
use crate::util::error::Result;
use crate::util::sort::IndirectSort;

#[derive(Clone, Copy)]
pub enum SearchScopes<'a> {
    Global,
    Branches(BranchSelection<'a>),
    BranchesAndGlobal(BranchSelection<'a>),
}

#[derive(Clone, Copy)]
pub enum BranchSelection<'a> {
    /// `None` selects the current branch.
    One(Option<&'a str>),
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DocumentOrder {
    Relevance,
    Recency,
}

pub struct DocumentSearch {
    /// Limited to the requested scopes.
    pub results: DocumentSearchResults,
    /// Sorted by the score of each branch's best hit.
    pub other_branches: Vec<OtherBranchMatches>,
    pub warnings: ScopeWarnings,
    stores: Vec<DocumentStore>,
}

pub struct OtherBranchMatches {
    pub branch: Option<String>,
    pub hit_count: usize,
    pub best_path: String,
}

impl DocumentSearch {
    /// Returns `None` for the global scope.
    pub fn get_branch(&self, store_index: usize) -> Option<&str> {
        self.stores[store_index].branch.as_deref()
    }
}

pub fn search_documents(
    bank: &MemoryBank,
    criteria: &DocumentCriteria,
    scopes: SearchScopes,
    order: DocumentOrder,
) -> Result<DocumentSearch> {
    let (mut stores, warnings) = open_requested_stores(bank, scopes)?;
    let requested_count = stores.len();
    if let SearchScopes::Branches(BranchSelection::One(_))
    | SearchScopes::BranchesAndGlobal(BranchSelection::One(_)) = scopes
        && !criteria.is_unfiltered()
    {
        let mut other_stores = bank.list_branch_stores();
        other_stores.retain(|other| !stores.iter().any(|store| store.has_same_directory(other)));
        stores.extend(other_stores);
    }

    let mut results = criteria.search_documents(&stores)?;
    let best_score = results.hits.first().map_or(0.0, |hit| hit.score);
    let other_hits = results.hits.extract_if(.., |hit| hit.store_index >= requested_count);
    let other_branches = group_hits_by_branch(other_hits, &stores, best_score);
    results.unreadable_documents.retain(|document| document.store_index < requested_count);
    if order == DocumentOrder::Recency {
        results.hits.sort_indirectly_by_cached_key(|hit| Reverse(hit.entry.read_modified_time()));
    }
    Ok(DocumentSearch { results, other_branches, warnings, stores })
}

fn open_requested_stores(
    bank: &MemoryBank,
    scopes: SearchScopes,
) -> Result<(Vec<DocumentStore>, ScopeWarnings)> {
    let mut stores = Vec::new();
    let mut warnings = ScopeWarnings { branch: None, docs_directory: bank.find_missing_bank_warning() };
    if let SearchScopes::Branches(BranchSelection::One(branch)) = scopes {
        // Without the global scope, an undetectable branch is an error instead of a warning.
        bank.open_store(DocumentScope::Branch(branch))?;
    }
    if let SearchScopes::Branches(branches) | SearchScopes::BranchesAndGlobal(branches) = scopes {
        match branches {
            BranchSelection::All => stores = bank.list_branch_stores(),
            BranchSelection::One(branch) => match bank.find_branch_store(branch)? {
                BranchLookup::Found(store) => stores.push(store),
                BranchLookup::Unavailable(reason) => warnings.branch = Some(reason),
            },
        }
    }
    if let SearchScopes::Global | SearchScopes::BranchesAndGlobal(_) = scopes {
        stores.push(bank.open_store(DocumentScope::Global)?);
    }
    Ok((stores, warnings))
}

/// Nearly every document shares a word with a query, so only hits with at least half of `best_score` are counted.
fn group_hits_by_branch(
    hits: impl Iterator<Item = DocumentHit>,
    stores: &[DocumentStore],
    best_score: f32,
) -> Vec<OtherBranchMatches> {
    let mut matches_by_store = IndexMap::new();
    for hit in hits.filter(|hit| hit.score >= best_score / 2.0) {
        let matches = matches_by_store.entry(hit.store_index).or_insert_with(|| OtherBranchMatches {
            branch: stores[hit.store_index].branch.clone(),
            hit_count: 0,
            best_path: hit.entry.path,
        });
        matches.hit_count += 1;
    }
    matches_by_store.into_values().collect()
}
