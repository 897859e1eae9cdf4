//! Decides whether a message crosses a link, by the sites that it has been at.

use bytes::Bytes;
use lockgate_messaging::names;

use crate::config::Link;

pub enum Passage {
    /// With the new value of [`names::SITES`], if the link names its sites.
    Open(Option<Bytes>),
    /// It is not for the far site, for this reason.
    Closed(String),
}

impl Link {
    /// `header` gives the message's last of that name.
    pub(super) fn passage<'a>(&self, topic: &str, header: impl Fn(&str) -> Option<&'a [u8]>) -> Passage {
        let text = |name| header(name).map(String::from_utf8_lossy);
        let routing_key = text(names::ROUTING_KEY);
        let matches =
            |set: &regex::RegexSet| [topic].into_iter().chain(routing_key.as_deref()).any(|it| set.is_match(it));
        if (!self.include.is_empty() && !matches(&self.include)) || (!self.exclude.is_empty() && matches(&self.exclude))
        {
            return Passage::Closed("link.include or link.exclude leaves it out".to_owned());
        }
        let Some(link) = &self.sites else { return Passage::Open(None) };
        let passed = text(names::SITES).unwrap_or_default();
        let mut sites: Vec<&str> = passed.split(',').map(str::trim).filter(|site| !site.is_empty()).collect();
        if sites.last() != Some(&&*link.from) {
            sites.push(&link.from);
        }
        if sites.contains(&&*link.to) {
            return Passage::Closed(format!("it has been at {} already", link.to));
        }
        if sites.len() > link.max_hops {
            let (hops, most) = (sites.len(), link.max_hops);
            return Passage::Closed(format!("this would be its hop {hops}, and link.max.hops is {most}"));
        }
        sites.push(&link.to);
        Passage::Open(Some(sites.join(",").into()))
    }
}

pub fn last_header<'a>(headers: &'a [(impl AsRef<[u8]>, Option<Bytes>)], name: &str) -> Option<&'a [u8]> {
    headers.iter().rfind(|(other, _)| other.as_ref() == name.as_bytes())?.1.as_deref()
}

pub fn set_sites<N: AsRef<[u8]> + From<&'static str>>(headers: &mut Vec<(N, Option<Bytes>)>, sites: Bytes) {
    headers.retain(|(name, _)| name.as_ref() != names::SITES.as_bytes());
    headers.push((names::SITES.into(), Some(sites)));
}
