//! Parses a search query into terms, and counts their occurrences in a text.

use std::ops::Range;

use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;

use crate::util::error::{Result, build_validation_error};
use crate::util::secret::mask_secrets;
use crate::util::sort::IndirectSort;
use crate::util::text::excerpts::truncate_around_match;
use crate::util::text::normalize_text;

const MAX_QUERY_BYTES: usize = 2000;
const MAX_SNIPPET_BYTES: usize = 200;
const STOP_WORDS: &str = "a about an and any are as at be been but by can could did do does for from had has have how i if in \
    into is it its me my of on or our should so than that the their them then there these they this to us was we were what when \
    where which who why will with would you your";
/// Words that differ only in these suffixes are treated as the same term.
const STEM_SUFFIXES: [&str; 16] = [
    "ations", "ation", "ions", "ion", "ings", "ing", "ies", "ied", "ers", "er", "es", "ed", "ly", "s", "e",
    "y",
];
/// The weights of a match at the start of a longer word, and inside one.
const PREFIX_MATCH_WEIGHT: f32 = 0.2;
const INFIX_MATCH_WEIGHT: f32 = 0.02;
/// Hiragana is mostly grammar. A bigram of two is too common to select a document if the query has other terms.
const MIXED_HIRAGANA_WEIGHT: f32 = 0.5;
const PURE_HIRAGANA_WEIGHT: f32 = 0.1;

pub struct DocumentQuery {
    pub terms: Vec<QueryTerm>,
    phrases: Vec<String>,
    automaton: DFA,
}

pub struct QueryTerm {
    text: String,
    pub weight: f32,
}

impl DocumentQuery {
    /// Returns `None` if `query` is blank.
    pub fn new(query: &str) -> Result<Option<Self>> {
        if query.len() > MAX_QUERY_BYTES {
            return Err(build_validation_error(format!(
                "`query` has {} bytes, but the maximum is {MAX_QUERY_BYTES}.",
                query.len()
            )));
        }
        let query = normalize_text(query).replace(['“', '”'], "\"");
        let parts: Vec<&str> = query.split('"').collect();
        let words: Vec<&str> = parts.iter().flat_map(|part| part.split_whitespace()).collect();
        if words.is_empty() {
            return Ok(None);
        }
        let mut terms: Vec<QueryTerm> = words.iter().copied().flat_map(extract_terms).collect();
        if terms.is_empty() {
            terms = words.into_iter().map(QueryTerm::new).collect();
        }
        terms.sort_indirectly_by(|a, b| a.text.cmp(&b.text).then(b.weight.total_cmp(&a.weight)));
        terms.dedup_by(|a, b| a.text == b.text);
        let automaton = DFA::new(terms.iter().map(|term| &term.text))
            .map_err(|error| build_validation_error(format!("`query`: {error}.")))?;
        // Every second part is quoted, except a last part without a closing quote.
        let phrases =
            parts[..parts.len() - 1].iter().copied().skip(1).step_by(2).map(collapse_whitespace).collect();
        Ok(Some(Self { terms, phrases, automaton }))
    }

    /// Returns the weighted match count of each term in the normalized `text`.
    pub fn compute_term_frequencies(&self, text: &str) -> Vec<f32> {
        let mut frequencies = vec![0.0; self.terms.len()];
        for hit in self.automaton.try_find_overlapping_iter(text.into()).into_iter().flatten() {
            frequencies[hit.pattern()] += compute_match_weight(text, hit.range());
        }
        frequencies
    }

    /// Returns whether the normalized `texts`, which have the term `frequencies`, contain a term and every phrase.
    pub fn matches_document(&self, texts: [&str; 2], frequencies: [&[f32]; 2]) -> bool {
        if !frequencies.iter().any(|frequencies| self.has_significant_term(frequencies)) {
            return false;
        }
        if self.phrases.is_empty() {
            return true;
        }
        let texts = texts.map(collapse_whitespace);
        self.phrases.iter().all(|phrase| texts.iter().any(|text| contains_phrase(text, phrase)))
    }

    fn has_significant_term(&self, frequencies: &[f32]) -> bool {
        let has_only_grammar = self.terms.iter().all(|term| term.weight <= PURE_HIRAGANA_WEIGHT);
        self.terms.iter().zip(frequencies).any(|(term, &frequency)| {
            frequency > 0.0 && (has_only_grammar || term.weight > PURE_HIRAGANA_WEIGHT)
        })
    }

    /// Returns an excerpt of the line that scores highest by `term_weights`.
    /// The title ranks last, because a search result already includes it.
    pub fn extract_snippet(&self, text: &str, title: Option<&str>, term_weights: &[f32]) -> Option<String> {
        let text = mask_secrets(text);
        let scored_lines = text.split_inclusive(['\n', '。']).map(str::trim).map(|line| {
            let term_scores = self.compute_term_scores(line, term_weights);
            let is_title = Some(line.trim_start_matches("# ")) == title;
            // Of two lines with the same terms, the longer is preferred: a sentence is more informative than a tag.
            let factor = if is_title { 0.01 } else { (line.len().min(MAX_SNIPPET_BYTES) as f32).powf(0.1) };
            (term_scores.iter().sum::<f32>() * factor, line, term_scores)
        });
        let (_, line, term_scores) =
            scored_lines.filter(|(score, ..)| *score > 0.0).min_by(|a, b| b.0.total_cmp(&a.0))?;
        let (_, best_term) = term_scores.iter().zip(&self.terms).max_by(|a, b| a.0.total_cmp(b.0))?;
        Some(truncate_around_match(line, &best_term.text, MAX_SNIPPET_BYTES))
    }

