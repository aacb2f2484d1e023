//! A builder's settings, checked and with every path made absolute.

use std::path::{Path, PathBuf};

use super::{architecture::Request, cargo, hash};
use crate::{
    Format,
    error::{Result, bail},
    image::built::source_name,
};

/// How signature files write the start of a path under `OUT_DIR`.
const OUT_DIR: &str = "$OUT_DIR";

/// What a builder was told about its sources, unchecked.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub(super) sources: Vec<(PathBuf, Option<String>)>,
    pub(super) headers: Vec<PathBuf>,
    pub(super) instances: Vec<(PathBuf, String)>,
    pub(super) includes: Vec<PathBuf>,
    pub(super) defines: Vec<(String, String)>,
    pub(super) flags: Vec<String>,
    pub(super) nvcc_flags: Vec<String>,
    pub(super) clang_flags: Vec<String>,
    pub(super) architectures: Vec<String>,
    pub(super) format: Option<Format>,
    pub(super) debug: bool,
    pub(super) link: bool,
}

impl Settings {
    /// `-I` and `-D` become includes and defines, which reach every compiler as text.
    pub(super) fn add_flag(&mut self, flag: String) {
        match flag.split_at_checked(2) {
            Some(("-I", folder)) if !folder.is_empty() => self.includes.push(folder.into()),
            Some(("-D", define)) if !define.is_empty() => {
                let (name, value) = define.split_once('=').unwrap_or((define, "1"));
                self.defines.push((name.into(), value.into()));
            }
            _ => self.flags.push(flag),
        }
    }
}

pub(super) struct Plan<'a> {
    pub(super) settings: &'a Settings,
    pub(super) root: PathBuf,
    pub(super) out_dir: PathBuf,
    pub(super) includes: Vec<PathBuf>,
    /// `-DNAME=value` for each macro.
    pub(super) defines: Vec<String>,
    /// Oldest first, each once.
    pub(super) architectures: Vec<Request>,
    /// Whether those come from the environment, and so replace any in the flags too.
    pub(super) is_overridden: bool,
    pub(super) sources: Vec<Source<'a>>,
}

