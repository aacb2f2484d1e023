//! The response file that carries includes and defines past nvcc, to its preprocessor.

use std::path::Path;

use crate::{
    error::{Result, bail},
    step::Site,
};

pub(super) const FILE: &str = "cuda-driver-unit.rsp";

/// The arguments, quoted for the host compiler: MSVC on Windows, else GCC or clang.
pub(super) fn text(site: Site, maps_paths: bool, extra: &[String]) -> Result<String> {
    let option = |option: &str, path: &Path| match path.to_str() {
        Some(path) => Ok(format!("{option}{path}")),
        None => bail!("the path `{}` is not Unicode; rename it", path.display()),
    };
    let mut arguments = Vec::new();
    if let Some(folder) = site.source_folder {
        arguments.push(option(
            if cfg!(windows) { "-I" } else { "-iquote" },
            folder,
        )?);
    }
    for folder in &site.plan.includes {
        arguments.push(option("-I", folder)?);
    }
    if maps_paths {
        arguments.push(option("-fmacro-prefix-map=", &site.plan.root)? + "/=");
    }
    let quote = if cfg!(windows) {
        quote_for_msvc
    } else {
        quote_for_gcc
    };
    let all = arguments.iter().chain(&site.plan.defines).chain(extra);
    // Without the mark MSVC would read the file in the local code page.
    let start = if cfg!(windows) { "\u{FEFF}" } else { "" };
    Ok(all.fold(start.to_owned(), |file, argument| {
        file + &quote(argument) + "\n"
    }))
}

fn quote_for_gcc(argument: &str) -> String {
    format!("\"{}\"", argument.replace('\\', r"\\").replace('"', "\\\""))
}

/// Backslashes are special to Microsoft's tools only where a quote follows them.
fn quote_for_msvc(argument: &str) -> String {
    let pieces = argument.split('"').map(|piece| {
        let backslashes = &piece[piece.trim_end_matches('\\').len()..];
        format!("{piece}{backslashes}")
    });
    format!("\"{}\"", pieces.collect::<Vec<_>>().join("\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn msvc_quoting_doubles_only_backslashes_before_a_quote() {
        assert_eq!(quote_for_msvc(r"-IC:\a b\"), r#""-IC:\a b\\""#);
        assert_eq!(quote_for_msvc(r#"-DA="x\"y""#), r#""-DA=\"x\\\"y\"""#);
    }
}
