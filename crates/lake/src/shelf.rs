//! What is remembered of data files. Files never change, so nothing here can go stale.

use std::hash::Hash;

use foldhash::HashMap;

/// Values of which the least recently used go when they outgrow a budget.
pub(crate) struct Shelf<Key, Value> {
    entries: HashMap<Key, Entry<Value>>,
    bytes: usize,
    budget: usize,
    uses: u64,
}

struct Entry<Value> {
    value: Value,
    bytes: usize,
    last_use: u64,
}

impl<Key: Hash + Eq, Value: Clone> Shelf<Key, Value> {
    pub(crate) fn new(budget: usize) -> Self {
        Self { entries: HashMap::default(), bytes: 0, budget, uses: 0 }
    }

    pub(crate) fn get(&mut self, key: &Key) -> Option<Value> {
        self.uses += 1;
        let entry = self.entries.get_mut(key)?;
        entry.last_use = self.uses;
        Some(entry.value.clone())
    }

    pub(crate) fn put(&mut self, key: Key, value: Value, bytes: usize) -> Value {
        self.offer(key, value.clone(), bytes, u64::MAX);
        value
    }

    /// False, and the value is not kept, if one that was used after `spared_after` would have to go.
    pub(crate) fn offer(&mut self, key: Key, value: Value, bytes: usize, spared_after: u64) -> bool {
        while self.bytes + bytes > self.budget
            && let Some(oldest) = self.entries.values().map(|entry| entry.last_use).min()
        {
            if oldest > spared_after {
                return false;
            }
            self.keep(|_, last_use| last_use != oldest);
        }
        self.uses += 1;
        let replaced = self.entries.insert(key, Entry { value, bytes, last_use: self.uses });
        self.bytes += bytes;
        self.bytes -= replaced.map_or(0, |entry| entry.bytes);
        true
    }

    /// Every use so far is at or before this.
    pub(crate) fn uses(&self) -> u64 {
        self.uses
    }

    /// `is_wanted` is also given each value's last use.
    pub(crate) fn keep(&mut self, is_wanted: impl Fn(&Key, u64) -> bool) {
        self.entries.retain(|key, entry| is_wanted(key, entry.last_use));
        self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_makes_room() {
        let mut shelf = Shelf::new(10);
        shelf.put("a", 1, 4);
        shelf.put("b", 2, 4);
        shelf.get(&"a");
        shelf.put("c", 3, 4);
        assert_eq!(["a", "b", "c"].map(|key| shelf.get(&key)), [Some(1), None, Some(3)]);
    }

    #[test]
    fn an_offer_displaces_only_what_has_fallen_out_of_use() {
        let mut shelf = Shelf::new(10);
        shelf.put("old", 1, 4);
        let since = shelf.uses();
        assert_eq!(
            [("a", 2), ("b", 3), ("c", 4)].map(|(key, value)| shelf.offer(key, value, 4, since)),
            [true, true, false]
        );
        assert_eq!(["old", "a", "b", "c"].map(|key| shelf.get(&key)), [None, Some(2), Some(3), None]);
    }
}
