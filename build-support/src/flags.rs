//! The user's flags, less those that choose what is built. The builder acts on those itself.

use super::{architecture::Request, plan::Settings};
use crate::error::{Result, bail};

/// The variables whose flags nvcc adds to every command.
const VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

#[derive(Default)]
pub(super) struct Flags {
    pub(super) architectures: Vec<Request>,
    pub(super) is_linked: bool,
    /// What is passed on.
    pub(super) rest: Vec<String>,
    /// What is left in each of nvcc's own variables.
    pub(super) environment: Vec<(&'static str, String)>,
}

impl Flags {
    pub(super) fn for_clang(settings: &Settings) -> Result<Self> {
        Self::new(settings, &settings.clang_flags)
    }

    pub(super) fn for_nvcc(settings: &Settings) -> Result<Self> {
        let mut flags = Self::new(settings, &settings.nvcc_flags)?;
        for name in VARIABLES {
            let Ok(value) = std::env::var(name) else {
                continue;
            };
            let rest = flags
                .take(value.split(' '))
                .map_err(|it| it.context(format!("cannot use `{name}`")))?;
            flags.environment.push((name, rest.join(" ")));
        }
        Ok(flags)
    }

    fn new(settings: &Settings, own: &[String]) -> Result<Self> {
        let mut flags = Self {
            is_linked: settings.link,
            ..Self::default()
        };
        flags.rest = flags.take(settings.flags.iter().chain(own).map(String::as_str))?;
        Ok(flags)
    }

    /// Whether some flag starts with one of `names`.
    pub(super) fn has(&self, names: &[&str]) -> bool {
        let inherited = self
            .environment
            .iter()
            .flat_map(|(_, it)| it.split_whitespace());
        let mut all = self.rest.iter().map(String::as_str).chain(inherited);
        all.any(|flag| names.iter().any(|name| flag.starts_with(name)))
    }

    /// Returns the flags that it does not act on.
    fn take<'a>(&mut self, mut flags: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
        let mut rest = Vec::<String>::new();
        while let Some(flag) = flags.next() {
            let (name, value) = match flag.split_once(['=', ' ']) {
                Some((name, value)) => (name, Some(value)),
                None => (flag, None),
            };
            let mut value = || {
                value
                    .or_else(|| flags.find(|it| !it.is_empty()))
                    .unwrap_or_default()
            };
            match name {
                // It is another program's, as in `-Xptxas -arch=sm_80`.
                _ if rest
                    .last()
                    .is_some_and(|it| it.starts_with("-X") && !it.contains('=')) =>
                {
                    rest.push(flag.into())
                }
                "-arch" | "--gpu-architecture" | "--cuda-gpu-arch" | "--offload-arch" => {
                    match value() {
                        it if it.starts_with("compute_") => {
                            self.architectures.push(format!("{it}-virtual").parse()?)
                        }
                        it => self.architectures.extend(Request::list([it])?),
                    }
                }
                "-gencode" | "--generate-code" => self.architectures.extend(gencode(value())?),
                "-code" | "--gpu-code" => {
                    bail!("cannot obey the flag `{flag}`; list the GPUs with `architectures`")
                }
                "-rdc" | "--relocatable-device-code" => self.is_linked |= value() == "true",
                "-dc" | "--device-c" | "-fgpu-rdc" => self.is_linked = true,
                _ => rest.push(flag.into()),
            }
        }
        Ok(rest)
    }
}

/// Reads `arch=compute_80,code=[sm_80,compute_80]`.
fn gencode(value: &str) -> Result<Vec<Request>> {
    let plain = value.replace(['[', ']', '"', '\\'], "");
    let parts = plain
        .strip_prefix("arch=compute_")
        .and_then(|it| it.split_once(",code="));
    let request = |(architecture, code): (&str, &str)| match code.split_once('_')? {
        ("sm", it) if it == architecture => format!("{it}-real").parse().ok(),
        ("compute", it) if it == architecture => format!("{it}-virtual").parse().ok(),
        _ => None,
    };
    match parts.and_then(|(it, codes)| codes.split(',').map(|code| request((it, code))).collect()) {
        Some(requests) => Ok(requests),
        None => bail!("cannot obey `-gencode {value}`; list the GPUs with `architectures`"),
    }
}
