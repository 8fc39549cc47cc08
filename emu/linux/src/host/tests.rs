use std::{fs, rc::Rc};

use tempfile::TempDir;
use trapbox_machine::memory::Source;

use super::{Change, Changes, Host, HostKind, HostNode, Journal, NewNode, Purpose, write};

fn original() -> Vec<u8> {
    (0..10_000).map(|index| (index % 251) as u8).collect()
}

/// A stable root, whose reads aren't remembered, with `file` in it.
fn root() -> (TempDir, Rc<HostNode>) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("file"), original()).unwrap();
    let root = Host::new().root(folder.path(), Purpose::System).unwrap();
    (folder, root)
}

fn read(node: &HostNode) -> Vec<u8> {
    let HostKind::File(contents) = &node.kind else { panic!("not a file") };
    let mut bytes = vec![0; contents.length() as usize];
    contents.read_at(0, &mut bytes).unwrap();
    bytes
}

#[test]
fn contents_outlast_every_change() {
    let (folder, root) = root();
    let file = root.child(b"file").unwrap().unwrap();
    assert_eq!(write(&mut Journal::default(), &file, 4090, &[9; 10], false), Ok(10));
    let changes = [
        Change::Rename {
            node: &file,
            from: (&root, b"file"),
            to: (&root, b"moved"),
            replaced: None,
            may_replace: true,
        },
        Change::Resize { file: &file, length: 5000 },
        Change::Remove { entry: (&root, b"moved"), node: &file },
    ];
    for change in changes {
        change.make(&mut Journal::default()).unwrap();
        assert_eq!(read(&file), original());
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert!(root.child(b"file").unwrap().is_some());
}

#[test]
fn a_replayed_change_is_not_made_again() {
    let (folder, root) = root();
    let (changes, start) = (Changes::default(), Journal::default());
    let history = |mut journal| {
        let file = changes.create(&mut journal, (&root, b"new"), &NewNode::File { permissions: 0o644 }).unwrap();
        assert_eq!(write(&mut journal, &file, 0, b"guest", false), Ok(5));
    };
    history(start.clone());
    assert_eq!(fs::read(folder.path().join("new")).unwrap(), b"guest");
    fs::write(folder.path().join("new"), "later").unwrap();
    history(start);
    assert_eq!(fs::read(folder.path().join("new")).unwrap(), b"later");
}

#[test]
fn only_single_names_reach_the_host() {
    let (_folder, root) = root();
    for name in ["", ".", "..", "./file", "file/"] {
        assert!(root.child(name.as_bytes()).unwrap().is_none(), "{name}");
        let new = NewNode::Folder { permissions: 0o755 };
        assert!(Changes::default().create(&mut Journal::default(), (&root, name.as_bytes()), &new).is_err(), "{name}");
    }
}
