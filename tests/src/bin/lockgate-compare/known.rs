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

const KNOWN: &[Known] = &[Known {
    cases: "^debezium/",
    difference: r"/headers/__debezium\.context\.\w+ original: .* lockgate: absent$",
    reason: "Lockgate writes no __debezium.context headers, as with extended.headers.enabled=false",
}];

pub fn reason(case: &str, difference: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<Vec<[Regex; 2]>> = LazyLock::new(|| {
        let compile = |pattern| Regex::new(pattern).expect("a valid pattern");
        KNOWN.iter().map(|known| [known.cases, known.difference].map(compile)).collect()
    });
    let at = PATTERNS.iter().position(|[cases, pattern]| cases.is_match(case) && pattern.is_match(difference))?;
    Some(KNOWN[at].reason)
}
