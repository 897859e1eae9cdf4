//! Loads a folder of SQL dumps.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};

use lockgate_tests::{Database, run, scratch_folder};

/// Those with `schema` in their names come first, and otherwise they go by name.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let name = |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut files = if folder.is_dir() { super::entries(folder) } else { Vec::new() };
    files.retain(|file| name(file).trim_end_matches(".gz").ends_with(".sql"));
    files.sort_by_key(|file| !name(file).contains("schema"));
    if files.is_empty() {
        eprintln!("{} is not a folder with .sql or .sql.gz files.", folder.display());
        exit(2);
    }
    files
}

pub async fn load(database: &Database, files: &[PathBuf]) {
    let scratch = scratch_folder();
    for file in files {
        eprintln!("loading {}", file.display());
        if !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            database.load(file).await;
            continue;
        }
        let packed = scratch.path().join("dump.sql.gz");
        fs::write(&packed, fs::read(file).expect("a readable dump")).expect("a copy of the dump");
        let mut gzip = Command::new("gzip");
        gzip.args(["--decompress", "--force"]).arg(&packed);
        run(gzip).await.success();
        database.load(&packed.with_extension("")).await;
    }
}
