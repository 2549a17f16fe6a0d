//! The hosts that a job may reach.

use std::{net::Ipv6Addr, num::NonZeroU16};

use sekisho_contract::Template;
use sekisho_protocol::Value;

use crate::Plan;

const THIS_MACHINE: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

#[derive(Clone, Debug)]
pub enum Network {
    /// Empty, by default: the gate is the only way out.
    Hosts(Vec<String>),
    All,
}

/// Why an entry of `network` cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadHost {
    #[error("`{0}` is not a host")]
    Malformed(String),
    #[error("only single ports of this machine are forwarded")]
    NoPort,
}

/// A run's inputs do not give a job the host that it takes from them.
#[derive(Debug, thiserror::Error)]
#[error("in the `network` of `{job}`, `{entry}` gives no host: {why}; give a host or a URL")]
pub struct NoHost {
    job: String,
    entry: String,
    why: String,
}

impl Plan {
    /// Adds to each job's `network` the hosts that it takes from the run's inputs. Until then, it
    /// may reach only those that are written out.
    pub fn bind_hosts(&mut self, inputs: Value) -> Result<(), NoHost> {
        let roots = [("inputs", inputs)];
        for job in &mut self.jobs {
            let Network::Hosts(hosts) = &mut job.process.network else { continue };
            for entry in job.process.hosts_from_inputs.drain(..) {
                hosts.push(host_from(&entry, &roots).map_err(|why| NoHost {
                    job: job.name.clone(),
                    entry: entry.source().to_owned(),
                    why,
                })?);
            }
        }
        Ok(())
    }
}

fn host_from(entry: &Template, roots: &[(&str, Value)]) -> Result<String, String> {
    let text = entry.render(roots).map_err(|error| error.to_string())?;
    let host = host_of_url(text.trim()).unwrap_or_else(|| text.trim().to_owned());
    if host.starts_with('*') && !entry.source().starts_with('*') {
        return Err("an input names one host, without `*`".to_owned());
    }
    check_host(&host).map(|()| host).map_err(|bad| bad.to_string().escape_debug().collect())
}

fn host_of_url(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split(['/', '?', '#', '\\']).next()?.rsplit('@').next()?.to_ascii_lowercase();
    let port = match scheme.to_ascii_lowercase().as_str() {
        _ if !THIS_MACHINE.contains(&host.as_str()) => "",
        "http" => ":80",
        "https" => ":443",
        _ => "",
    };
    Some(host + port)
}

pub(crate) fn check_host(entry: &str) -> Result<(), BadHost> {
    let with_port = entry.rsplit_once(':').filter(|(_, port)| port.parse::<NonZeroU16>().is_ok());
    let host = with_port.map_or(entry, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None if ["all", "none", "true", "false"].contains(&host) => false,
        None => host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label),
    };
    match () {
        () if !is_host => Err(BadHost::Malformed(entry.to_owned())),
        () if THIS_MACHINE.iter().any(|it| it.eq_ignore_ascii_case(entry)) => Err(BadHost::NoPort),
        () => Ok(()),
    }
}
