//! `docs/tutorial.md`, block by block. The harness starts the worker and the database that its `sh` block stands for.

use std::fs;

use lockgate_tests::{LogKind, PASSWORD, Postgres, PostgresOptions, Worker, eventually, repository};
use regex::Regex;

/// `…` stands for anything within a line.
fn shows(output: &str, lines: &str) -> bool {
    let line = |line| format!("(?m:^{}$)", regex::escape(line).replace('…', ".*"));
    Regex::new(&lines.lines().map(line).collect::<Vec<_>>().join("(?s:.*)")).unwrap().is_match(output)
}

#[tokio::test]
async fn its_commands_print_what_it_says() {
    let (worker, server) = tokio::join!(Worker::start(LogKind::Embedded), Postgres::start(PostgresOptions::default()));
    let database = server.database().await;
    let text = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let text = text.replace("localhost:5432/shop", &format!("127.0.0.1:{}/{}", server.port(), database.name()));
    let text = text.replace("secret", PASSWORD);
    let export = text.lines().find(|line| line.starts_with("export DB=")).unwrap();

    let (mut files, mut commands) = (0, 0);
    for block in Regex::new(r"(?s)(?:`([^`\s]+)`:\n\n)?```(\w+)\n(.*?)```").unwrap().captures_iter(&text) {
        if let Some(file) = block.get(1) {
            worker.write_file(file.as_str(), &block[3]);
            files += 1;
        }
        for step in block[3].split("$ ").skip(1).filter(|_| &block[2] == "console") {
            let (command, expected) = step.split_once('\n').unwrap();
            // What only looks may have to look again.
            let looks = ["lockgate tail", "lockgate status", "select "].iter().any(|it| command.contains(it));
            eventually(command, async || {
                let output = worker.shell(&format!("{export}; {command}")).await;
                let is_right =
                    shows(&output.stdout, expected) && output.status.success() != expected.contains("FAILED");
                assert!(is_right || looks, "{command}: {output:?}");
                if is_right { Ok(()) } else { Err(format!("{output:?}")) }
            })
            .await;
            commands += 1;
        }
    }
    assert_eq!((files, commands), (4, text.matches("\n$ ").count()));
    assert_eq!(database.count("pg_replication_slots").await, 0);
}
