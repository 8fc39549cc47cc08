use super::*;

const BASE: u64 = 0x10000;

fn memory_with(prot: Prot, options: Options) -> (Memory, SpaceId) {
    let mut memory = Memory::new(options).unwrap();
    let space = memory.create_space();
    memory.map(space, Mapping::zeros(BASE..BASE + 4 * PAGE_SIZE, prot));
    (memory, space)
}

fn byte(memory: &Memory, space: SpaceId, address: u64) -> Option<u64> {
    memory.peek_number(space, address, 1)
}

fn shared(id: ObjectId, start: u64, prot: Prot) -> Mapping {
    let (backing, flags) = (Backing::Object { id, offset: 0 }, MappingFlags::SHARED);
    Mapping { backing, flags, ..Mapping::zeros(start..start + 2 * PAGE_SIZE, prot) }
}

fn changes(memory: &Memory, cursor: &mut Cursor) -> Vec<Change> {
    std::iter::from_fn(|| memory.next_change(cursor)).collect()
}

#[test]
fn forks_and_checkpoints_keep_their_own_bytes() {
    let (mut memory, parent) = memory_with(Prot::RW, Options::default());
    memory.write(parent, BASE, &[1]).unwrap();
    let child = memory.fork_space(parent);
    let checkpoint = memory.clone();
    memory.write(child, BASE, &[2]).unwrap();
    memory.write(parent, BASE, &[3]).unwrap();
    assert_eq!((byte(&memory, parent, BASE), byte(&memory, child, BASE)), (Some(3), Some(2)));
    assert_eq!((byte(&checkpoint, parent, BASE), byte(&checkpoint, child, BASE)), (Some(1), Some(1)));
    assert_eq!((memory.used(), checkpoint.used()), (2 * PAGE_SIZE, PAGE_SIZE));
}

#[test]
fn a_write_that_faults_writes_nothing() {
    let (mut memory, space) = memory_with(Prot::RW, Options::default());
    memory.protect(space, BASE + PAGE_SIZE..BASE + 2 * PAGE_SIZE, Prot::READ);
    let fault = memory.write(space, BASE + PAGE_SIZE - 1, &[7, 7]).unwrap_err();
    assert_eq!((fault.address, fault.kind), (BASE + PAGE_SIZE, FaultKind::Protection));
    assert_eq!(byte(&memory, space, BASE + PAGE_SIZE - 1), Some(0));
    assert_eq!(memory.mappings(space).len(), 3);
    memory.protect(space, BASE + PAGE_SIZE..BASE + 2 * PAGE_SIZE, Prot::RW);
    assert_eq!(memory.mappings(space).len(), 1);
}

#[test]
fn only_written_pages_count_towards_the_limit() {
    let (mut memory, space) = memory_with(Prot::RW, Options { limit: PAGE_SIZE, ..Options::default() });
    memory.map(space, Mapping::zeros(1 << 40..2 << 40, Prot::RW));
    memory.read(space, BASE, &mut [0; 3 * PAGE_SIZE as usize]).unwrap();
    memory.write(space, 1 << 40, &[1]).unwrap();
    assert_eq!(memory.write(space, BASE, &[1]).unwrap_err().kind, FaultKind::OutOfMemory);
    assert!(memory.is_exhausted());
}

#[test]
fn a_file_and_its_mappings_agree() {
    let (mut memory, space) = memory_with(Prot::RW, Options::default());
    let file = memory.create_object(3, Some(Rc::new(b"abc".to_vec())));
    memory.map(space, shared(file, BASE, Prot::RW));
    memory.write(space, BASE, b"x").unwrap();
    memory.write_object(file, 2, b"yz").unwrap();
    let mut bytes = [0; 8];
    assert_eq!(memory.read_object(file, 0, &mut bytes).unwrap(), 4);
    assert_eq!(&bytes[..4], b"xbyz");
    assert_eq!(byte(&memory, space, BASE + 3), Some(b'z'.into()));
    assert_eq!(memory.read(space, BASE + PAGE_SIZE, &mut [0]).unwrap_err().kind, FaultKind::NoData);
    memory.resize_object(file, 1).unwrap();
    assert_eq!(byte(&memory, space, BASE + 1), Some(0));
    memory.release_object(file);
    memory.destroy_space(space);
    assert_eq!(memory.used(), 0);
}

