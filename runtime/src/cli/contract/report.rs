//! Tells what was drafted, and what to do next.

use std::io::{Result, Write};
use std::path::{Path, PathBuf};

use tabwriter::TabWriter;

use crate::draft::{Draft, Note, Sample};

const FIELDS_SHOWN: usize = 8;

/// Where the source's config is.
pub enum Origin {
    File(PathBuf),
    Worker(String),
}

pub fn report(draft: &Draft, [contract, schema]: &[PathBuf; 2], origin: &Origin) -> Result<()> {
    let mut out = TabWriter::new(std::io::stdout());
    let basis = match draft.sample {
        None => "the columns".to_owned(),
        Some(Sample { documents: 1, complete: true }) => "the only document".to_owned(),
        Some(Sample { documents, complete: true }) => format!("all {documents} documents"),
        Some(Sample { documents, complete: false }) => format!("a sample of {documents} documents"),
    };
    writeln!(out, "Drafted {}@{} from {basis} of {}:", draft.name, draft.version, draft.from)?;
    writeln!(out, "  {}\n  {}", contract.display(), schema.display())?;
    if draft.sample.as_ref().is_some_and(|sample| !sample.complete) {
        writeln!(out, "A document of a shape that the sample missed will stop the source; --sample N looks at more.")?;
    }
    if draft.sample.is_some() {
        disagreements(draft, &mut out)?;
    }
    draft.notes.iter().try_for_each(|each| note(each, &mut out))?;
    writeln!(out, "\nNext:")?;
    for (at, step) in next_steps(draft, contract, schema, origin).iter().enumerate() {
        writeln!(out, "  {}. {step}", at + 1)?;
    }
    out.flush()
}

fn disagreements(draft: &Draft, out: &mut impl Write) -> Result<()> {
    if draft.disagreements.is_empty() {
        return writeln!(out, "\nNo field's types disagree.");
    }
    writeln!(out, "\nFields whose types disagree:")?;
    for field in &draft.disagreements {
        writeln!(out, "  {}, drafted as {}", field.path, field.drafted_as)?;
        for seen in &field.types {
            writeln!(out, "    {}\t{}\tas in _id {}", seen.name, seen.count, seen.example_id)?;
        }
    }
    Ok(())
}

fn note(Note { message, fields }: &Note, out: &mut impl Write) -> Result<()> {
    writeln!(out, "\n{message}{}", if fields.is_empty() { "." } else { ":" })?;
    fields.iter().take(FIELDS_SHOWN).try_for_each(|field| writeln!(out, "  {field}"))?;
    match fields.len().saturating_sub(FIELDS_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more, which --json lists"),
    }
}

fn next_steps(draft: &Draft, contract: &Path, schema: &Path, origin: &Origin) -> Vec<String> {
    let (name, contract) = (&draft.name, shell_word(contract));
    let mut steps = vec![privacy_step(&schema.display().to_string(), std::slice::from_ref(draft))];
    steps.extend(draft.obstacle.iter().map(|obstacle| format!("It does not apply yet: {obstacle}")));
    let (place, apply) = match origin {
        Origin::File(file) => (file.display().to_string(), format!("{contract} {}", shell_word(file))),
        Origin::Worker(source) if !draft.named_by_connector => {
            (format!("the config of {source}"), format!("{contract} THAT_CONFIG"))
        }
        Origin::Worker(_) => (String::new(), contract),
    };
    steps.extend((!draft.named_by_connector).then(|| format!("Add {name} to the option `contracts` in {place}.")));
    steps.push(format!("lockgate apply {apply}"));
    steps.push(format!("lockgate tail {} --from-start", draft.topic));
    steps
}

pub fn privacy_step(place: &str, drafts: &[Draft]) -> String {
    let secrets: Vec<String> = drafts.iter().flat_map(Draft::likely_secrets).collect();
    let such_as = if secrets.is_empty() { String::new() } else { format!(", such as {}", secrets.join(", ")) };
    format!("Every field in {place} becomes public. Take out those that must stay private{such_as}.")
}

pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.chars().all(|letter| letter.is_alphanumeric() || "._-/".contains(letter)) {
        true => text.into_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
