//! `java.util.regex`: its patterns, and its syntax for replacements.

use std::fmt::Write;
use std::iter::Peekable;
use std::str::Chars;

use fancy_regex::{Regex, RegexBuilder};

use crate::suggest::excerpt;

const MAX_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 8 << 20;
/// Java's classes of these names hold ASCII alone.
const POSIX: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];

#[derive(Debug, Clone)]
pub struct Pattern {
    anywhere: Regex,
    whole: Regex,
}

impl Pattern {
    pub fn new(java: &str) -> Result<Self, String> {
        let refuse = |cause: String| format!("\"{}\" is not a usable regular expression: {cause}", excerpt(java));
        if java.len() > MAX_BYTES {
            return Err(refuse(format!("it has more than {MAX_BYTES} bytes")));
        }
        let compile = |pattern: &str| {
            let built = RegexBuilder::new(pattern).delegate_size_limit(MAX_COMPILED_BYTES).build();
            built.map_err(|error| refuse(excerpt(&error.to_string())))
        };
        let pattern = translate(java).map_err(refuse)?;
        // On its own first, since a stray bracket could pair with those put round it.
        Ok(Self { anywhere: compile(&pattern)?, whole: compile(&format!(r"\A(?:{pattern})\z"))? })
    }

    /// `Matcher.matches`: all of `text` must match.
    pub fn matches(&self, text: &str) -> Result<bool, String> {
        self.whole.is_match(text).map_err(gave_up)
    }
}

fn gave_up(error: fancy_regex::Error) -> String {
    format!("the regular expression backtracks too much ({error}); simplify it")
}

/// Respells what means something else to the Rust crates.
fn translate(java: &str) -> Result<String, String> {
    let (mut out, mut rest, mut classes) = (String::new(), java.chars().peekable(), 0_usize);
    while let Some(character) = rest.next() {
        match character {
            '\\' => escape(&mut rest, &mut out)?,
            '[' => {
                classes += 1;
                out.push('[');
                out.extend(rest.next_if_eq(&'^'));
                if let Some(first) = rest.next_if(|first| matches!(first, ']' | ':')) {
                    literal(first, &mut out);
                }
            }
            ']' if classes > 0 => {
                classes -= 1;
                out.push(']');
            }
            '~' | '-' if classes > 0 && rest.peek() == Some(&character) => literal(character, &mut out),
            '(' if classes == 0 && rest.next_if_eq(&'?').is_some() => {
                let flags: String = std::iter::from_fn(|| rest.next_if(|flag| "idmsuxU-".contains(*flag))).collect();
                if flags.contains('U') {
                    return Err(r"the flag U is not supported; write classes such as \p{L}".to_owned());
                }
                // Case is always folded by Unicode's rules here, and only `\n` ends a line.
                let kept = flags.replace(['u', 'd'], "");
                let kept = kept.trim_end_matches('-');
                if flags.is_empty() || !kept.is_empty() || rest.next_if_eq(&')').is_none() {
                    out.extend(["(?", kept]);
                }
            }
            other => out.push(other),
        }
    }
    Ok(out)
}

/// `rest` follows a backslash.
fn escape(rest: &mut Peekable<Chars<'_>>, out: &mut String) -> Result<(), String> {
    let letter = rest.next().ok_or("it ends with a backslash")?;
    let mut class = |members: &str| out.extend([if letter.is_uppercase() { "[^" } else { "[" }, members, "]"]);
    match letter {
        'd' | 'D' => class("0-9"),
        'w' | 'W' => class("0-9A-Za-z_"),
        's' | 'S' => class(r"\x20\t-\r"),
        'h' | 'H' => class(r"\t\p{Zs}\x{180e}"),
        'v' | 'V' => class(r"\n-\r\x{85}\x{2028}\x{2029}"),
        'p' | 'P' if rest.next_if_eq(&'{').is_some() => {
            let name: String = rest.by_ref().take_while(|character| *character != '}').collect();
            match POSIX.contains(&name.as_str()) {
                true => class(&format!("[:{}:]", name.to_ascii_lowercase())),
                false => class(&format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(&name))),
            }
        }
        'Q' => {
            while let Some(quoted) = rest.next()
                && !(quoted == '\\' && rest.next_if_eq(&'E').is_some())
            {
                literal(quoted, out);
            }
        }
        '0' => {
            let most = if rest.peek().is_some_and(|first| *first <= '3') { 3 } else { 2 };
            let digits: String = std::iter::from_fn(|| rest.next_if(|digit| digit.is_digit(8))).take(most).collect();
            literal(u8::from_str_radix(&digits, 8).map_err(|_| r"\0 needs octal digits")?.into(), out);
        }
        'c' => {
            let control = rest.next().filter(char::is_ascii).ok_or(r"\c needs a letter")?;
            literal((control as u8 ^ 0x40).into(), out);
        }
        _ if letter.is_ascii_alphanumeric() => out.extend(['\\', letter]),
        _ => literal(letter, out),
    }
    Ok(())
}

