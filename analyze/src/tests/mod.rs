//! Tests of the analyzer's stages, in process. Most parse a few lines of C and compare a text dump of one
//! stage with a snapshot. `UPDATE_EXPECT=1` rewrites the snapshots.

mod matches;
mod outlines;
mod pattern_examples;
mod rank_taint;
mod simulation;
mod support;
