//! Results as JUnit XML, which every CI system shows.

use std::fmt::Write;

use super::{Status, Tally, Verdict};
use crate::report::printable;

pub(crate) fn junit(verdicts: &[Verdict], tally: &Tally) -> String {
    let counts =
        format!(r#"tests="{}" failures="{}" errors="{}""#, verdicts.len(), tally.failed - tally.errors, tally.errors);
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"trapbox\" {counts}>\n"
    );
    for verdict in verdicts {
        let (name, variant, seconds) =
            (escape(&verdict.name), escape(&verdict.variant), verdict.duration.as_secs_f64());
        let _ = write!(xml, r#"    <testcase classname="{name}" name="{name}@{variant}" time="{seconds:.3}""#);
        let _ = if verdict.status.is_failure() {
            let tag = if verdict.status == Status::Error { "error" } else { "failure" };
            let (message, text) = (verdict.status.meaning(), escape(&verdict.explanation()));
            writeln!(xml, ">\n      <{tag} message=\"{message}\">{text}</{tag}>\n    </testcase>")
        } else {
            writeln!(xml, "/>")
        };
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn escape(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(printable).collect();
    lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
