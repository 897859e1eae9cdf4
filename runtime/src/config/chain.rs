//! Reads `transforms` and `predicates`.

use lockgate_connector::transform::{Class, Predicate, Transform};
use lockgate_connector::{Config, Kind, OptionSpec, Options, nearest};

use super::{Job, Plugins};

const TYPE: OptionSpec = OptionSpec::new("type", Kind::Text, "Its class.");
const CONDITION: &[OptionSpec] = &[
    OptionSpec::new(
        "predicate",
        Kind::Text,
        "The alias of a predicate. Records that fail it are passed on as they are.",
    ),
    OptionSpec::new("negate", Kind::Bool, "Whether it applies to the records that fail the predicate instead.")
        .default("false"),
];

/// The classes of one kind: transforms, or predicates.
pub struct Family<T: ?Sized> {
    /// The option that lists the aliases.
    option: &'static str,
    /// What each class takes beside `type` and its own.
    common: &'static [OptionSpec],
    pub classes: Vec<Class<T>>,
}

impl Family<dyn Transform> {
    pub fn transforms() -> Self {
        Self { option: "transforms", common: CONDITION, classes: Vec::new() }
    }
}

impl Family<dyn Predicate> {
    pub fn predicates() -> Self {
        Self { option: "predicates", common: &[], classes: Vec::new() }
    }
}

impl<T: ?Sized> Family<T> {
    fn find(&self, name: &str) -> Result<&Class<T>, String> {
        let names = |class: &Class<T>| [class.class, class.class.rsplit('.').next().unwrap_or(class.class)];
        // Configs that passed through a shell or a template often have a dot for the dollar sign.
        let is_named = |own: &&str| *own == name || own.replace('$', ".") == name;
        if let Some(class) = self.classes.iter().find(|class| names(class).iter().any(is_named)) {
            return Ok(class);
        }
        let known = || self.classes.iter().flat_map(names);
        Err(match nearest(name, known()) {
            _ if known().any(|own| own.strip_suffix("$Value") == Some(name)) => {
                format!("{name} comes as {name}$Key and {name}$Value; name one, in quotes that keep the $ from a shell")
            }
            Some(near) => format!("unknown class {name}; did you mean {near}?"),
            None => {
                format!("unknown class {name}; GET /connector-plugins?connectorsOnly=false lists all that there are")
            }
        })
    }

    fn specs(&self, class: Option<&Class<T>>) -> Vec<OptionSpec> {
        let own = class.map_or(&[][..], |class| &class.options);
        [&[TYPE.required(), OptionSpec::tuning("plugin.version")], self.common, own].concat()
    }

    /// Every option of the aliases that `config` lists, under its whole name.
    pub fn options_in(&self, config: &Config) -> Vec<(String, OptionSpec)> {
        let aliases = config.get(self.option).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let of_alias = |alias| {
            let prefix = format!("{}.{alias}.", self.option);
            let class = config.get(&format!("{prefix}type")).and_then(|name| self.find(name.trim()).ok());
            self.specs(class).into_iter().map(move |spec| (format!("{prefix}{}", spec.name), spec))
        };
        aliases.filter(|alias| !alias.is_empty()).flat_map(of_alias).collect()
    }

    /// Declares the secret options of all classes under any alias, as `transforms.*.salt`. Once for a worker.
    pub fn secrets(&self) -> impl Iterator<Item = OptionSpec> {
        let secrets = self.classes.iter().flat_map(|class| &class.options).filter(|spec| spec.kind == Kind::Secret);
        let names = secrets.flat_map(|spec| spec.aliases.iter().chain([&spec.name]));
        names.map(|name| OptionSpec::new(format!("{}.*.{name}", self.option).leak(), Kind::Secret, ""))
    }

