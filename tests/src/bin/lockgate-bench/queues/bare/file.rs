//! Appends lines and syncs each batch of them; then reads the file and counts its lines.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use lockgate_tests::scratch_folder;

use super::{SINK_BATCH, messages, timed};
use crate::timing::Timing;

const READ_BYTES: usize = 128 << 10;

pub async fn there_and_back(count: u64) -> [Timing; 2] {
    let folder = scratch_folder();
    let path = folder.path().join("bare");
    [append(&path, count).await, read(&path, count).await]
}

async fn append(path: &Path, count: u64) -> Timing {
    let lines: String = messages(count).map(|(_, payload)| payload + "\n").collect();
    let line_bytes = lines.len() / count as usize;
    let mut file = File::options().append(true).create_new(true).open(path).expect("a new file");
    timed(count, async {
        for batch in lines.as_bytes().chunks(SINK_BATCH * line_bytes) {
            file.write_all(batch).expect("room on the disk");
            file.sync_data().expect("a sync");
        }
        file.metadata().expect("the file's length").len() / line_bytes as u64
    })
    .await
}

async fn read(path: &Path, count: u64) -> Timing {
    let (mut file, mut buffer) = (File::open(path).expect("the file"), vec![0_u8; READ_BYTES]);
    timed(count, async {
        let mut lines = 0_u64;
        while let filled @ 1.. = file.read(&mut buffer).expect("the file is read") {
            lines += memchr::memchr_iter(b'\n', &buffer[..filled]).count() as u64;
        }
        lines
    })
    .await
}
