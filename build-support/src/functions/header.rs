//! Tells which parts of a preprocessed header are the library's own.

use std::path::Path;

use crate::{
    plan::{Plan, Source},
    preprocessed::{Crossing, crossings},
    step::INPUT,
};

/// The headers of C, POSIX and glibc that declare functions, less `.h`. A library may share a folder with them.
const STANDARD: &str = "aio alloca assert complex ctype dirent dlfcn endian errno execinfo fcntl fenv fnmatch getopt glob \
    grp iconv inttypes langinfo libgen libintl locale malloc math mqueue netdb poll pthread pwd regex sched search semaphore \
    setjmp signal spawn stdatomic stdbit stdio stdlib string strings syslog termios tgmath threads time uchar unistd utime \
    wchar wctype";
/// The folders that hold more of them.
const STANDARD_FOLDERS: [&str; 4] = ["sys", "arpa", "net", "netinet"];

/// The toolkit's headers that declare the runtime's and the driver's functions, which are no other library's.
const CUDA: [&str; 4] = [
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "cuda_device_runtime_api.h",
];

/// The offsets where the text moves to another file, each with whether that file is the library's.
pub(super) struct OwnParts(Vec<(usize, bool)>);

impl OwnParts {
    /// The library's files are those under the header's folder or an `include` folder, less the standard headers,
    /// CUDA's, and all that they include.
    pub(super) fn find(plan: &Plan, header: &Source, text: &str) -> Self {
        let mut folders = plan.includes.clone();
        folders.extend(
            header
                .path
                .parent()
                .filter(|_| header.path.is_file())
                .map(Path::to_owned),
        );
        let is_cuda = |path: &Path| CUDA.iter().any(|it| path.ends_with(it));
        let wants_cuda = is_cuda(&header.path);
        // For each file that is open, whether it is the library's, and whether a standard header led to it.
        let mut open = Vec::<(bool, bool)>::new();
        let mut parts = vec![(0, true)];
        for (offset, crossing) in crossings(text) {
            match crossing {
                Crossing::Enter { path, from, .. }
                    if from == Path::new(INPUT) && path.is_absolute() =>
                {
                    folders.extend(path.parent().map(Path::to_owned));
                    open.push((true, false));
                }
                Crossing::Enter {
                    path, is_system, ..
                } => {
                    let in_standard = open.last().is_some_and(|it| it.1)
                        || is_system && is_standard(&path)
                        || !wants_cuda && is_cuda(&path);
                    let is_own = !in_standard && folders.iter().any(|it| path.starts_with(it));
                    open.push((is_own, in_standard));
                }
                Crossing::Leave => _ = open.pop(),
            }
            parts.push((offset, open.last().is_none_or(|it| it.0)));
        }
        Self(parts)
    }

    pub(super) fn contains(&self, offset: usize) -> bool {
        self.0[self.0.partition_point(|(start, _)| *start <= offset) - 1].1
    }
}

fn is_standard(path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    // The headers of C++ have no extension.
    path.extension().is_none()
        || STANDARD_FOLDERS.iter().any(|it| folder == *it)
        || STANDARD
            .split(' ')
            .any(|it| path.file_stem() == Some(it.as_ref()))
}
