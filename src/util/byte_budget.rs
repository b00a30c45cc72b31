//! Incremental accounting of the bytes that remain in an output.

pub struct ByteBudget {
    remaining_bytes: usize,
}

impl ByteBudget {
    pub fn new(max_bytes: usize) -> Self {
        Self { remaining_bytes: max_bytes }
    }

    pub fn get_remaining_bytes(&self) -> usize {
        self.remaining_bytes
    }

    /// Allocates `bytes` if at least `reserved_bytes` remain afterwards. Returns whether it did.
    pub fn try_allocate_bytes(&mut self, bytes: usize, reserved_bytes: usize) -> bool {
        let fits = bytes + reserved_bytes <= self.remaining_bytes;
        if fits {
            self.remaining_bytes -= bytes;
        }
        fits
    }

    /// Allocates `bytes` even if that exhausts the budget.
    pub fn allocate_bytes(&mut self, bytes: usize) {
        self.remaining_bytes = self.remaining_bytes.saturating_sub(bytes);
    }

    /// Returns the length of the longest prefix of `item_sizes` that fits. Allocates nothing.
    pub fn count_fitting_items(&self, item_sizes: impl Iterator<Item = usize>) -> usize {
        let mut budget = Self::new(self.remaining_bytes);
        item_sizes.take_while(|&bytes| budget.try_allocate_bytes(bytes, 0)).count()
    }
}
