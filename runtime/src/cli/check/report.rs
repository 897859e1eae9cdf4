//! Prints findings for people, as JSON, and as GitHub's annotations.

use std::io::{Result, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use crate::cli::client::text as word;
use crate::worker::finding::{Finding, Grade, Kind, Objection, Tally, Victims};

/// With its exit code.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed = 0,
    Failed = 1,
    Unchecked = 2,
}

pub fn json(findings: &[Finding], outcome: Outcome) -> Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        outcome: Outcome,
        findings: &'a [Finding],
    }
    writeln!(std::io::stdout(), "{}", serde_json::to_string(&Report { outcome, findings })?)
}

pub fn text(findings: &[Finding], outcome: Outcome, annotate: bool) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for finding in findings.iter().filter(|finding| finding.kind != Kind::Error) {
        let file = finding.file.as_ref().map(|file| format!(" ({})", file.display())).unwrap_or_default();
        writeln!(out, "{}", one_line(&format!("{}{file}: {}", title(finding), verdict(finding))))?;
        details(finding, &mut out)?;
    }
    if annotate {
        findings.iter().try_for_each(|finding| annotations(finding, &mut out))?;
    }
    for objection in findings.iter().filter(|finding| finding.kind == Kind::Error).flat_map(|error| &error.reasons) {
        let place = place(objection).map(|place| format!("{place}: ")).unwrap_or_default();
        writeln!(std::io::stderr(), "error: {}", one_line(&format!("{place}{}", objection.cause.trim())))?;
    }
    let count = |grade| findings.iter().filter(|finding| finding.verdict == grade).count();
    match outcome {
        Outcome::Passed => writeln!(out, "Passed."),
        Outcome::Failed => {
            writeln!(out, "Failed: {} breaking, {} refused.", count(Grade::Breaking), count(Grade::Refused))
        }
        Outcome::Unchecked => writeln!(out, "Could not check."),
    }
}

/// The indented lines under a verdict.
pub fn details(finding: &Finding, out: &mut impl Write) -> Result<()> {
    for objection in &finding.reasons {
        writeln!(out, "  - {}", one_line(&complaint(objection)))?;
        for (label, text) in [("mend", &objection.mend), ("at", &place(objection))] {
            text.iter().try_for_each(|text| writeln!(out, "    {label}: {}", one_line(text)))?;
        }
    }
    if let Some(version) = finding.next_version {
        writeln!(out, "  or leave this version as it was, and publish the change as version {version}")?;
    }
    if let Some(passed @ 1..) = finding.examples_passed {
        writeln!(out, "  examples: {passed} passed")?;
    }
    if let Some(Tally { rows, filtered, misfits, complete }) = finding.tried {
        let (extent, fit) = (if complete { "all" } else { "a sample of" }, rows - filtered - misfits);
        writeln!(out, "  tried on {extent} {rows}: {fit} fit, {filtered} filtered, {misfits} did not fit")?;
    }
    finding.notes.iter().try_for_each(|note| writeln!(out, "  note: {}", one_line(note)))
}

fn title(finding: &Finding) -> String {
    format!("{} {}", word(&json!(finding.kind)), finding.name)
}

fn verdict(finding: &Finding) -> String {
    match (finding.verdict, finding.kind, finding.backfill) {
        (Grade::Compatible, Kind::Contract, Some(true)) => "compatible in the same topic; it will be backfilled".into(),
        (Grade::Compatible, Kind::Contract, Some(false)) => "compatible in the same topic; no backfill".into(),
        (Grade::Compatible, Kind::Contract, None) => "compatible in the same topic".into(),
        (Grade::Valid, ..) => "valid; it was compared with no earlier revision".into(),
        (Grade::Unchecked, ..) => "could not be checked".into(),
        (grade, ..) => word(&json!(grade)).to_owned(),
    }
}

fn complaint(Objection { part, path, breaks, cause, count, ids, .. }: &Objection) -> String {
    let who = match breaks {
        Some(Victims::Old) => "old readers cannot read new data: ".to_owned(),
        Some(Victims::New) => "new readers cannot read old data: ".to_owned(),
        Some(Victims::All) => format!("{}: all readers break: ", part.as_deref().unwrap_or_default()),
        None => String::new(),
    };
    let path = path.as_ref().filter(|path| !path.is_empty()).map(|path| format!("{path}: ")).unwrap_or_default();
    let such_as = if ids.is_empty() { String::new() } else { format!(" (as in {})", ids.join("; ")) };
    match count {
        Some(count) => format!("{count} did not fit: {cause}{such_as}"),
        None => format!("{path}{who}{cause}"),
    }
}

pub fn place(Objection { file, line, .. }: &Objection) -> Option<String> {
    file.as_ref().map(|file| crate::cli::lines::place(file, *line))
}

/// A name or a value must not start a line of its own, which a terminal or a CI runner might obey.
pub fn one_line(text: &str) -> String {
    text.replace("\n  ", "; ").replace(char::is_control, " ").replace("##[", "## [")
}

fn annotations(finding: &Finding, out: &mut impl Write) -> Result<()> {
    let heading = match finding.kind {
        Kind::Error => "lockgate check".to_owned(),
        _ => format!("{}: {}", title(finding), verdict(finding)),
    };
    let level = if finding.verdict >= Grade::Unchecked { "error" } else { "warning" };
    let mut annotate = |level, file: Option<&PathBuf>, line: Option<usize>, message: &str| {
        let file = file.map(|file| format!("file={},", escape_property(&in_repository(file).to_string_lossy())));
        let (file, line) = (file.unwrap_or_default(), line.map(|line| format!("line={line},")).unwrap_or_default());
        writeln!(out, "::{level} {file}{line}title={}::{}", escape_property(&heading), escape(message.trim()))
    };
    for objection in &finding.reasons {
        let mend = objection.mend.as_ref().map(|mend| format!("\nMend: {mend}")).unwrap_or_default();
        let next = finding.next_version.filter(|_| objection.breaks.is_some());
        let next = next.map(|version| format!("\nOr publish the change as version {version}.")).unwrap_or_default();
        annotate(level, objection.file.as_ref(), objection.line, &format!("{}{mend}{next}", complaint(objection)))?;
    }
    match finding.verdict {
        Grade::Removed => annotate("warning", None, None, &finding.notes.join("\n")),
        Grade::Compatible if finding.backfill == Some(true) => {
            annotate("notice", finding.file.as_ref(), None, "Applying this reads the whole table again.")
        }
        _ => Ok(()),
    }
}

/// GitHub wants a path from the repository's top, wherever the command ran.
fn in_repository(file: &Path) -> PathBuf {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let top = real.ancestors().find(|folder| folder.join(".git").exists());
    top.and_then(|top| real.strip_prefix(top).ok()).unwrap_or(file).to_owned()
}

fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape(text).replace(':', "%3A").replace(',', "%2C")
}
