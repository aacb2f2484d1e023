//! Source text, and all else that its author says about compiling it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use cuda_driver_image::text;

use crate::error::{Error, Result};

/// The header that holds the defines. With `-D`, a macro such as `T` or `N` would break NVRTC's built-in header.
pub(super) const DEFINES: &str = "cuda-driver-defines.h";

/// Options that are refused, by their names without dashes, and why.
const REFUSED: [(&str, &str); 4] = [
    (
        "arch gpu-architecture",
        "the architecture is the device's, or that given to `Compiler::compile_for`",
    ),
    (
        "I include-path include pre-include use-bundled-headers no-source-include",
        "the cache has to know which headers are read; use `Source::include` or `Source::header`",
    ),
    (
        "pch create-pch use-pch pch-dir",
        "the cache cannot tell what is in a precompiled header",
    ),
    (
        "dc device-c rdc relocatable-device-code ewp extensible-whole-program dlto dlink-time-opt optix-ir \
         fdevice-syntax-only",
        "its output could not be loaded by itself",
    ),
];

/// CUDA C++ that is to be compiled at run time.
///
/// NVRTC takes only device code, and has none of the C and C++ libraries' headers. CUDA's own, such as `cuda_fp16.h`,
/// are found by themselves. `cuda.h` is for the host, so a kernel that takes a tensor map defines that itself:
/// `struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; };`.
#[doc(alias = "nvrtcCreateProgram")]
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    pub(super) name: String,
    pub(super) text: String,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) defines: BTreeMap<String, String>,
    pub(super) instances: Vec<String>,
    pub(super) options: Vec<String>,
}

impl Source {
    /// Messages refer to the text as the file `name`, which need not exist.
    ///
    /// As for a real file, `#include "..."` also looks in the folder of that name, from the current directory.
    pub fn new(name: impl Into<String>, text: impl AsRef<str>) -> Self {
        Self {
            name: name.into(),
            text: clean(text.as_ref()),
            headers: BTreeMap::new(),
            folders: Vec::new(),
            defines: BTreeMap::new(),
            instances: Vec::new(),
            options: Vec::new(),
        }
    }

    /// Adds or replaces a header, for an `#include` of exactly this name. It comes before any file.
    pub fn header(mut self, name: impl Into<String>, text: impl AsRef<str>) -> Self {
        self.headers.insert(name.into(), clean(text.as_ref()));
        self
    }

    /// Adds a folder in which headers are looked for. Those that are used are read again to confirm each cache hit.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Adds or replaces `#define name value`.
    pub fn define(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.defines.insert(name.into(), value.to_string());
        self
    }

    /// Compiles an instance of a kernel template, such as `scale<float, 4>`, which is then found by that name.
    #[doc(alias = "nvrtcAddNameExpression")]
    pub fn instantiate(mut self, name: impl AsRef<str>) -> Self {
        let name = Vec::from_iter(name.as_ref().split_whitespace()).join(" ");
        if !self.instances.contains(&name) {
            self.instances.push(name);
        }
        self
    }

    /// Adds one of NVRTC's options, such as `--use_fast_math`, `-lineinfo` or `--std=c++20`.
    ///
    /// Compiling refuses those that choose the architecture, read other files, or give code that has to be linked.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    pub(super) fn defines_as_text(&self) -> String {
        // The blank line ends a value that has a backslash at its end.
        String::from_iter(
            self.defines
                .iter()
                .map(|(name, value)| format!("#define {name} {value}\n\n")),
        )
    }

    /// Refuses what NVRTC would misread.
    pub(super) fn validate(&self) -> Result<()> {
        for (name, value) in &self.defines {
            if name.is_empty() || name.contains(['=', '\n', '\r', '\0']) {
                return Err(Error::invalid(format!("{name:?} is not a macro's name")));
            }
            if value.contains(['\n', '\r', '\0']) {
                return Err(Error::invalid(format!(
                    "the value of `{name}` has a line break or a NUL, at which it would end; put it on one line"
                )));
            }
        }
        for option in &self.options {
            let name = option_name(option);
            if let Some((_, why)) = REFUSED
                .iter()
                .find(|(names, _)| names.split(' ').any(|it| it == name))
            {
                return Err(Error::invalid(format!(
                    "the option `{option}` is not allowed: {why}"
                )));
            }
        }
        Ok(())
    }
}

/// `std` for `--std=c++20`, and `I` for `-Ifolder`.
pub(super) fn option_name(option: &str) -> &str {
    match option.trim_start().trim_start_matches('-') {
        bare if bare.starts_with('I') => "I",
        bare => bare.split(['=', ' ']).next().unwrap_or_default(),
    }
}

/// Without a byte-order mark, and with LF at the end of each line.
fn clean(saved: &str) -> String {
    let saved = saved.trim_start_matches('\u{FEFF}');
    match saved.contains('\r') {
        true => String::from_utf8_lossy(&text::normalize(saved.as_bytes())).into_owned(),
        false => saved.into(),
    }
}
