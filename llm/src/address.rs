//! Turns the endpoint that a user names into the URL that requests go to. `http://localhost:8080` becomes
//! `http://localhost:8080/v1/chat/completions`.

use std::net::IpAddr;

use anyhow::{Context, Result};
use reqwest::Url;

const ROUTE: &str = "/chat/completions";

/// The URL for chat completions. The error doesn't quote `endpoint`, which may hold a password.
pub fn completions_url(endpoint: &str) -> Result<Url> {
    let mut url = Url::parse(endpoint.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .context("the endpoint must be an http or https URL, such as http://localhost:8080")?;
    let path = url.path().trim_end_matches('/');
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let missing = match path {
        _ if path.ends_with(ROUTE) => String::new(),
        _ if path.split('/').any(is_version) => ROUTE.into(),
        _ => format!("/v1{ROUTE}"),
    };
    url.set_path(&format!("{path}{missing}"));
    Ok(url)
}

/// The URL without its user, its password and its query, any of which may be a credential.
pub fn without_credentials(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// Whether the URL names this machine.
pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_endpoint_leaves_out_is_added() {
        for (given, expected) in [
            ("http://h:1", "http://h:1/v1/chat/completions"),
            ("http://h:1/v1/", "http://h:1/v1/chat/completions"),
            ("https://h/vendor", "https://h/vendor/v1/chat/completions"),
            ("https://h/v1beta/openai", "https://h/v1beta/openai/chat/completions"),
            ("https://h/x/chat/completions/?api-version=3", "https://h/x/chat/completions?api-version=3"),
        ] {
            assert_eq!(completions_url(given).unwrap().as_str(), expected);
        }
        for given in ["", "localhost:8080", "file:///v1", "http://"] {
            assert!(completions_url(given).is_err(), "{given}");
        }
    }

    #[test]
    fn only_loopback_hosts_are_local() {
        let local = ["http://localhost", "http://127.0.0.2:1", "http://[::1]:1", "http://localhost.example"]
            .map(|given| is_local(&completions_url(given).unwrap()));
        assert_eq!(local, [true, true, true, false]);
    }
}
