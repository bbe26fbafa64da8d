//! Holds the API key, and keeps it out of what is shown or stored. A server's error or a model's reply may
//! repeat a credential, so such text passes through here to have secrets replaced by `[hidden]`. An error
//! loses every secret. A model's reply loses only those that are too long to be ordinary words.

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::HeaderValue;
use vali_exec::KEY_VARIABLE;

const MASK: &str = "[hidden]";
/// A shorter secret than this may be an ordinary word: local servers are given keys such as `x` and `none`.
const DISTINCTIVE_LENGTH: usize = 8;

pub struct Secrets {
    key: Option<String>,
    /// The key, and whatever in the URL may be a credential. The longest come first, since one secret may
    /// hold another.
    all: Vec<String>,
}

impl Secrets {
    /// In the URL, the password is a secret, and so are a long user name and each long value in the query.
    pub fn new(key: Option<&str>, url: &Url) -> Secrets {
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        let values = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let possible = values.map(|(_, value)| value).chain([url.username()]);
        let written = possible.filter(|text| text.len() >= DISTINCTIVE_LENGTH).chain(url.password());
        // A key in the path may be percent-encoded there, and then reads differently.
        let in_path = url.path().split('/').filter(|part| key.is_some_and(|key| decoded(part).contains(key)));
        let in_path = in_path.filter(|part| part.contains('%'));
        let forms = written.chain(in_path).flat_map(|text| [text.to_owned(), decoded(text)]);
        let mut all = Vec::from_iter(forms.chain(key.map(String::from)).filter(|text| !text.is_empty()));
        all.sort_by_key(|text| std::cmp::Reverse(text.len()));
        Secrets { key: key.map(String::from), all }
    }

    /// The value of the `Authorization` header, if there is a key.
    pub fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(key) = &self.key else { return Ok(None) };
        let mut value = HeaderValue::from_str(&format!("Bearer {key}"))
            .ok()
            .filter(|_| key.is_ascii())
            .with_context(|| format!("{KEY_VARIABLE} has a character that no key has"))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// Masks every secret, for text that goes into an error or the log.
    pub fn hide(&self, text: &str) -> String {
        self.all.iter().fold(text.into(), |text, secret| text.replace(secret, MASK))
    }

    /// Masks only the long secrets. This is for what a model wrote, where masking a short key would damage
    /// the code.
    pub fn hide_distinctive(&self, text: &str) -> String {
        let secrets = self.all.iter().filter(|secret| secret.len() >= DISTINCTIVE_LENGTH);
        secrets.fold(text.into(), |text, secret| text.replace(secret, MASK))
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_as_written_and_as_decoded() {
        let url = Url::parse("http://me:p%40ss@h/sk%2B123456/v1?key=query-secret&n=1").unwrap();
        let secrets = Secrets::new(Some(" sk+123456\n"), &url);
        assert_eq!(
            secrets.hide("me p@ss p%40ss sk%2B123456 sk+123456 query-secret 1"),
            "me [hidden] [hidden] [hidden] [hidden] [hidden] 1"
        );
    }

    #[test]
    fn a_placeholder_key_leaves_code_alone() {
        let secrets = Secrets::new(Some("none"), &Url::parse("http://h").unwrap());
        assert_eq!(secrets.hide_distinctive("default(none)"), "default(none)");
    }

    #[test]
    fn a_key_that_cannot_be_sent_is_not_quoted() {
        let secrets = Secrets::new(Some("first\nsecond"), &Url::parse("http://h").unwrap());
        let error = format!("{:#}", secrets.authorization().unwrap_err());
        assert_eq!(error, "VALI_API_KEY has a character that no key has");
    }
}
