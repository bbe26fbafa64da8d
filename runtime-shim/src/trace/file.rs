//! Reads and seals a whole trace file, with the checks that it is complete and unchanged.

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::Xxh3;

use super::contents::{Trace, Unread};
use super::decoder;
use super::header::{Header, read_u64};
use super::records::RecordReader;
use crate::format::header;

/// The hash that seals a trace. It leaves out the field that holds it, and is never 0, which means "no seal".
fn hash(head: &[u8], body: &[u8]) -> u64 {
    let mut hasher = Xxh3::new();
    for part in [&head[..header::SEAL], &head[header::SEAL + 8..Header::SIZE], body] {
        hasher.update(part);
    }
    hasher.digest() | 1
}

/// The committed tokens, which follow the header.
fn body(bytes: &[u8]) -> Result<&[u8]> {
    let length = (read_u64(bytes, header::COMMIT) >> 32) as usize;
    bytes.get(Header::SIZE..Header::SIZE + length).context("it is damaged")
}

/// The trace, and about how many records it has. With `is_outline`, MPI calls are checked but not decoded.
fn read(bytes: &[u8], is_outline: bool) -> Result<(Trace, u64)> {
    let head = Header::parse(bytes)?;
    ensure!(bytes.len() as u64 >= read_u64(bytes, header::LENGTH), "it is truncated");
    let body = body(bytes)?;
    let seal = read_u64(bytes, header::SEAL);
    ensure!(seal == 0 || seal == hash(bytes, body), "it is damaged");

    let commit = read_u64(bytes, header::COMMIT);
    let mut reader = RecordReader::default();
    // Skimming comes first and checks the checksum, so that damage is never expanded.
    let records = decoder::skim(body, commit, &mut reader).context("it is damaged")?;
    if !is_outline {
        decoder::decode(body, commit, &mut reader).context("it is damaged")?;
    }
    let trace = reader.finish().context("it is damaged")?;
    Ok((Trace { header: head, ..trace }, records))
}

/// Reads a whole trace. The error says what is wrong with the file, as "it is …".
pub fn parse(bytes: &[u8]) -> Result<Trace> {
    Ok(read(bytes, false)?.0)
}

/// Checks a trace like [`parse`], but reads only its process and its cells. That is all a report needs of a
/// run that has a summary. `whole` is called later if the MPI calls are needed after all.
pub fn outline(
    bytes: &[u8],
    whole: impl Fn() -> Result<Trace, String> + Send + Sync + 'static,
) -> Result<Trace> {
    let (trace, records) = read(bytes, true)?;
    let unread = Unread { fingerprint: hash(bytes, body(bytes)?), records, read: Box::new(whole) };
    Ok(Trace { unread: Some(unread), ..trace })
}

/// Seals the trace of a process that has ended. Gives a new header, whose hash also covers the cells, and
/// the length to which the file can be cut once it has that header.
pub fn seal(bytes: &[u8]) -> Result<(Vec<u8>, u64)> {
    Header::parse(bytes)?;
    let body = body(bytes)?;
    let length = (Header::SIZE + body.len()) as u64;
    let mut head = bytes[..Header::SIZE].to_vec();
    head[header::LENGTH..][..8].copy_from_slice(&length.to_le_bytes());
    let seal = hash(&head, body);
    head[header::SEAL..][..8].copy_from_slice(&seal.to_le_bytes());
    Ok((head, length))
}

/// Gives a trace that was edited the lengths and the checksum that fit it, so that a fuzzer gets past them.
pub fn mend(bytes: &mut [u8]) -> Option<()> {
    Header::parse(bytes).ok()?;
    let commit = decoder::recommit(&bytes[Header::SIZE..], read_u64(bytes, header::COMMIT))?;
    for (at, value) in [(header::COMMIT, commit), (header::LENGTH, bytes.len() as u64), (header::SEAL, 0)] {
        bytes[at..][..8].copy_from_slice(&value.to_le_bytes());
    }
    Some(())
}