    fn compute_term_scores(&self, line: &str, term_weights: &[f32]) -> Vec<f32> {
        let frequencies = self.compute_term_frequencies(&normalize_text(line));
        frequencies.iter().zip(term_weights).map(|(frequency, weight)| frequency.min(1.0) * weight).collect()
    }
}

impl QueryTerm {
    fn new(text: &str) -> Self {
        Self { text: text.to_owned(), weight: 1.0 }
    }
}

/// Returns the weight of the match at `range`: 1 for a complete or inflected word, and less for a part of a word.
fn compute_match_weight(text: &str, range: Range<usize>) -> f32 {
    if !text[range.clone()].starts_with(is_word_character) {
        return 1.0;
    }
    if text[..range.start].ends_with(is_word_character) {
        return INFIX_MATCH_WEIGHT;
    }
    let (head, tail) = text.split_at(range.end);
    let suffix = tail.split(|c| !is_word_character(c)).next().unwrap_or_default();
    if is_inflection_suffix(head, suffix) { 1.0 } else { PREFIX_MATCH_WEIGHT }
}

/// The suffix may repeat the last letter of `head`, as in "logged".
fn is_inflection_suffix(head: &str, suffix: &str) -> bool {
    matches!(suffix, "" | "d")
        || STEM_SUFFIXES.iter().any(|&stem_suffix| {
            suffix == stem_suffix || (suffix.get(1..) == Some(stem_suffix) && head.ends_with(&suffix[..1]))
        })
}

/// Leaves one space between words, and none next to Japanese text, where a line may break anywhere.
fn collapse_whitespace(text: &str) -> String {
    let mut collapsed = String::new();
    for word in text.split_whitespace() {
        if collapsed.ends_with(|c| !is_cjk_letter(c)) && !word.starts_with(is_cjk_letter) {
            collapsed.push(' ');
        }
        collapsed += word;
    }
    collapsed
}

fn contains_phrase(text: &str, phrase: &str) -> bool {
    text.match_indices(phrase)
        .any(|(start, _)| !is_inside_word(text, start) && !is_inside_word(text, start + phrase.len()))
}

fn is_inside_word(text: &str, index: usize) -> bool {
    text[..index].ends_with(is_word_character) && text[index..].starts_with(is_word_character)
}

/// Japanese and Chinese, which have no spaces between words.
fn is_cjk_letter(c: char) -> bool {
    c >= '\u{3005}' && c.is_alphabetic()
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() && !is_cjk_letter(c)
}

fn is_hiragana(c: char) -> bool {
    ('ぁ'..='ゖ').contains(&c)
}

/// Returns the stems of the words in `token`, and the character bigrams of its Japanese text.
fn extract_terms(token: &str) -> Vec<QueryTerm> {
    let token =
        token.trim_matches(['?', '!', '.', ',', ':', ';', '(', ')', '\'', '`']).trim_end_matches("'s");
    let mut terms: Vec<QueryTerm> = token
        .split(|c| !is_word_character(c))
        .filter(|word| !word.is_empty() && !STOP_WORDS.split(' ').any(|stop_word| stop_word == *word))
        .map(stem_word)
        .map(QueryTerm::new)
        .collect();
    // A token such as v2.1 or c++ is also a term of its own.
    if token.is_ascii() && !token.chars().all(is_word_character) {
        terms.retain(|term| term.text.len() > 1);
        terms.push(QueryTerm::new(token));
    }
    let is_hiragana_word = token.chars().all(is_hiragana);
    for run in token.split(|c| !is_cjk_letter(c)).filter(|run| !run.is_empty()) {
        let characters: Vec<char> = run.chars().collect();
        for bigram in characters.windows(characters.len().min(2)) {
            let weight = match bigram.iter().filter(|&&c| is_hiragana(c)).count() {
                count if count == 0 || is_hiragana_word => 1.0,
                count if count < bigram.len() => MIXED_HIRAGANA_WEIGHT,
                _ => PURE_HIRAGANA_WEIGHT,
            };
            terms.push(QueryTerm { text: bigram.iter().collect(), weight });
        }
    }
    terms
}

fn stem_word(word: &str) -> &str {
    for suffix in STEM_SUFFIXES {
        let min_stem_length = if matches!(suffix, "ed" | "ing" | "s") { 3 } else { 4 };
        if let Some(stem) = word.strip_suffix(suffix)
            && stem.len() >= min_stem_length
        {
            return stem;
        }
    }
    word
}
