//! Pagination parameters and results.

#[derive(Clone, Copy)]
pub struct PageParams {
    pub limit: usize,
    pub offset: usize,
}

/// The rows of one page, and the row count of the full list.
pub struct PageResult<T> {
    pub rows: Vec<T>,
    pub total_count: usize,
}

impl PageParams {
    /// The limit of a page that extends to the end of the list.
    pub const UNLIMITED: usize = usize::MAX;

    pub fn from_limit(limit: usize) -> Self {
        Self { limit, offset: 0 }
    }

    pub fn is_unlimited(self) -> bool {
        self.limit == Self::UNLIMITED
    }

    pub fn paginate_rows<T>(self, rows: Vec<T>) -> PageResult<T> {
        PageResult {
            total_count: rows.len(),
            rows: rows.into_iter().skip(self.offset).take(self.limit).collect(),
        }
    }
}

impl<T> PageResult<T> {
    pub fn map_rows<R>(self, convert: impl FnMut(T) -> R) -> PageResult<R> {
        PageResult { rows: self.rows.into_iter().map(convert).collect(), total_count: self.total_count }
    }
}
