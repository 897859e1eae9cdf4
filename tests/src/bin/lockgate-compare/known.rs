//! Where Lockgate differs on purpose.

use std::sync::LazyLock;

use regex::Regex;

struct Known {
    /// Found in the case's name.
    cases: &'static str,
    /// Found in `<topic or collection> <key> <path> original: <value> lockgate: <value>`, or what else is printed.
    difference: &'static str,
    reason: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        cases: "^debezium/",
        difference: r"/headers/__debezium\.context\.\w+ original: .* lockgate: absent$",
        reason: "Lockgate writes no __debezium.context headers, as with extended.headers.enabled=false",
    },
    Known {
        cases: "^debezium/",
        difference: r#"^\S+\.(dropped|renamed|arrived) null only from Lockgate: .*"op":"t""#,
        reason: "a drop or rename is a truncate; the original says nothing, so copies keep the documents",
    },
    Known {
        cases: "^debezium/",
        difference: r#"/source/snapshot original: ("true" lockgate: "last"|"last" lockgate: "true")$"#,
        reason: "the collections are copied in another order, so another document is the last",
    },
    Known {
        cases: "^(debezium|mongo-kafka)/",
        difference: r#"^\S+\.arrived .* only from Lockgate: .*item [12]"#,
        reason: "a collection that is renamed into view is copied; the original never sends its documents",
    },
    Known {
        cases: "^mongo-kafka/(document-only|schema-given|schema-inferred-types)$",
        difference: r"^\S+\.(items|plain|types) .* only from Lockgate: null$",
        reason: "with documents only, a delete is a tombstone by default; the original drops it",
    },
    Known {
        cases: "^mongo-kafka/tombstones$",
        difference: r#"^\S+\.(dropped|renamed) \{"_id": \{"_data".* only from the original: null$"#,
        reason: "the original makes a drop or rename a tombstone for a key that never was",
    },
    Known {
        cases: "^mongo-kafka/schema-inferred-types$",
        difference: "/v1 original: -1000 lockgate: 4294967295000$",
        reason: "the original takes a BSON timestamp's seconds as signed, so those after 2038 fall before 1970",
    },
    Known {
        cases: "^sink/maps$",
        difference: r"/document(/shop)? \(order\) ",
        reason: "the original writes a map's fields in the order of their hashes",
    },
    Known {
        cases: "^sink/maps$",
        difference: r#"/document/since original: \{"\$date":.* lockgate: "DateTime"#,
        reason: "Extended JSON in a map is read as it is in a string; the original stores the wrapper as a document",
    },
    Known {
        cases: "^sink/structs$",
        difference: r#"/document/defaulted original: .*the default.* lockgate: "Null"$"#,
        reason: "the original replaces null with the field's default",
    },
    Known {
        cases: "^sink/change-stream$",
        difference: r"Int32\(2[01]\) /document/history/[45] original: .* lockgate: absent$",
        reason: "the original ignores truncatedArrays, and keeps items that the source has dropped",
    },
];

/// Differences inside JSON text, as (the original's spelling, Lockgate's, the reason). The rest of the text must match.
const SPELLINGS: &[(&str, &str, &str)] = &[
    (
        r#"": (-?Infinity|NaN)\b"#,
        r#"": {"$$numberDouble": "$1"}"#,
        "the original writes NaN and the infinities as bare words, which are not JSON",
    ),
    (
        r#"\{"\$ref": "shop\.items", ?"\$id": \{"\$oid": "\w+"\}\}"#,
        r#"{"$$dbPointer": $0}"#,
        "the original writes a dbPointer as a DBRef, which reads back as a document",
    ),
];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub fn reason(case: &str, difference: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<Vec<[Regex; 2]>> =
        LazyLock::new(|| KNOWN.iter().map(|known| [known.cases, known.difference].map(compile)).collect());
    let at = PATTERNS.iter().position(|[cases, pattern]| cases.is_match(case) && pattern.is_match(difference))?;
    Some(KNOWN[at].reason)
}

/// The original's text as Lockgate would spell it, and the reason for each change.
pub fn respell(original: &str) -> (String, Vec<&'static str>) {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| SPELLINGS.iter().map(|each| compile(each.0)).collect());
    let (mut text, mut reasons) = (original.to_owned(), Vec::new());
    for (pattern, &(_, ours, reason)) in PATTERNS.iter().zip(SPELLINGS) {
        if pattern.is_match(&text) {
            text = pattern.replace_all(&text, ours).into_owned();
            reasons.push(reason);
        }
    }
    (text, reasons)
}