#[test]
fn free_ranges_are_found_from_the_top() {
    let (mut memory, space) = memory_with(Prot::RW, Options::default());
    let within = PAGE_SIZE..BASE + 4 * PAGE_SIZE;
    memory.unmap(space, BASE + PAGE_SIZE..BASE + 2 * PAGE_SIZE);
    assert_eq!(memory.find_free(space, PAGE_SIZE, PAGE_SIZE, within.clone()), Some(BASE + PAGE_SIZE));
    assert_eq!(memory.find_free(space, 2 * PAGE_SIZE, PAGE_SIZE, within.clone()), Some(BASE - 2 * PAGE_SIZE));
    assert_eq!(memory.find_free(space, BASE, PAGE_SIZE, within), None);
}

#[test]
fn only_a_store_into_translated_bytes_voids_code() {
    let (mut memory, space) = memory_with(Prot::RWX, Options::default());
    let mut cursor = Cursor::default();
    memory.write(space, BASE, &[1; 8]).unwrap();
    let frame = memory.code_page(space, BASE).unwrap().translation.frame;
    memory.mark_code(frame, 0..8);
    changes(&memory, &mut cursor);
    memory.write(space, BASE + 8, &[2]).unwrap();
    assert_eq!(changes(&memory, &mut cursor), []);
    memory.write(space, BASE + 7, &[2]).unwrap();
    assert_eq!(changes(&memory, &mut cursor), [Change::Code(frame)]);
}

#[test]
fn code_written_through_another_mapping_is_stale_until_both_caches_are_flushed() {
    let (mut memory, space) = memory_with(Prot::RW, Options { track_icache: true, ..Options::default() });
    let (file, code) = (memory.create_object(PAGE_SIZE, None), 0x80000);
    memory.map(space, shared(file, BASE, Prot::RW));
    memory.map(space, shared(file, code, Prot::RX));
    let is_stale = |memory: &mut Memory| memory.code_page(space, code).unwrap().is_stale(0..4);
    memory.write(space, BASE, &[1; 4]).unwrap();
    assert!(!is_stale(&mut memory), "the first fetch flushes");
    memory.write(space, BASE, &[2; 4]).unwrap();
    let operate = |memory: &mut Memory, address, operation| {
        memory.issue_cache_operation(space, address, operation);
        memory.complete_cache_operations();
        memory.synchronize_context();
    };
    operate(&mut memory, code, CacheOperation::InvalidateInstructions);
    assert!(is_stale(&mut memory));
    operate(&mut memory, BASE, CacheOperation::CleanData);
    assert!(is_stale(&mut memory));
    operate(&mut memory, code, CacheOperation::InvalidateInstructions);
    assert!(!is_stale(&mut memory));
}

#[test]
fn bookkeeping_follows_mappings_and_page_tables() {
    let (mut memory, parent) = memory_with(Prot::RW, Options::default());
    let empty = memory.bookkeeping();
    memory.write(parent, BASE, &[1]).unwrap();
    let written = memory.bookkeeping();
    let child = memory.fork_space(parent);
    assert!(written > empty && memory.bookkeeping() == 2 * written);
    memory.protect(child, BASE + PAGE_SIZE..BASE + 2 * PAGE_SIZE, Prot::READ);
    memory.relocate(child, BASE..BASE + PAGE_SIZE, 1 << 30);
    [parent, child].into_iter().for_each(|space| memory.destroy_space(space));
    assert_eq!((memory.bookkeeping(), memory.used(), memory.peak()), (0, 0, PAGE_SIZE));
}
