//! Compiles a source, and asks NVRTC for its C++ types.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{panic, thread};

use cuda_driver_image::{Format, Image, Ptx, Record, Signatures, Symbols, probe};

use super::api::Nvrtc;
use super::cache::temporary;
use super::compiled::Output;
use super::includes::{self, Reached, Toolkit};
use super::macros;
use super::source::{DEFINES, Source, option_name};
use super::target::Wanted;
use crate::Version;
use crate::error::{Error, ErrorKind, Result};

/// NVRTC recurses as deeply as the source nests. Left to itself it raises the limit on the stack for the whole
/// process, which helps only the main thread. So it gets a thread of its own, whose stack is mostly never touched.
const STACK_BYTES: usize = 256 << 20;

/// From this version on NVRTC has a cache of its own, for which it starts the driver.
const FIRST_WITH_CACHE: Version = Version {
    major: 12,
    minor: 9,
};

/// The probe needs `__builtin_offsetof`, which NVRTC 13.0 lacks and 13.5 has. This is its front end's older way.
const FIRST_WITH_OFFSETOF: Version = Version {
    major: 13,
    minor: 5,
};
const OFFSETOF: &str = "#define __builtin_offsetof(T, member) (__INTADDR__(&((T*)0)->member))\n";

/// The namespaces of CUDA's C++ library, as they are mangled.
const LIBRARY_SCOPES: [&str; 4] = [
    "_ZN4cuda",
    "4cuda3std",
    "2nv6target",
    "18cooperative_groups",
];

/// The starts of the names of the vector types, which NVRTC knows without a header.
const VECTOR_LANES: &str =
    "char uchar short ushort int uint long ulong longlong ulonglong float double";

pub(super) struct Job<'a> {
    pub(super) nvrtc: &'a Nvrtc,
    pub(super) source: &'a Source,
    pub(super) wanted: Wanted<'a>,
    /// The folders of CUDA's headers, and whether those came with this NVRTC.
    pub(super) headers: (&'a [PathBuf], bool),
    /// The cache's folder, where anything temporary is cleared away even after a kill.
    pub(super) cache: Option<&'a Path>,
}

