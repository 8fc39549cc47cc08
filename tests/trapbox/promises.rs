//! What a release has promised is still there. The files in `tests/released` are only ever added to.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};
use trapbox::{Cause, Outcome, Report};

use crate::{
    faults::portable,
    support::{Arch, build, finish, project_root, trapbox},
};

fn released(name: &str) -> String {
    fs::read_to_string(project_root().join("tests/released").join(name)).unwrap()
}

/// The words of a file's `[section]`s, each with its section's name before it.
fn promised(name: &str) -> BTreeSet<String> {
    let (text, mut section, mut all) = (released(name), "", BTreeSet::new());
    for word in text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        match word.strip_prefix('[') {
            Some(name) => section = name.trim_end_matches(']'),
            None => all.extend([format!("{section} {word}")]),
        }
    }
    all
}

#[track_caller]
fn assert_same(found: &BTreeSet<String>, promised: &BTreeSet<String>) {
    let (gone, new): (Vec<_>, Vec<_>) = (promised.difference(found).collect(), found.difference(promised).collect());
    assert!(gone.is_empty(), "promised, and gone: {gone:?}");
    assert!(new.is_empty(), "new, and so a promise to add to tests/released: {new:?}");
}

#[test]
fn every_command_keeps_its_options() {
    let help = |command: &[&str]| finish(trapbox().args(command).arg("-h")).assert_success().stdout;
    let (overview, mut found) = (help(&[]), BTreeSet::new());
    let listed = overview.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap().lines().skip(1);
    let commands = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        for line in help(&[command]).lines().filter(|line| line.starts_with("  -") || line.starts_with("      --")) {
            let options = line.split_whitespace().take_while(|word| word.starts_with('-'));
            found.extend(options.map(|option| format!("{command} {}", option.trim_end_matches(','))));
        }
    }
    assert_same(&found, &promised("options.list"));
}

#[test]
fn every_key_and_value_of_a_manifest_is_still_understood() {
    let listed = finish(trapbox().args(["test", "--list"]).arg(project_root().join("tests/released/every-key-1.toml")));
    assert!(listed.assert_success().stdout.contains("profiles@x86_64-x86-64-v4\n"));
}

/// Adds `parent.field` for each field inside `value`. The same kinds of object appear under several names.
fn add_fields(form: &str, parent: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match parent {
        "registers" => return,
        "frames" | "origin" | "by" | "from" | "to" => "frame",
        "related_code" => "code",
        "chosen_at_run_time" | "allowed" => "findings",
        other => other,
    };
    value.as_array().into_iter().flatten().for_each(|item| add_fields(form, parent, item, found));
    for (name, inner) in value.as_object().into_iter().flatten() {
        found.insert(format!("{form} {kind}.{name}"));
        add_fields(form, name, inner, found);
    }
}

