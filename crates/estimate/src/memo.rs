//! A map that forgets what has not been used lately.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ahash::RandomState;

/// Entries in each of the two generations.
const GENERATION: usize = 1 << 15;

pub(crate) struct Memo<V>(Mutex<Generations<V>>);

pub(crate) struct Generations<V> {
    young: HashMap<u64, V, RandomState>,
    old: HashMap<u64, V, RandomState>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(Mutex::new(Generations { young: HashMap::default(), old: HashMap::default() }))
    }
}

impl<V> Memo<V> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Generations<V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<V: Clone> Generations<V> {
    pub(crate) fn get(&mut self, key: u64) -> Option<V> {
        if let Some(value) = self.young.get(&key) {
            return Some(value.clone());
        }
        let value = self.old.remove(&key)?;
        self.insert(key, value.clone());
        Some(value)
    }

    pub(crate) fn insert(&mut self, key: u64, value: V) {
        if self.young.len() == GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_used_outlives_two_generations() {
        let memo = Memo::default();
        let mut memo = memo.lock();
        for key in 0..3 * GENERATION as u64 {
            memo.insert(key, ());
            assert_eq!(memo.get(0), Some(()));
        }
        assert_eq!(memo.get(1), None);
        assert!(memo.young.len() + memo.old.len() <= 2 * GENERATION);
    }
}
