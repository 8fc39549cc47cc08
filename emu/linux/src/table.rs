//! A map that checkpoints share, entry by entry.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
    rc::Rc,
};

#[derive(Clone)]
pub(crate) struct Table<K, V>(BTreeMap<K, Rc<V>>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Copy + Ord, V: Clone> Table<K, V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, key: K) -> bool {
        self.0.contains_key(&key)
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.0.get(&key).map(Rc::as_ref)
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.0.get_mut(&key).map(Rc::make_mut)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0.insert(key, Rc::new(value));
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        self.0.remove(&key).map(Rc::unwrap_or_clone)
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = &V> {
        self.0.values().map(Rc::as_ref)
    }
}

/// For keys that the kernel itself keeps, never for one that a guest passed.
impl<K: Copy + Ord, V: Clone> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        self.get(key).expect("a live id")
    }
}

impl<K: Copy + Ord, V: Clone> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        self.get_mut(key).expect("a live id")
    }
}