#[test]
fn every_json_form_keeps_its_fields() {
    let folder = tempfile::tempdir().unwrap();
    let programs = [
        ("faults", portable(Arch::Aarch64)),
        ("thunk", build(Arch::Aarch64, "jit/thunk.c", &[])),
        ("dispatch", build(Arch::Aarch64, "scan/dispatch.c", &[])),
        ("output.o", build(Arch::Aarch64, "faults/output.c", &["-c"])),
    ];
    for (name, path) in programs {
        fs::copy(path, folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join("trapbox.toml"), released("trapbox-1.toml")).unwrap();
    // str xzr, [x0]; ldr x16, 1f; br x16; nop; 1:
    let thunk = "--arch aarch64 --words f900001f,58000070,d61f0200,d503201f,{entry} --stub entry(ptr) --arg buf:1";
    let samples = [
        ("report", "run --format json --report out thunk offset".to_owned()),
        ("report", "run --format json --report out faults child".to_owned()),
        ("report", "run --format json --report out --max-instructions 9 faults spin".to_owned()),
        ("report", "run --format json --report out --core core faults literal".to_owned()),
        ("report", "explain --format json --report out core --exe faults".to_owned()),
        ("report", "call --format json --report out output.o --symbol crash_in_thread".to_owned()),
        ("report", format!("call --format json --report out {thunk}")),
        ("trace", format!("call --trace-format json --trace-file out --trace instructions --break jit {thunk}")),
        ("trace", "run --trace-format json --trace-file out --trace syscalls,calls faults literal".to_owned()),
        ("scan", "scan --format json --report out dispatch".to_owned()),
        ("cpus", "cpus --format json --report out".to_owned()),
        ("test", "test --format json --report out".to_owned()),
    ];
    let mut found = BTreeSet::new();
    for (form, command) in samples {
        for value in json_written_by(&command, folder.path()) {
            add_fields(form, value["kind"].as_str().unwrap_or_default(), &value, &mut found);
        }
    }
    assert_same(&found, &promised("fields.list"));
}

fn json_written_by(command: &str, folder: &Path) -> Vec<Value> {
    let finished = finish(trapbox().args(command.split(' ')).current_dir(folder));
    let text = fs::read_to_string(folder.join("out")).unwrap_or_else(|_| panic!("{command}: {}", finished.stderr));
    fs::remove_file(folder.join("out")).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}

#[test]
fn every_name_of_a_cause_an_outcome_a_method_and_an_action_is_kept() {
    fn again<T: serde::Serialize + serde::de::DeserializeOwned>(value: Value) -> Value {
        serde_json::to_value(serde_json::from_value::<T>(value).unwrap()).unwrap()
    }
    let outcome =
        |kind: &str| json!({"kind": kind, "code": 0, "signal": "", "number": 1, "si_code": "", "limit": 1, "unit": ""});
    for promise in promised("values.list") {
        let (field, name) = promise.split_once(' ').unwrap();
        let read = match field {
            "arch" => again::<trapbox::Arch>(name.into()),
            "cause" => again::<Cause>(name.into()),
            "method" => again::<trapbox::report::Method>(name.into()),
            "action" => again::<trapbox::report::PageAction>(name.into()),
            _ => again::<Outcome>(outcome(name))["kind"].take(),
        };
        assert_eq!(read, name);
    }
}

#[test]
fn a_later_releases_report_opens_without_what_is_new_in_it() {
    let mut later: Value = serde_json::from_str(&released("fault-1.json")).unwrap();
    later["weather"] = "fine".into();
    later["outcome"] = json!({"kind": "melted", "degrees": 120});
    later["fault"]["cause"] = "cosmic-ray".into();
    later["frames"][0]["method"] = "luck".into();
    let report = Report::from_json(&later.to_string()).unwrap();
    assert_eq!((report.outcome, report.fault.unwrap().cause), (Outcome::Unknown, Cause::Unknown));
}

#[test]
fn stored_reports_of_every_released_schema_open_whole() {
    for entry in fs::read_dir(project_root().join("tests/released")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|ending| ending == "json") {
            let stored = fs::read_to_string(&path).unwrap();
            let report = Report::from_json(&stored).unwrap();
            let [old, new] = [&stored, &report.json()].map(|text| serde_json::from_str::<Value>(text).unwrap());
            assert!(holds_all_of(&new, &old), "{}", path.display());
            assert_eq!(report.snapshot(), fs::read_to_string(path.with_extension("txt")).unwrap());
        }
    }
    assert!(Report::from_json(r#"{"schema": 99}"#).unwrap_err().to_string().contains("schema 99"));
}

fn holds_all_of(new: &Value, old: &Value) -> bool {
    match (old.as_object(), old.as_array()) {
        (Some(fields), _) => fields.iter().all(|(name, value)| holds_all_of(&new[name], value)),
        (_, Some(items)) => items.iter().enumerate().all(|(index, item)| holds_all_of(&new[index], item)),
        _ => new == old,
    }
}
