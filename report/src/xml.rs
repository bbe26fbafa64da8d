//! Builds a tree of XML elements and writes it as a document, for Cobertura and JUnit.
//! Any text is safe to put in: it is escaped, and what XML can't hold is spelled out.

use std::io;

use anyhow::Result;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use vali_eval::text::printable;

/// An element with its attributes, and with either children or text.
#[derive(Default)]
pub(crate) struct Tag {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    children: Vec<Tag>,
    text: Option<String>,
}

/// XML has no way to write control characters, nor U+FFFE and U+FFFF.
fn allowed(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Tag {
    pub fn new(name: &'static str) -> Tag {
        Tag { name, ..Tag::default() }
    }

    pub fn attribute(mut self, name: &'static str, value: impl ToString) -> Tag {
        self.attributes.push((name, allowed(&value.to_string())));
        self
    }

    pub fn children(mut self, children: impl IntoIterator<Item = Tag>) -> Tag {
        self.children.extend(children);
        self
    }

    pub fn text(self, text: &str) -> Tag {
        Tag { text: Some(text.lines().map(allowed).collect::<Vec<_>>().join("\n")), ..self }
    }

    /// The document that has this element as its root.
    pub fn document(&self) -> Result<String> {
        let mut writer = Writer::new_with_indent(Vec::new(), ' ', 1);
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        self.write(&mut writer)?;
        Ok(String::from_utf8(writer.into_inner())? + "\n")
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let attributes = self.attributes.iter().map(|(name, value)| (*name, value.as_str()));
        let element = writer.create_element(self.name).with_attributes(attributes);
        match (&self.text, &self.children[..]) {
            (Some(text), _) => element.write_text_content(BytesText::new(text)),
            (None, []) => element.write_empty(),
            (None, children) => {
                element.write_inner_content(|writer| children.iter().try_for_each(|tag| tag.write(writer)))
            }
        }
        .map(drop)
    }
}
