//! The arguments that every subcommand has.

use std::process::exit;

use clap::Args;
use lockgate_tests::name_and_value;

use crate::stage::Side;

#[derive(Args)]
pub struct Choice {
    /// Only the cases whose names hold one of these
    cases: Vec<String>,
    /// Print the names of the cases, and run nothing
    #[arg(long)]
    list: bool,
    /// Run one side alone, and print its records as JSON lines
    #[arg(long, value_name = "SIDE")]
    pub show: Option<Side>,
    /// Another option for both sides of each chosen case
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub option: Vec<(String, String)>,
}

impl Choice {
    pub fn chose(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|part| case.contains(part))
    }

    /// The original comes first.
    pub fn sides(&self) -> Vec<Side> {
        self.show.map_or(vec![Side::Original, Side::Lockgate], |side| vec![side])
    }

    /// Ends the program unless some of these cases are to be run. Call it before any server starts.
    pub fn review<'a>(&self, cases: impl IntoIterator<Item = &'a String>) {
        let chosen: Vec<_> = cases.into_iter().filter(|name| self.chose(name)).collect();
        if chosen.is_empty() {
            eprintln!("No case has such a name; --list shows them all.");
            exit(2);
        }
        if self.list {
            chosen.iter().for_each(|name| println!("{name}"));
            exit(0);
        }
    }
}
