//! Look-up by address among ranges that come from a file or a guest, and so may be many and may overlap.

use std::{collections::BTreeMap, ops::Range};

/// Where ranges overlap, the one that was added last counts.
#[derive(Debug)]
pub struct AddressMap<T> {
    /// By start: the end and the value. These don't overlap.
    pieces: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self { pieces: BTreeMap::new() }
    }
}

impl<T: Clone> AddressMap<T> {
    pub fn get(&self, address: u64) -> Option<&T> {
        let (_, (end, value)) = self.pieces.range(..=address).next_back()?;
        (address < *end).then_some(value)
    }

    /// In order, and without overlaps.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.pieces.iter().map(|(start, (end, _))| *start..*end)
    }

    fn insert(&mut self, range: Range<u64>, value: T) {
        self.cut_at(range.start);
        self.cut_at(range.end);
        self.pieces.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.pieces.insert(range.start, (range.end, value));
    }

    fn cut_at(&mut self, address: u64) {
        if let Some((_, (end, value))) = self.pieces.range_mut(..address).next_back()
            && address < *end
        {
            let rest = (std::mem::replace(end, address), value.clone());
            self.pieces.insert(address, rest);
        }
    }
}

impl<T: Clone> FromIterator<(Range<u64>, T)> for AddressMap<T> {
    fn from_iter<Rows: IntoIterator<Item = (Range<u64>, T)>>(rows: Rows) -> Self {
        let mut map = Self::default();
        rows.into_iter().filter(|(range, _)| !range.is_empty()).for_each(|(range, value)| map.insert(range, value));
        map
    }
}

#[cfg(test)]
mod tests {
    use super::AddressMap;

    #[test]
    fn it_agrees_with_a_search_from_the_end() {
        let rows: Vec<_> = (0..40).map(|n| (n * 37 % 61..n * 37 % 61 + n * 11 % 19, n)).collect();
        let map: AddressMap<_> = rows.iter().cloned().collect();
        for address in 0..90 {
            assert_eq!(map.get(address), rows.iter().rfind(|row| row.0.contains(&address)).map(|row| &row.1));
        }
    }
}