impl Job<'_> {
    /// Returns the output, and its inputs as text if they are all known.
    pub(super) fn run(&self) -> Result<(Output, Option<String>)> {
        thread::scope(|scope| {
            let thread = thread::Builder::new()
                .name("cuda-compile".into())
                .stack_size(STACK_BYTES);
            let thread = thread.spawn_scoped(scope, || self.with_headers());
            let thread = thread.map_err(|error| {
                Error::new(ErrorKind::OutOfMemory, format!("no thread starts: {error}"))
            })?;
            thread
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    }

    fn with_headers(&self) -> Result<(Output, Option<String>)> {
        let (installed, are_its_own) = self.headers;
        let follow = |folders, is_unpacked| {
            includes::follow(
                self.source,
                &Toolkit {
                    folders,
                    is_unpacked,
                },
            )
        };
        if are_its_own || !self.nvrtc.has_headers() {
            return self.compile(installed, &follow(installed, false));
        }
        let reached = follow(&[], false);
        if !reached.lacks_header && !reached.has_unknown_inputs {
            return self.compile(&[], &reached);
        }
        // Kept for later, they would be a second cache to bound and to guard against damage.
        let in_cache = self
            .cache
            .and_then(|folder| temporary().tempdir_in(folder).ok());
        let unpacked = in_cache
            .map_or_else(|| temporary().tempdir(), Ok)
            .map_err(|error| {
                Error::new(
                    ErrorKind::Library,
                    format!("there is nowhere to unpack CUDA's headers: {error}"),
                )
            })?;
        self.nvrtc.install_headers(unpacked.path())?;
        let folders = [unpacked.path().join("cccl"), unpacked.path().to_owned()];
        self.compile(&folders, &follow(&folders, true))
    }

    fn compile(&self, toolkit: &[PathBuf], reached: &Reached) -> Result<(Output, Option<String>)> {
        let Self { nvrtc, source, .. } = self;
        let target = self.wanted.choose(&nvrtc.architectures()?, nvrtc.version)?;
        let common = self.options(toolkit)?;
        let options = |kind: &str| {
            [
                &common[..],
                &[format!("--gpu-architecture={kind}_{}", target.name)],
            ]
            .concat()
        };

        let program = nvrtc.compile(
            source,
            None,
            &options(if target.is_ptx { "compute" } else { "sm" }),
        );
        let program = program.map_err(|error| self.advise(error, toolkit))?;
        let ptx = Ptx::parse(program.ptx()?.as_bytes()).map_err(unreadable)?;
        let image = if target.is_ptx {
            ptx.text.into_bytes()
        } else {
            program.cubin()?
        };
        let log = program.log()?;
        drop(program);
        if ptx.signatures.kernels.is_empty() {
            return Err(Error::new(
                ErrorKind::Compilation,
                format!(
                    "it defines no kernel for sm_{}; name a template's instances with `Source::instantiate`",
                    target.name
                ),
            ));
        }
        Image::new(&image).map_err(unreadable)?;

        let signatures = self.describe(
            without_library_constants(ptx.signatures),
            reached,
            options("compute"),
        )?;
        let output = Output {
            image,
            record: record(signatures, target.is_ptx),
            log,
        };
        Ok((
            output,
            reached
                .inputs
                .to_text()
                .filter(|_| !reached.has_unknown_inputs),
        ))
    }

    /// Adds C++ names and types to what the PTX tells, with the probe that build scripts use.
    fn describe(
        &self,
        signatures: Signatures,
        reached: &Reached,
        mut options: Vec<String>,
    ) -> Result<Signatures> {
        let Self { nvrtc, source, .. } = self;
        self.add_unless_given(&mut options, &["-w", "--disable-warnings"]);
        let offsetof = if nvrtc.version < FIRST_WITH_OFFSETOF {
            OFFSETOF
        } else {
            ""
        };
        let ask = |probe: &str| -> Result<Symbols> {
            let program = nvrtc.compile(source, Some(&[offsetof, probe].concat()), &options)?;
            Symbols::parse(program.ptx()?.as_bytes()).map_err(unreadable)
        };
        let own = built_ins() + &reached.own_text;
        let text = [&*own, &macros::expand(&own), "\n", &reached.toolkit_text].concat();
        probe::describe(signatures, &source.instances, text.as_bytes(), ask)
            .map_err(|error| Error::new(ErrorKind::Compilation, error.to_string()))
    }

    /// Adds the first of an option's spellings. Older NVRTCs refuse one that is given twice.
    fn add_unless_given(&self, options: &mut Vec<String>, spellings: &[&str]) {
        let is_given = |ours: &&str| {
            self.source
                .options
                .iter()
                .any(|it| option_name(it) == option_name(ours))
        };
        if !spellings.iter().any(is_given) {
            options.push(spellings[0].into());
        }
    }

    /// All but the architecture.
    fn options(&self, toolkit: &[PathBuf]) -> Result<Vec<String>> {
        let Source {
            folders, options, ..
        } = self.source;
        let mut all = vec![format!("--pre-include={DEFINES}")];
        for folder in folders.iter().chain(toolkit) {
            let not_unicode = || {
                Error::invalid(format!(
                    "the folder `{}` has a name that is not Unicode",
                    folder.display()
                ))
            };
            all.push(format!(
                "--include-path={}",
                folder.to_str().ok_or_else(not_unicode)?
            ));
        }
        if cfg!(target_os = "linux") {
            self.add_unless_given(&mut all, &["--modify-stack-limit=false"]);
        }
        if self.nvrtc.version >= FIRST_WITH_CACHE {
            self.add_unless_given(&mut all, &["--no-cache"]);
        }
        all.extend(options.iter().cloned());
        Ok(all)
    }

    /// Adds the way out to an error about a missing header.
    fn advise(&self, error: Error, toolkit: &[PathBuf]) -> Error {
        if !error.to_string().contains("open source file") {
            return error;
        }
        let Version { major, minor } = self.nvrtc.version;
        let extras = if major < 13 { "nvcc" } else { "crt" };
        let found = match toolkit {
            [] => "were not found".into(),
            _ => format!(
                "are those in {}",
                Vec::from_iter(toolkit.iter().map(|it| it.display().to_string())).join(", ")
            ),
        };
        let cudas = match self.nvrtc.has_headers() && !self.headers.1 {
            true => String::new(),
            false => format!(
                " CUDA's headers {found}; `pip install \"cuda-toolkit[cudart,cccl,{extras}]=={major}.{minor}.*\"` installs them all."
            ),
        };
        error.explained(ErrorKind::Compilation, |log| {
            format!(
                "{log}\nGive your own headers with `Source::header` or `Source::include`. NVRTC has none of the C and \
                 C++ libraries', but `<cuda/std/cstdint>` and its kin stand in for them.{cudas}"
            )
        })
    }
}

/// NVRTC leaves up to a thousand constants of CUDA's C++ library in the PTX. Asking for the types of those that no
/// kernel uses would take several more compilations.
fn without_library_constants(mut signatures: Signatures) -> Signatures {
    let Signatures {
        kernels, variables, ..
    } = &mut signatures;
    let uses = kernels
        .iter()
        .flat_map(|it| &it.behaviours)
        .flat_map(|it| &it.variables);
    let used: HashSet<_> = uses.map(|(symbol, _)| symbol).collect();
    let is_librarys = |symbol: &str| LIBRARY_SCOPES.iter().any(|it| symbol.contains(it));
    variables.retain(|it| it.escapes || used.contains(&it.symbol) || !is_librarys(&it.symbol));
    signatures
}

/// The probe guesses the names of members from the text, in which `__align__`, `float4` and its kin are not defined.
fn built_ins() -> String {
    let mut text = String::from("#define __align__(bytes)\nstruct dim3 { int x, y, z; };\n");
    for lane in VECTOR_LANES.split(' ') {
        for count in ["1", "2", "3", "4", "4_16a", "4_32a"] {
            text += &format!("struct {lane}{count} {{ int x, y, z, w; }};\n");
        }
    }
    text
}

/// The hashes, which tell a build script what is stale, have no use here.
fn record(signatures: Signatures, is_ptx: bool) -> String {
    let record = Record {
        version: Record::VERSION,
        source: "nvrtc".into(),
        format: if is_ptx { Format::Ptx } else { Format::Fatbin },
        image_hash: "none".into(),
        options_hash: "none".into(),
        inputs: Vec::new(),
        signatures,
    };
    record.to_string()
}

fn unreadable(error: cuda_driver_image::Error) -> Error {
    Error::new(
        ErrorKind::InvalidImage,
        format!("NVRTC's output is unreadable: {error}"),
    )
}
