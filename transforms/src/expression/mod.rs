//! CEL expressions over a row or a document.
//!
//! The `cel` crate parses them and supplies the string and calendar functions. It has no type
//! checker and no decimals, and it boxes each value and looks up each name, so operators run here:
//! [`check`] turns the syntax into a typed [`Node`] tree that reads a row by position.

mod check;
mod conversions;
mod draft;
mod edited;
mod eval;
mod findings;
mod functions;
mod index;
mod kind;
mod library;
mod lists;
mod node;
mod numbers;
mod operators;
mod scope;
mod search;
mod types;

use cel::{Env, IdedExpr};

pub use crate::edit::Path;
pub use check::{Absence, check};
pub use conversions::{parse_date, parse_timestamp};
pub use draft::Draft;
pub use edited::edited;
pub use findings::{Findings, ID_SLOT};
pub use kind::Kind;
pub use node::{Meta, Node, Op};
pub use numbers::{finite, to_decimal, to_double};
pub use operators::{as_bson, decimal_beside};
pub use scope::{Scope, Scratch};
pub use search::blame;
pub use types::Naming;

const MAX_BYTES: usize = 16 * 1024;
const MAX_NESTING: u16 = 64;

/// Parsed, but not yet checked against a table.
#[derive(Debug)]
pub struct Expression {
    text: String,
    syntax: IdedExpr,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() {
            return Err("the expression is empty; an empty string is written '\"\"'".to_owned());
        }
        if text.len() > MAX_BYTES {
            return Err(format!("an expression may have at most {MAX_BYTES} bytes"));
        }
        // An empty environment expands no macros, so `has` and `map` arrive as plain calls.
        let parser = Env::default().with_optional_support(false).parser();
        match parser.max_recursion_depth(MAX_NESTING).enable_ident_escape_syntax(true).parse(text) {
            Ok(syntax) => Ok(Self { text: text.to_owned(), syntax }),
            Err(failure) if failure.errors.iter().any(|error| format!("{error:?}").contains("Recursion limit")) => {
                Err(format!("an expression may nest at most {MAX_NESTING} deep"))
            }
            Err(failure) => {
                let place = failure.errors.first().map_or_else(String::new, |error| {
                    format!(" at {}:{}: {}", error.pos.0, error.pos.1, crate::suggest::excerpt(&error.msg))
                });
                Err(format!("`{}` is not valid CEL{place}", crate::suggest::excerpt(text)))
            }
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}
