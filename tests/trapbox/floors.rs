//! The root package keeps to the floors of `docs/architecture.md`. The compiler can't see to that within one crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use crate::support::project_root;

/// From the lowest up.
const FLOORS: [&str; 6] = ["ground", "runner", "investigation", "sandbox", "tools", "commands"];
/// These are one module each. The others are folders of modules.
const UNDIVIDED: [&str; 2] = ["runner", "sandbox"];
/// A test that drives its subject from above.
const STACK_AUDIT: &str = "investigation/stack/audit.rs";
/// It adds calls to the public API of `Sandbox` and `Builder`.
const CALL_API: &str = "tools/call/api.rs";

/// Each file's code without its comment lines, by its path from `emu/src`.
type Sources = BTreeMap<String, String>;
/// The modules that each module uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn sources() -> Sources {
    fn read(root: &Path, folder: &Path, sources: &mut Sources) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                read(root, &path, sources);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
                sources.insert(path.strip_prefix(root).unwrap().display().to_string(), code.join("\n"));
            }
        }
    }
    let root = project_root().join("emu/src");
    let mut sources = Sources::new();
    read(&root, &root, &mut sources);
    sources
}

fn first_word(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

/// Adds the paths of the tree at the start of `text`, such as `a::{b, c::d}`. Returns what follows it.
fn read_tree<'a>(text: &'a str, mut path: Vec<&'a str>, paths: &mut Vec<Vec<&'a str>>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = read_tree(rest, path.clone(), paths);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let word = first_word(text);
    match word {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" | "" => {}
        _ => path.push(word),
    }
    let rest = &text[word.len()..];
    if let Some(rest) = rest.strip_prefix("::") {
        return read_tree(rest, path, paths);
    }
    paths.push(path);
    rest
}

fn path_of(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect()
}

/// `None` for what is on no floor.
fn module_of(path: &[&str]) -> Option<String> {
    let floor = path.first().filter(|floor| FLOORS.contains(floor))?;
    Some(if UNDIVIDED.contains(floor) { &path[..1] } else { &path[..path.len().min(2)] }.join("::"))
}

fn height(module: &str) -> usize {
    FLOORS.iter().position(|floor| *floor == first_word(module)).unwrap()
}

/// Every path from `crate` or `super`, in full, and followed through the re-exports of `lib.rs`.
fn paths_in<'a>(file: &'a str, sources: &'a Sources) -> Vec<Vec<&'a str>> {
    let mut exports = Vec::new();
    for statement in sources["lib.rs"].split("pub use ").skip(1) {
        read_tree(statement, Vec::new(), &mut exports);
    }
    let code = &sources[file];
    let mut paths = Vec::new();
    for (start, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if !code[..start].ends_with("::") {
            read_tree(&code[start..], path_of(file), &mut paths);
        }
    }
    for path in &mut paths {
        while let Some(export) = exports.iter().find(|export| export.last() == path.first()) {
            path.clone_from(export);
        }
    }
    paths.retain(|path| !path.is_empty());
    paths
}

fn reaches<'a>(graph: &'a Graph, from: &'a str, goal: &str, seen: &mut BTreeSet<&'a str>) -> bool {
    let mut next = graph.get(from).into_iter().flatten();
    seen.insert(from) && next.any(|next| next == goal || reaches(graph, next, goal, seen))
}

/// The types that a file gives methods to. A method is used without a path, so it could lead up unseen.
fn extended_types(code: &str) -> impl Iterator<Item = &str> {
    let blocks = code.lines().filter_map(|line| line.strip_prefix("impl")).filter(|head| !head.contains(" for "));
    blocks.filter_map(|head| head.split_once(if head.starts_with('<') { "> " } else { " " })).map(|it| first_word(it.1))
}

fn problems(sources: &Sources) -> Vec<String> {
    let mut problems = Vec::new();
    let mut graph = Graph::new();
    for (file, code) in sources.iter().filter(|(file, _)| *file != STACK_AUDIT) {
        let Some(module) = module_of(&path_of(file)) else {
            if !["lib", "main", "fuzzing"].contains(&path_of(file)[0]) {
                problems.push(format!("{file} is on no floor"));
            }
            continue;
        };
        for path in paths_in(file, sources) {
            let Some(used) = module_of(&path).filter(|used| height(used) <= height(&module)) else {
                problems.push(format!("{file} points up, to {}", path.join("::")));
                continue;
            };
            if used != module {
                if file != CALL_API && extended_types(code).any(|name| path.last() == Some(&name)) {
                    problems.push(format!("{file} adds methods to {}", path.join("::")));
                }
                graph.entry(module.clone()).or_default().insert(used);
            }
        }
    }
    let in_cycles = graph.keys().filter(|module| reaches(&graph, module, module, &mut BTreeSet::new()));
    problems.extend(in_cycles.map(|module| format!("{module} is in a cycle")));
    problems
}

#[test]
fn no_module_points_up_or_is_in_a_cycle() {
    assert_eq!(problems(&sources()), [""; 0]);
}

#[test]
fn each_kind_of_breach_is_found() {
    let sound = sources();
    for (file, code, problem) in [
        ("runner/new.rs", "use crate::{Error, tools::{gdb as g, scan}};", "runner/new.rs points up, to tools::scan"),
        ("runner/new.rs", "fn f(_: &crate::Sandbox) {}", "runner/new.rs points up, to sandbox::Sandbox"),
        ("ground/new.rs", "use super::super::runner::Now;", "ground/new.rs points up, to runner::Now"),
        ("commands/suite/new.rs", "use crate::cli::main;", "commands::suite is in a cycle"),
        ("tools/new.rs", "use crate::Sandbox;\nimpl Sandbox {}", "tools/new.rs adds methods to sandbox::Sandbox"),
        ("new.rs", "", "new.rs is on no floor"),
    ] {
        let mut sources = sound.clone();
        sources.insert(file.to_owned(), code.to_owned());
        let found = problems(&sources);
        assert!(found.iter().any(|it| it == problem), "{code}: {found:?}");
    }
}