    /// Reports to `connector` what is wrong with any alias that it lists, and leaves that one out.
    fn read(&self, connector: &Options) -> Vec<Chosen<T>> {
        let mut chosen = Vec::<Chosen<T>>::new();
        for alias in connector.list(self.option) {
            if chosen.iter().any(|earlier| earlier.alias == alias) {
                connector.reject(self.option, format!("lists {alias} twice; to apply it twice, give it two aliases"));
                continue;
            }
            let prefix = format!("{}.{alias}.", self.option);
            let config = connector.with_prefix(&prefix);
            let class = match config.get("type").map(|name| name.trim()).filter(|name| !name.is_empty()) {
                Some(name) => self.find(name),
                None => Err(self.lacks_type(connector, alias)),
            };
            let Ok(class) = class.inspect_err(|fault| connector.reject(&format!("{prefix}type"), fault)) else {
                continue;
            };
            let class = Class { options: self.specs(Some(class)), ..class.clone() };
            let options = Options::new(&class.options, &config);
            (class.configure)(&options);
            for problem in options.into_problems() {
                connector.reject(&format!("{prefix}{}", problem.option), problem.message);
            }
            chosen.push(Chosen { alias: alias.to_owned(), class, config });
        }
        chosen
    }

    fn lacks_type(&self, connector: &Options, alias: &str) -> String {
        let given = connector.with_prefix(&format!("{}.", self.option));
        let listed = connector.list(self.option);
        let unlisted = given.keys().filter(|key| key.strip_suffix(".type").is_none_or(|it| !listed.contains(&it)));
        match nearest(&format!("{alias}.type"), unlisted.map(String::as_str)) {
            Some(typo) => format!("is required; is {}.{typo} meant to be it?", self.option),
            None => "is required".to_owned(),
        }
    }
}

/// A class with the options of one alias, which are known to be good.
pub struct Chosen<T: ?Sized> {
    pub alias: String,
    pub class: Class<T>,
    config: Config,
}

impl<T: ?Sized> Chosen<T> {
    fn options(&self) -> Options<'_> {
        Options::new(&self.class.options, &self.config)
    }

    pub fn start(&self) -> Box<T> {
        (self.class.configure)(&self.options())
    }
}

#[derive(Default)]
pub struct ChainSpec {
    pub steps: Vec<StepSpec>,
    pub predicates: Vec<Chosen<dyn Predicate>>,
}

pub struct StepSpec {
    pub transform: Chosen<dyn Transform>,
    /// An index into the predicates, and the answer for which the transform applies.
    pub condition: Option<(usize, bool)>,
}

impl ChainSpec {
    pub(super) fn read(plugins: &Plugins, connector: &Options, job: &Job) -> Self {
        if matches!(job, Job::Source(source) if !source.raw) && connector.is_set("transforms") {
            let advice = "use a contract's `transform` step, or set contracts.raw=true";
            connector.reject("transforms", format!("they apply to raw topics alone, and none are written; {advice}"));
        }
        let (predicates, listed) = (plugins.predicates.read(connector), connector.list("predicates"));
        let step = |transform: Chosen<dyn Transform>| {
            let options = transform.options();
            let reject =
                |option, fault: String| connector.reject(&format!("transforms.{}.{option}", transform.alias), fault);
            let wanted = options.get("predicate");
            match wanted {
                Some(alias) if !listed.contains(&alias) => {
                    let hint = nearest(alias, listed.iter().copied()).map(|near| format!("; did you mean {near}?"));
                    reject("predicate", format!("predicates does not list {alias}{}", hint.unwrap_or_default()));
                }
                None if options.flag("negate") => reject("negate", "needs a predicate; name one, or remove it".into()),
                _ => {}
            }
            let predicate = predicates.iter().position(|predicate| Some(&*predicate.alias) == wanted);
            let condition = predicate.map(|index| (index, !options.flag("negate")));
            drop(options);
            StepSpec { transform, condition }
        };
        Self { steps: plugins.transforms.read(connector).into_iter().map(step).collect(), predicates }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }
}
