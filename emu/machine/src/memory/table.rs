//! A table of numbered values that is cheap to clone.

use std::rc::Rc;

const CHUNK: usize = 32;

/// Clones share each chunk of values until one of them changes it.
#[derive(Clone)]
pub struct Table<T> {
    chunks: Vec<Rc<[Option<T>; CHUNK]>>,
    next: u32,
    free: Rc<Vec<u32>>,
}

#[allow(clippy::new_without_default, clippy::len_without_is_empty, reason = "nobody would call them")]
impl<T: Clone> Table<T> {
    pub fn new() -> Self {
        Self { chunks: Vec::new(), next: 0, free: Rc::default() }
    }

    pub fn len(&self) -> usize {
        self.next as usize - self.free.len()
    }

    /// The most values that it has held at once.
    pub(super) fn peak(&self) -> usize {
        self.next as usize
    }

    pub fn insert(&mut self, value: T) -> u32 {
        let id = Rc::make_mut(&mut self.free).pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        });
        if id as usize / CHUNK == self.chunks.len() {
            self.chunks.push(Rc::new([const { None }; CHUNK]));
        }
        *self.slot(id) = Some(value);
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        Rc::make_mut(&mut self.free).push(id);
        self.slot(id).take().expect("a live id")
    }

    pub fn get(&self, id: u32) -> &T {
        self.chunks[id as usize / CHUNK][id as usize % CHUNK].as_ref().expect("a live id")
    }

    pub fn get_mut(&mut self, id: u32) -> &mut T {
        self.slot(id).as_mut().expect("a live id")
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let slots = self.chunks.iter().flat_map(|chunk| chunk.iter());
        (0..).zip(slots).filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    fn slot(&mut self, id: u32) -> &mut Option<T> {
        &mut Rc::make_mut(&mut self.chunks[id as usize / CHUNK])[id as usize % CHUNK]
    }
}
