use lockgate_transforms::java::{DateFormat, Pattern, Rewrite};

#[test]
fn patterns_mean_what_they_do_in_java() {
    for (pattern, matching, other) in [
        (r"\d+", "12", "١٢"),
        (r"[\w&&[^b]]+", "a_1", "ab"),
        (r"\Qa.b\E.", "a.bc", "axbc"),
        (r"(?!audit).*", "orders", "audit_log"),
        (r"(a)\1|b", "aa", "aab"),
        (r"a*+b|a++a", "aab", "aa"),
        (r"\p{Alpha}\P{Digit}\p{IsLatin}", "a-é", "é-é"),
        (r"(?iu)a\<\h\0101", "A< a", "A<1a"),
        (r"(?u)[]:~~]", "~", "a"),
        (r"(?<n>a)\k<n>(?-u:b)", "aab", "ab"),
    ] {
        let compiled = Pattern::new(pattern).unwrap();
        assert_eq!([matching, other].map(|text| compiled.matches(text).unwrap()), [true, false], "{pattern}");
    }
    for pattern in ["a)(b", r"a\", "(?U)a", "a{99999999}"] {
        assert!(Pattern::new(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn replacements_are_those_of_replace_first() {
    for (pattern, replacement, text, expected) in [
        (r"(\w+)\.(?<table>.*)", "${table}_$1x", "a.b", Some("b_ax")),
        ("(a)(x)?", r"$10\$$2", "a", Some("a0$")),
        ("(.*?)", "p_$1", "ab", Some("p_ab")),
        ("a|ab", "x", "ab", Some("xb")),
        ("a", "x", "ab", None),
    ] {
        let rewrite = Rewrite::new(Pattern::new(pattern).unwrap(), replacement).unwrap();
        assert_eq!(rewrite.apply(text).unwrap().as_deref(), expected, "{pattern}");
    }
    for replacement in ["$", "$a", "${a", "${a}", "\\"] {
        assert!(Rewrite::new(Pattern::new("a").unwrap(), replacement).is_err(), "{replacement}");
    }
}

#[test]
fn dates_are_written_by_every_letter() {
    // Sunday, 29 December 2024, which is in the first week of 2025.
    for (pattern, expected) in [
        ("G yyyy yy YYYY M MM MMM MMMM w W D d F", "AD 2024 24 2025 12 12 Dec December 1 5 364 29 5"),
        ("E EEEE u a H kk K h m ss S z Z XXX", "Sun Sunday 7 AM 0 24 0 12 4 05 6 UTC +0000 Z"),
        ("h 'o''clock' ''ss.SSSSSS", "12 o'clock '05.006000"),
    ] {
        let mut text = String::new();
        DateFormat::new(pattern).unwrap().format(1_735_430_645_006, &mut text).unwrap();
        assert_eq!(text, expected);
    }
}

#[test]
fn dates_are_read_exactly_or_not_at_all() {
    let iso = "yyyy-MM-dd'T'HH:mm:ss.SSSX";
    for (pattern, text, expected) in [
        (iso, "1970-01-01T02:00:00.5+02", Some(500)),
        (iso, "1970-01-01T00:00:00.123456Z", Some(123)),
        (iso, "1970-02-30T00:00:00.000Z", None),
        (iso, "1970-01-01T00:60:00.000Z", None),
        ("yyyyMMddHH", "1970010203", Some(97_200_000)),
        ("EEE, d MMM yyyy h:mm a z", "thu, 1 JANUARY 1970 1:30 pm GMT-01:00", Some(52_200_000)),
        ("yy-DDD", "00-001 and more", Some(946_684_800_000)),
        ("yyyy-MM-dd", "0001-01-01", Some(-62_135_596_800_000)),
        ("yyyy", "99999999999999999999", None),
        ("YYYY-MM-dd", "1970-01-01", None),
        ("MMM", "éé", None),
    ] {
        assert_eq!(DateFormat::new(pattern).unwrap().parse(text).ok(), expected, "{text}");
    }
}
