//! A unit's model as bytes: what an object file embeds and the store keeps.
//!
//! Magic (8 bytes), format (u32), payload length (u32), payload hash (u64), all little-endian, then
//! the payload: the [`Unit`] as deflated JSON.

use anyhow::{Context, Result, anyhow, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Unit, UnitHash, validation};

/// The ELF section in which the linker gathers the blobs of all units.
pub const SECTION: &str = "vali_models";
pub const FORMAT: u32 = 2;
const MAGIC: &[u8; 8] = b"VALIUNIT";
const TRAILER_MARK: &[u8; 8] = b"VALITAIL";
const HEADER_SIZE: usize = 24;
/// The most that a payload may inflate to, so that a damaged one can't use up all memory.
const MAX_JSON: usize = 1 << 30;

/// The blob of a unit, and the hash that names the unit.
pub fn encode(unit: &Unit) -> Result<(UnitHash, Vec<u8>)> {
    wrap(&miniz_oxide::deflate::compress_to_vec(&serde_json::to_vec(unit)?, 3))
}

/// Puts the header before a payload that is deflated already.
pub fn wrap(payload: &[u8]) -> Result<(UnitHash, Vec<u8>)> {
    let length = u32::try_from(payload.len()).context("the model is larger than 4 GiB")?;
    let hash = xxh3_64(payload);
    let parts: [&[u8]; 5] =
        [MAGIC, &FORMAT.to_le_bytes(), &length.to_le_bytes(), &hash.to_le_bytes(), payload];
    Ok((UnitHash(hash), parts.concat()))
}

/// What is appended to an object for link-time optimisation, which has no sections until it is linked.
///
/// ELF ignores what follows it, and LLVM skips a block whose id it doesn't know. The trailer is such a block:
/// its id, its length in words, the blob, and as the last 12 bytes the length of the blob and a mark.
pub fn trailer(blob: &[u8]) -> Vec<u8> {
    const ENTER_UNKNOWN_BLOCK: u32 = 1 | 100 << 2 | 2 << 10;
    let mut padded = blob.to_vec();
    padded.resize(blob.len().next_multiple_of(4), 0);
    let length = padded.len() as u32;
    let header = [ENTER_UNKNOWN_BLOCK, length / 4 + 3].map(u32::to_le_bytes).concat();
    [&header[..], &padded, &length.to_le_bytes(), TRAILER_MARK].concat()
}

/// If an object ends in a [`trailer`], the length of the padded blob that precedes its last 12 bytes.
pub fn trailer_length(last_bytes: &[u8; 12]) -> Option<u64> {
    let length = last_bytes.strip_suffix(TRAILER_MARK)?.first_chunk()?;
    Some(u32::from_le_bytes(*length).into())
}

/// The units in `bytes`: one blob, or a section with zeros between its blobs.
pub fn decode(bytes: &[u8]) -> Result<Vec<(UnitHash, Unit)>> {
    split(bytes)?.into_iter().map(|(hash, payload)| Ok((hash, unpack(payload)?))).collect()
}

/// The unit in a blob's payload.
pub fn unpack(payload: &[u8]) -> Result<Unit> {
    let json = miniz_oxide::inflate::decompress_to_vec_with_limit(payload, MAX_JSON)
        .map_err(|error| anyhow!("the model does not unpack: {error}"))?;
    from_json(&json)
}

/// The unit in a payload that has been inflated.
pub fn from_json(json: &[u8]) -> Result<Unit> {
    let unit = serde_json::from_slice(json).context("the model does not parse")?;
    validation::check(&unit)?;
    Ok(unit)
}

/// The hashes of the intact blobs that lie anywhere in `file`, which may be an object of any kind or a program.
pub fn hashes_in(file: &[u8]) -> impl Iterator<Item = UnitHash> {
    memchr::memmem::find_iter(file, MAGIC).filter_map(|start| {
        let length = u32::from_le_bytes(*file.get(start + 12..)?.first_chunk()?) as usize;
        let units = split(file[start..].get(..HEADER_SIZE + length)?).ok()?;
        Some(units.first()?.0)
    })
}

/// The hash and the payload of each blob in `bytes`, without inflating any.
pub fn split(mut bytes: &[u8]) -> Result<Vec<(UnitHash, &[u8])>> {
    let mut units = Vec::new();
    while let Some(start) = bytes.iter().position(|byte| *byte != 0) {
        let (header, rest) =
            bytes[start..].split_at_checked(HEADER_SIZE).context("the model is cut short")?;
        ensure!(header.starts_with(MAGIC), "it is not a vali model");
        let format = u32::from_le_bytes(header[8..12].try_into()?);
        ensure!(
            format >= FORMAT,
            "the model has format {format}, and this vali reads only {FORMAT}; rebuild the program and run it again"
        );
        ensure!(format == FORMAT, "the model has format {format}, and this vali reads up to {FORMAT}");
        let length = u32::from_le_bytes(header[12..16].try_into()?) as usize;
        let hash = u64::from_le_bytes(header[16..].try_into()?);
        let (payload, rest) = rest.split_at_checked(length).context("the model is cut short")?;
        ensure!(xxh3_64(payload) == hash, "the model is damaged");
        units.push((UnitHash(hash), payload));
        bytes = rest;
    }
    Ok(units)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blob(source: &str) -> Vec<u8> {
        encode(&Unit { source: source.into(), ..Unit::default() }).unwrap().1
    }

    #[test]
    fn a_padded_section_gives_each_unit() {
        let section = [blob("/a.c"), vec![0; 13], blob("/é b.c"), vec![0; 3]].concat();
        let sources: Vec<_> = decode(&section).unwrap().into_iter().map(|(_, unit)| unit.source).collect();
        assert_eq!(sources, ["/a.c", "/é b.c"]);
    }

    #[test]
    fn blobs_are_found_among_other_bytes() {
        let file = [b"\x7fELF VALIUNIT is a word".to_vec(), blob("/a.c"), b"VALIUNIT".to_vec()].concat();
        assert_eq!(Vec::from_iter(hashes_in(&file)), [decode(&blob("/a.c")).unwrap()[0].0]);
    }

    #[test]
    fn a_model_of_another_format_is_refused_with_its_number() {
        let error_for = |format: u8| {
            let mut bytes = blob("/a.c");
            bytes[8] = format;
            decode(&bytes).unwrap_err().to_string()
        };
        assert_eq!(
            error_for(1),
            "the model has format 1, and this vali reads only 2; rebuild the program and run it again"
        );
        assert_eq!(error_for(3), "the model has format 3, and this vali reads up to 2");
    }

    #[test]
    fn every_cut_and_every_changed_byte_is_an_error() {
        let whole = blob("/a.c");
        for at in 1..whole.len() {
            assert!(decode(&whole[..at]).is_err(), "cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 0x40;
            assert!(decode(&changed).is_err(), "changed at {at}");
        }
    }
}
