//! Each mistake gives one error, on the user's own tokens, and says what to do.
//!
//! After changing a message, run this suite with `TRYBUILD=overwrite` and read the difference.

use std::fs;
use std::path::Path;

const GROUPS: [&str; 5] = ["names", "options", "sets", "signatures", "types"];

#[test]
fn mistakes_are_compile_errors() {
    // With no case that must pass, trybuild runs `cargo check`, as an editor does.
    let cases = trybuild::TestCases::new();
    for group in GROUPS {
        cases.compile_fail(format!("compile/{group}/*.rs"));
    }
}

/// Each case also calls its function and lists its tool, so a second error would show that either had gone missing.
#[test]
fn each_mistake_gives_exactly_one_error() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("compile");
    let files = GROUPS.iter().flat_map(|group| fs::read_dir(folder.join(group)).unwrap());
    let pinned: Vec<_> = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().unwrap() == "stderr")
        .collect();
    assert!(pinned.len() >= 40);
    for path in pinned {
        let messages = fs::read_to_string(&path).unwrap();
        let count = messages
            .lines()
            .filter(|line| line.starts_with("error") || line.starts_with("warning"))
            .count();
        assert_eq!(count, 1, "{}", path.display());
    }
}
