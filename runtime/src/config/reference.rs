//! Every setting and option as Markdown, from its declaration.

use lockgate_connector::{AnyPlugin, Kind, OptionSpec, Plugin, Role, Support};

use super::options::all_options;
use super::{Plugins, Settings};

const WIDTH: usize = 120;
const INTRODUCTION: &str = "# Reference

Written by `lockgate reference` from the options' declarations. In the source tree, `./dev reference` updates this page.

A `*` in a name stands for any text. A list is separated by commas. An option with **no effect** only tunes the
original, and is accepted. A **refused** one would change the data; where a value stands beside it, that one is accepted.
";

pub fn reference(plugins: Vec<AnyPlugin>) -> String {
    let (plugins, converters) = (Plugins::new(plugins), lockgate_registry::converter_options());
    let mut page = Page(INTRODUCTION.to_owned());

    page.heading(2, "The worker");
    page.paragraph("These go in `worker.properties`, as may the options of [converters](#converters).");
    page.options(&without(&Settings::options(), &converters));

    let [of_sources, of_sinks] = [Role::Source, Role::Sink].map(|role| {
        let bare = plugins.iter().find(|it| it.role == role).map(|it| Plugin { options: Vec::new(), ..it.clone() });
        without(&bare.as_ref().map(all_options).unwrap_or_default(), &converters)
    });
    let common: Vec<_> = of_sources.iter().copied().filter(|spec| of_sinks.contains(spec)).collect();
    page.heading(2, "Every connector");
    page.options(&common);
    for (role, title, of_role) in [(Role::Source, "Sources", of_sources), (Role::Sink, "Sinks", of_sinks)] {
        page.heading(2, title);
        page.paragraph("Each takes these, beside its own.");
        page.options(&without(&of_role, &common));
        for plugin in plugins.iter().filter(|plugin| plugin.role == role) {
            page.heading(3, &format!("`{}`", plugin.class));
            page.options(&plugin.options);
        }
    }

    let classes = plugins.classes();
    let of_kind = |kind: &'static str| classes.iter().filter(move |(_, own, _)| *own == kind);
    for (kind, title, prefix) in
        [("transformation", "Transforms", "transforms"), ("predicate", "Predicates", "predicates")]
    {
        page.heading(2, title);
        let condition = if kind == "predicate" { "" } else { ", `predicate` and `negate`" };
        page.paragraph(&format!("Their options follow `{prefix}.<alias>.`, as do `type`{condition}."));
        page.classes(of_kind(kind).map(|(class, _, options)| (*class, &options[..])));
    }

    page.heading(2, "Converters");
    page.list("Keys and values", of_kind("converter").map(|(class, ..)| format!("`{class}`")));
    page.list("Headers", of_kind("header_converter").map(|(class, ..)| format!("`{class}`")));
    page.paragraph("Each option that starts with `value.` has a twin with `key` in the place of `value`.");
    page.options(&converters.into_iter().filter(|spec| !spec.name.starts_with("key.")).collect::<Vec<_>>());
    page.0
}

fn without(specs: &[OptionSpec], others: &[OptionSpec]) -> Vec<OptionSpec> {
    specs.iter().copied().filter(|spec| !others.contains(spec)).collect()
}

struct Page(String);

impl Page {
    fn heading(&mut self, level: usize, title: &str) {
        self.paragraph(&format!("{} {title}", "#".repeat(level)));
    }

    fn paragraph(&mut self, text: &str) {
        self.0.extend(["\n", text, "\n"]);
    }

    /// Nothing if there are no items.
    fn list(&mut self, title: &str, items: impl Iterator<Item = String>) {
        let (mut text, mut line_start, mut separator) = (format!("**{title}:**"), 0, "");
        for item in items {
            text += std::mem::replace(&mut separator, ",");
            if text.len() - line_start + item.len() + 2 > WIDTH {
                text.push('\n');
                line_start = text.len();
            } else {
                text.push(' ');
            }
            text += &item;
        }
        if !separator.is_empty() {
            self.paragraph(&text);
        }
    }

    /// A class's `$Key` and `$Value` stand together if they take the same options.
    fn classes<'a>(&mut self, classes: impl Iterator<Item = (&'a str, &'a [OptionSpec])>) {
        let classes: Vec<_> = classes.collect();
        let stem = |class: &'a str| class.split('$').next();
        for family in classes.chunk_by(|one, next| stem(one.0) == stem(next.0) && one.1 == next.1) {
            let (first, options) = family[0];
            let others = family[1..].iter().filter_map(|(class, _)| Some(format!(", `${}`", class.split_once('$')?.1)));
            self.heading(3, &format!("`{first}`{}", others.collect::<String>()));
            self.options(options);
        }
    }

    fn options(&mut self, specs: &[OptionSpec]) {
        let of = |support| specs.iter().filter(move |spec| spec.support == support);
        if specs.is_empty() {
            self.paragraph("It has no options of its own.");
        }
        let honoured: Vec<_> = of(Support::Honoured).copied().collect();
        let are_alike = |one: &OptionSpec, next: &OptionSpec| *one == OptionSpec { name: one.name, ..*next };
        let rows: String = honoured.chunk_by(are_alike).map(row).collect();
        if !rows.is_empty() {
            self.paragraph(&format!("| Option | Value | Default | Meaning |\n|---|---|---|---|{rows}"));
        }
        self.list("No effect", of(Support::Tuning).map(names));
        let with_value = |spec: &OptionSpec| match spec.default {
            Some(accepted) => format!("{} (`{accepted}`)", names(spec)),
            None => names(spec),
        };
        self.list("Refused", of(Support::Refused).map(with_value));
    }
}

fn names(spec: &OptionSpec) -> String {
    [spec.name].iter().chain(spec.aliases).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ")
}

/// For options that differ only in name.
fn row(alike: &[OptionSpec]) -> String {
    let (spec, all_names) = (&alike[0], alike.iter().map(names).collect::<Vec<_>>().join(", "));
    let is_unbounded = |limit: i64| limit.unsigned_abs() >= i32::MAX as u64;
    let value = match spec.kind {
        Kind::Text => "text".to_owned(),
        Kind::Secret => "secret".to_owned(),
        Kind::Bool => "boolean".to_owned(),
        Kind::List => "list".to_owned(),
        Kind::Int { min, max } if is_unbounded(min) && is_unbounded(max) => "whole number".to_owned(),
        Kind::Int { min, max } if is_unbounded(max) => format!("{min} or more"),
        Kind::Int { min, max } => format!("{min} to {max}"),
        Kind::Choice(choices) => choices.iter().map(|choice| format!("`{choice}`")).collect::<Vec<_>>().join(", "),
    };
    let default = match spec.default {
        _ if spec.required => "required".to_owned(),
        None | Some("") => String::new(),
        Some(default) => format!("`{default}`"),
    };
    let cells = [all_names, value, default, spec.help.to_owned()].map(|cell| cell.replace('|', "\\|"));
    format!("\n| {} |", cells.join(" | "))
}