fn literal(character: char, out: &mut String) {
    write!(out, r"\x{{{:x}}}", u32::from(character)).expect("writing to a String cannot fail");
}

/// What Connect's routers do to a name.
#[derive(Debug, Clone)]
pub struct Rewrite {
    pattern: Pattern,
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
enum Piece {
    Character(char),
    Group(usize),
}

impl Rewrite {
    /// In `replacement`, `$1` and `${name}` are groups, and a backslash makes the next character plain.
    pub fn new(pattern: Pattern, replacement: &str) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), replacement.chars().peekable());
        while let Some(character) = rest.next() {
            pieces.push(match character {
                '\\' => Piece::Character(rest.next().ok_or("the replacement ends with a backslash")?),
                '$' => Piece::Group(group(&pattern.anywhere, &mut rest)?),
                other => Piece::Character(other),
            });
        }
        Ok(Self { pattern, pieces })
    }

    /// `None` unless all of `text` matches. As `replaceFirst` does, it then searches anew, and may
    /// replace less than the whole: `(.*?)` first matches nothing.
    pub fn apply(&self, text: &str) -> Result<Option<String>, String> {
        if !self.pattern.matches(text)? {
            return Ok(None);
        }
        let Some(groups) = self.pattern.anywhere.captures(text).map_err(gave_up)? else { return Ok(None) };
        let found = groups.get(0).expect("group 0 is the match");
        let mut rewritten = text[..found.start()].to_owned();
        for piece in &self.pieces {
            match piece {
                Piece::Character(character) => rewritten.push(*character),
                Piece::Group(number) => rewritten.extend(groups.get(*number).map(|group| group.as_str())),
            }
        }
        Ok(Some(rewritten + &text[found.end()..]))
    }
}

/// `rest` follows a `$`. A number takes as many digits as still name a group.
fn group(regex: &Regex, rest: &mut Peekable<Chars<'_>>) -> Result<usize, String> {
    if rest.next_if_eq(&'{').is_some() {
        let name: String = std::iter::from_fn(|| rest.next_if(|character| *character != '}')).collect();
        rest.next().ok_or("the replacement has a `${` without its `}`")?;
        let number = regex.capture_names().position(|known| known == Some(&name));
        return number.ok_or_else(|| format!("the regular expression has no group named {}", excerpt(&name)));
    }
    let digit = |character: Option<&char>| character?.to_digit(10).map(|digit| digit as usize);
    let mut number = digit(rest.next().as_ref()).ok_or(r"`$` must start `$1` or `${name}`; a plain one is `\$`")?;
    while let Some(longer) = digit(rest.peek()).map(|digit| number * 10 + digit)
        && longer < regex.captures_len()
    {
        number = longer;
        rest.next();
    }
    if number < regex.captures_len() {
        Ok(number)
    } else {
        Err(format!("the regular expression has no group {number}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pattern_panics() {
        let samples = [
            r"(?iu)(\w+)\.(?<table>[^.\s]+)\.(.*)",
            r"\Qshop.\E[\p{Lower}\d_-]+\h?\P{IsGreek}*",
            r"(?!tmp)(.)\1?[^]~]*\056\cA?.*",
        ];
        lockgate_fuzz::text(&samples, 2000, |java| {
            // Compiling a long one is slow, and is the library's work.
            if java.len() > 200 {
                return translate(java).is_ok();
            }
            Pattern::new(java).and_then(|pattern| Rewrite::new(pattern, "$0")?.apply("shop.public.café")).is_ok()
        });
    }

    #[test]
    fn no_replacement_panics() {
        let pattern = Pattern::new(r"(\w+)\.(?<table>[^.]+)(\.old)?").unwrap();
        lockgate_fuzz::text(&["$1-${table}$3", r"\$é$10\\"], 3000, |replacement| {
            Rewrite::new(pattern.clone(), replacement).and_then(|rewrite| rewrite.apply("shop.café")).is_ok()
        });
    }
}
