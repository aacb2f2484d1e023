//! Follows a source's `#include` lines, in place of the preprocessor that NVRTC does not offer.
//!
//! It takes every branch of every `#if`, so it finds all that NVRTC reads and often more. That suits both its users:
//! the cache needs every file that may matter, and the probe only guesses from the text.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cuda_driver_image::probe::preprocessed::tokens;
use cuda_driver_image::text;

use super::inputs::Inputs;
use super::locate::real_path;
use super::source::Source;

/// Macros whose value differs from one compilation to the next.
const CLOCKS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

/// Where CUDA's own headers are.
pub(super) struct Toolkit<'a> {
    pub(super) folders: &'a [PathBuf],
    /// Whether they have been unpacked from NVRTC for this compilation alone.
    pub(super) is_unpacked: bool,
}

#[derive(Default)]
pub(super) struct Reached {
    /// Of the source, its defines and its headers, without comments.
    pub(super) own_text: String,
    /// The same of CUDA's headers.
    pub(super) toolkit_text: String,
    pub(super) inputs: Inputs,
    /// Whether the output may depend on something that is not among those: a header that a macro names, or the time.
    pub(super) has_unknown_inputs: bool,
    /// Whether a header was not found.
    pub(super) lacks_header: bool,
}

struct File {
    path: PathBuf,
    text: String,
    is_toolkits: bool,
}

struct Walk<'a> {
    source: &'a Source,
    toolkit: &'a Toolkit<'a>,
    reached: Reached,
    due: Vec<File>,
    seen_on_disk: HashSet<PathBuf>,
}

pub(super) fn follow(source: &Source, toolkit: &Toolkit<'_>) -> Reached {
    let main = File {
        path: source.name.clone().into(),
        text: source.defines_as_text() + &source.text,
        is_toolkits: false,
    };
    // All of them, since NVRTC also finds one by a path from another.
    let in_memory = source.headers.iter().map(|(name, text)| File {
        path: name.into(),
        text: text.clone(),
        is_toolkits: false,
    });
    let mut walk = Walk {
        source,
        toolkit,
        reached: Reached::default(),
        due: Vec::from_iter(in_memory.chain([main])),
        seen_on_disk: HashSet::new(),
    };
    walk.reached.has_unknown_inputs = source
        .options
        .iter()
        .any(|it| reads_clock(it) || it.contains("__has_include"));
    while let Some(file) = walk.due.pop() {
        walk.read(&file);
    }
    walk.reached
}

impl Walk<'_> {
    fn read(&mut self, file: &File) {
        let text = without_comments(&file.text);
        let mut is_known = !reads_clock(&text);
        for operand in text.lines().flat_map(operands) {
            let quoted = operand.strip_prefix('"').and_then(|it| it.split_once('"'));
            let bracketed = operand.strip_prefix('<').and_then(|it| it.split_once('>'));
            match quoted.or(bracketed) {
                Some((name, _)) => self.find(name, file, quoted.is_some()),
                None => is_known = false,
            }
        }
        // CUDA's headers use macros only to name each other.
        self.reached.has_unknown_inputs |= !is_known && !file.is_toolkits;
        let all = match file.is_toolkits {
            true => &mut self.reached.toolkit_text,
            false => &mut self.reached.own_text,
        };
        all.extend([&text, "\n"]);
    }

    /// Looks where NVRTC does, in its order.
    fn find(&mut self, name: &str, from: &File, is_quoted: bool) {
        let (source, toolkit) = (self.source, self.toolkit);
        if source.headers.contains_key(name) {
            return;
        }
        let beside = from
            .path
            .parent()
            .filter(|_| is_quoted || Path::new(name).is_absolute());
        let mut folders = (beside.map(|it| (it, from.is_toolkits)).into_iter())
            .chain(source.folders.iter().map(|it| (&**it, false)))
            .chain(toolkit.folders.iter().map(|it| (&**it, true)));
        let is_found =
            folders.any(|(folder, is_toolkits)| self.open(folder.join(name), is_toolkits));
        self.reached.lacks_header |= !is_found;
    }

    /// Whether the file exists.
    fn open(&mut self, path: PathBuf, is_toolkits: bool) -> bool {
        let inputs = &mut self.reached.inputs;
        let exists = path.is_file();
        if (is_toolkits || !exists) && !(is_toolkits && self.toolkit.is_unpacked) {
            inputs.add_stamp(&path);
        }
        if !exists {
            return false;
        }
        // Headers that include each other through `..` have ever longer paths. A link to a file is another file,
        // since what it includes is looked for beside the link.
        let folder = path
            .parent()
            .and_then(|it| real_path(&Path::new(".").join(it)).ok());
        let identity = folder
            .unwrap_or_default()
            .join(path.file_name().unwrap_or_default());
        let is_new = self.seen_on_disk.insert(identity);
        if is_toolkits && !is_new {
            return true;
        }
        let Ok(bytes) = text::read(&path) else {
            self.reached.has_unknown_inputs = true;
            return true;
        };
        if !is_toolkits {
            inputs.add_contents(&path, &bytes);
        }
        if is_new {
            let text = String::from_utf8_lossy(&text::normalize(&bytes)).into_owned();
            self.due.push(File {
                path,
                text,
                is_toolkits,
            });
        }
        true
    }
}

fn reads_clock(text: &str) -> bool {
    CLOCKS.iter().any(|it| text.contains(it))
}

/// What follows `#include`, or each `__has_include(`, in a line.
fn operands(line: &str) -> impl Iterator<Item = &str> {
    let line = line.trim_start();
    let directive = line
        .strip_prefix('#')
        .or(line.strip_prefix("%:"))
        .unwrap_or_default()
        .trim_start();
    let tested = directive
        .split("__has_include")
        .skip(1)
        .filter_map(|it| it.trim_start().strip_prefix('('));
    // `#include_next` leaves an operand that is no name, and so counts as unknown.
    directive
        .strip_prefix("include")
        .into_iter()
        .chain(tested)
        .map(str::trim_start)
}

/// With continued lines joined, and a space for each comment.
fn without_comments(text: &str) -> String {
    let joined = text.replace("\\\n", "");
    let (mut rest, mut result) = (&*joined, String::new());
    while let Some(first) = rest.chars().next() {
        let len = if let Some(comment) = rest.strip_prefix("/*") {
            result.push(' ');
            comment.find("*/").map_or(rest.len(), |at| at + 4)
        } else if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else {
            // A literal may hold what looks like a comment. The tokens leave out directives, whose text is needed.
            let token = (first != '#' && !first.is_whitespace()).then(|| tokens(rest).next());
            let len = token.flatten().map_or(first.len_utf8(), str::len);
            result += &rest[..len];
            len
        };
        rest = &rest[len..];
    }
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn comments_go_and_what_only_looks_like_one_stays() {
        let text = "/* a\n#include <no> */ # /**/ inc\\\nlude \"a//b.h\" // c /*\nf(\"/*\", '\"', 1'000); /* d";
        let text = without_comments(text);
        assert_eq!(text, "  #   include \"a//b.h\" \nf(\"/*\", '\"', 1'000);  ");
        assert_eq!(
            Vec::from_iter(text.lines().flat_map(operands)),
            ["\"a//b.h\" "]
        );
    }

    proptest! {
        #[test]
        fn any_text_is_read_without_panic(text in r#"(#|include|R"|/\*|\*/|//|[ ()"'\\é\n1<>])*"#) {
            prop_assert!(without_comments(&text).len() <= text.len());
        }
    }
}