#[derive(PartialEq)]
pub(super) struct Source<'a> {
    /// What the macro calls it.
    pub(super) name: String,
    /// Where it is, or where generated text pretends to be.
    pub(super) path: PathBuf,
    pub(super) generated: Option<&'a str>,
    /// The templates to instantiate.
    pub(super) instances: Vec<String>,
    /// Whether it is only read for what it declares. If it is not at `path`, the compiler looks for it.
    pub(super) is_header: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn new(settings: &'a Settings, root: PathBuf, out_dir: PathBuf) -> Result<Self> {
        let mut plan = Self {
            settings,
            includes: settings
                .includes
                .iter()
                .map(|folder| root.join(folder))
                .collect(),
            defines: settings
                .defines
                .iter()
                .map(|(name, value)| define(name, value))
                .collect::<Result<_>>()?,
            architectures: Request::list(settings.architectures.iter().map(String::as_str))?,
            is_overridden: false,
            sources: Vec::new(),
            root,
            out_dir,
        };
        for (path, generated) in &settings.sources {
            plan.add_source(path, generated.as_deref())?;
        }
        for name in &settings.headers {
            plan.add_header(name)?;
        }
        for (file, instance) in &settings.instances {
            let name = plan.name_of(file);
            let Some(source) = plan.sources.iter_mut().find(|source| source.name == name) else {
                bail!(
                    "cannot instantiate `{instance}`: `{name}` is not among this builder's sources"
                );
            };
            source
                .instances
                .push(instance.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        Ok(plan)
    }

    fn add_source(&mut self, path: &Path, generated: Option<&'a str>) -> Result<()> {
        let (name, path) = (self.name_of(path), self.root.join(path));
        if generated.is_none() {
            self.watch(&path);
            if !path.is_file() {
                bail!(
                    "cannot build `{name}`: there is no file `{}`; paths start at the folder of `Cargo.toml`",
                    path.display()
                );
            }
        }
        self.add(Source {
            name,
            path,
            generated,
            instances: Vec::new(),
            is_header: false,
        })
    }

    fn add_header(&mut self, path: &Path) -> Result<()> {
        let (name, full) = (self.name_of(path), self.root.join(path));
        let is_includable = |it: &str| !it.contains(|c: char| c == '>' || c.is_control());
        if !full.is_file() && (name.is_empty() || !path.to_str().is_some_and(is_includable)) {
            bail!(
                "cannot read the header {path:?}: there is no such file, and `#include <...>` cannot spell that name"
            );
        }
        self.add(Source {
            name,
            path: full,
            generated: None,
            instances: Vec::new(),
            is_header: true,
        })
    }

    fn add(&mut self, new: Source<'a>) -> Result<()> {
        match self.sources.iter().find(|source| source.name == new.name) {
            None => self.sources.push(new),
            Some(same) if *same == new => {}
            Some(_) => bail!(
                "cannot build `{}`: two different sources have that name",
                new.name
            ),
        }
        Ok(())
    }

    /// Has Cargo watch an input, unless the script itself writes it and so would always run again.
    pub(super) fn watch(&self, path: &Path) {
        if !path.starts_with(&self.out_dir) {
            cargo::watch(path);
        }
    }

    fn name_of(&self, path: &Path) -> String {
        source_name(&self.root, path.strip_prefix(&self.out_dir).unwrap_or(path))
    }

    pub(super) fn override_architectures(&mut self, list: &str) -> Result<()> {
        self.is_overridden = true;
        self.architectures = Request::list([list])
            .map_err(|error| error.context("cannot use `CUDA_DRIVER_ARCHITECTURES`"))?;
        Ok(())
    }

    /// The hash of every setting that shapes this source's image, the same on every machine.
    pub(super) fn options_hash(&self, source: &Source) -> String {
        let includes = self
            .includes
            .iter()
            .filter_map(|folder| self.portable(folder));
        let linked = self.sources.iter().filter(|_| self.settings.link);
        let linked = linked.map(|it| &it.name);
        hash::Fields::default()
            .add(
                "generated",
                source.generated.map(|text| hash::of_text(text.as_bytes())),
            )
            .add("header", source.is_header.then_some(true))
            .add("instance", &source.instances)
            .add("include", includes)
            .add("define", &self.defines)
            .add("flag", &self.settings.flags)
            .add("nvcc-flag", &self.settings.nvcc_flags)
            .add("clang-flag", &self.settings.clang_flags)
            .add("architecture", &self.architectures)
            .add("format", self.settings.format.map(Format::extension))
            .add("debug", self.settings.debug.then_some(true))
            .add("linked", linked)
            .finish()
    }

    /// The folders that a project's own files lie in, each with a name that does not depend on
    /// where the project is.
    fn bases(&self) -> impl Iterator<Item = (String, &PathBuf)> {
        let includes = self.includes.iter().zip(0..);
        [
            (OUT_DIR.to_owned(), &self.out_dir),
            (".".to_owned(), &self.root),
        ]
        .into_iter()
        .chain(includes.map(|(folder, index)| (format!("$INCLUDE{index}"), folder)))
    }

    /// How a signature file names this path; `None` if it is the system's and not the project's.
    pub(super) fn portable(&self, path: &Path) -> Option<String> {
        self.bases().find_map(|(base, folder)| {
            let parts = path
                .strip_prefix(folder)
                .ok()?
                .iter()
                .map(|part| part.to_string_lossy());
            Some(parts.fold(base, |path, part| format!("{path}/{part}")))
        })
    }

    /// Undoes [`Self::portable`]. `None` if it lay in an outside include folder that this machine
    /// lacks: a library that only compiling needs.
    pub(super) fn locate(&self, portable: &str) -> Option<PathBuf> {
        let (base, rest) = portable.split_once('/').unwrap_or((portable, ""));
        match self.bases().find(|(name, _)| name == base) {
            Some((_, folder)) => folder.is_dir().then(|| folder.join(rest)),
            None => Some(self.root.join(portable)),
        }
    }
}

fn define(name: &str, value: &str) -> Result<String> {
    let (identifier, parameters) = name.split_once('(').unwrap_or((name, ")"));
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_valid = identifier.starts_with(|c: char| in_name(c) && !c.is_numeric())
        && identifier.chars().all(in_name)
        && parameters
            .strip_suffix(')')
            .is_some_and(|list| list.chars().all(|c| in_name(c) || ", .".contains(c)));
    if !is_valid {
        bail!(
            "cannot define `{name}`: a macro's name is an identifier, such as `TILE` or `MIN(a, b)`"
        );
    }
    if value.contains('\0') {
        bail!("cannot define `{name}`: its value holds a NUL character; write it as `\\0`");
    }
    // A preprocessor would drop whatever follows a line break.
    Ok(format!(
        "-D{name}={}",
        value.replace("\r\n", " ").replace(['\r', '\n'], " ")
    ))
}
