//! Who may call the API, and in which role.

use std::collections::BTreeMap;
use std::fmt;

use lockgate_connector::Options;
use regex::RegexSet;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::topic_creation::patterns;

const TOKEN: &str = "api.token";
const USERS: &str = "api.users.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Admin,
    ReadOnly,
    /// Checks and registers schemas and contracts.
    Ci,
    /// Posts to some topics, and pulls from them.
    Messages,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

pub struct User {
    pub name: String,
    pub role: Role,
    /// For [`Role::Messages`].
    pub topics: RegexSet,
    password: Option<String>,
    token: Option<String>,
}

pub struct Credentials(Vec<User>);

impl Credentials {
    pub(super) fn read(options: &Options) -> Self {
        let given = options.with_prefix(USERS);
        let mut fields: BTreeMap<&str, BTreeMap<&str, &str>> = BTreeMap::new();
        for (key, value) in &given {
            match key.rsplit_once('.') {
                Some((name, field @ ("role" | "password" | "token" | "topics")))
                    if !name.is_empty() && !name.contains(':') =>
                {
                    fields.entry(name).or_default().insert(field, value.trim());
                }
                _ => options
                    .reject(&format!("{USERS}{key}"), "must be api.users.NAME.role, .password, .token or .topics"),
            }
        }
        let admin = secret(options.get(TOKEN)).map(|token| User {
            name: TOKEN.to_owned(),
            role: Role::Admin,
            topics: RegexSet::empty(),
            password: None,
            token: Some(token),
        });
        let mut users = Vec::from_iter(admin);
        for user in fields.iter().filter_map(|(name, fields)| User::read(name, fields, options)) {
            let is_token = |secret: &Option<String>, of: &User| secret.is_some() && *secret == of.token;
            let clashes = |other: &&User| {
                is_token(&user.token, other) || is_token(&user.password, other) || is_token(&other.password, &user)
            };
            if let Some(other) = users.iter().find(clashes) {
                let fault = format!("shares a token with {}; give each its own", other.name);
                options.reject(&format!("{USERS}{}", user.name), fault);
            }
            users.push(user);
        }
        Self(users)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A token also passes as the password of any `name`, since Basic is all that some clients can send.
    pub fn user(&self, name: Option<&[u8]>, secret: &[u8]) -> Option<&User> {
        let is_given = |known: &Option<String>| known.as_ref().is_some_and(|it| it.as_bytes().ct_eq(secret).into());
        self.0.iter().find(|it| is_given(&it.token) | (is_given(&it.password) & (name == Some(it.name.as_bytes()))))
    }
}

impl User {
    fn read(name: &str, fields: &BTreeMap<&str, &str>, options: &Options) -> Option<Self> {
        let [password, token] = ["password", "token"].map(|field| secret(fields.get(field).copied()));
        if password.is_none() && token.is_none() {
            options.reject(&format!("{USERS}{name}"), "needs a .password or a .token that is not empty");
        }
        let role = match fields.get("role").unwrap_or(&"").to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "admin" => Role::Admin,
            "readonly" => Role::ReadOnly,
            "ci" => Role::Ci,
            "messages" => Role::Messages,
            _ => {
                options.reject(&format!("{USERS}{name}.role"), "must be admin, read-only, ci or messages");
                return None;
            }
        };
        let option = format!("{USERS}{name}.topics");
        let topics = patterns(options, &option);
        match (role == Role::Messages, options.is_set(&option)) {
            (true, false) => options.reject(&option, "is required: a list of regular expressions, or .* for all"),
            (false, true) => options.reject(&option, "binds only the role messages; remove it, or give that role"),
            _ => {}
        }
        Some(Self { name: name.to_owned(), role, topics, password, token })
    }
}

fn secret(given: Option<&str>) -> Option<String> {
    given.map(str::trim).filter(|secret| !secret.is_empty()).map(str::to_owned)
}
