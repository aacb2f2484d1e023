//! Tells why clang could not build a source, where the cause is not a mistake in it.

use crate::{Error, cargo, pip};

/// How the toolkit's headers begin.
const TOOLKIT_HEADERS: &str = "cuda cooperative_groups cub/ thrust/ crt/ nv/ mma.h cuComplex.h device_ math_constants.h \
    math_functions.h sm_ vector_types.h vector_functions.h builtin_types.h driver_types.h texture_ surface_";
/// How those of NVIDIA's libraries begin, each with the extra of `cuda-toolkit` that installs it.
const LIBRARY_HEADERS: [(&str, &str); 7] = [
    ("cublas", "cublas"),
    ("cufft", "cufft"),
    ("curand", "curand"),
    ("cusolver", "cusolver"),
    ("cusparse", "cusparse"),
    ("nvtx", "nvtx"),
    ("nvrtc", "nvrtc"),
];
/// How the names begin that nvcc gives every source, be they CUDA's own or those of the maths library.
const TOOLKIT_NAMES: &str = "__ cuda CUDA atomic half make_ nv_ tex1D tex2D tex3D surf sinpi cospi sincospi asinh acosh \
    atanh rcbrt cyl_bessel erfc erfinv exp10 fdim frexp rhypot ilogb j0 j1 jn lgamma llrint llround logb lrint lround modf \
    nanf nextafter norm3d norm4d normcdf rnorm remainder remquo scalb tgamma umin umax ullm llm y0f y1f ynf";

/// Adds the cause and the way out, going by the first error.
pub(super) fn explain(error: Error) -> Error {
    let text = error.to_string();
    let first = text
        .lines()
        .find_map(|it| Some(it.split_once("error: ")?.1));
    match first.and_then(note) {
        Some(note) => Error::new(format!("{text}note: {note}")),
        None => error,
    }
}

fn note(message: &str) -> Option<String> {
    let name = message.split('\'').nth(1).unwrap_or_default();
    let is_among = |starts: &str| starts.split_whitespace().any(|it| name.starts_with(it));
    let says = |phrases: &[&str]| phrases.iter().any(|it| message.contains(it));
    let needs_toolkit = |what: &str| {
        format!(
            "{what} the CUDA toolkit, and clang builds without it; {}",
            pip::how_to_install()
        )
    };
    if says(&["file not found"]) {
        let library = LIBRARY_HEADERS
            .iter()
            .find(|(start, _)| name.starts_with(start));
        let is_standard = !name.contains('.')
            || [
                "bits/", "sys/", "gnu/", "asm/", "std", "math.h", "assert.h", "string.h",
            ]
            .iter()
            .any(|it| name.starts_with(it));
        return Some(match (library, cargo::cross_target()) {
            (Some((_, extra)), _) => needs_toolkit(&format!("`{name}` is part of")).replace("cccl]", &format!("cccl,{extra}]")),
            _ if is_among(TOOLKIT_HEADERS) => needs_toolkit(&format!("`{name}` is part of")),
            (_, Some(target)) if is_standard => format!(
                "clang reads the standard headers of the target, `{target}`, and this machine has none; install that \
                 target's C++ compiler (on Debian, `apt install g++-{}`), or {}",
                target.replace("-unknown", "").replace("pc-windows-gnu", "w64-mingw32").replace('_', "-"),
                pip::how_to_install()
            ),
            _ if is_standard => "clang found no C++ standard library; install one (on Debian, `apt install g++`)".into(),
            _ => "headers are looked for beside the file that includes them, in the folders given to `include`, and in the system's".into(),
        });
    }
    if says(&["needs target feature"]) {
        return Some(
            "the code needs a newer GPU than it is built for; name one with `architectures`".into(),
        );
    }
    if says(&["reference to __global__ function"])
        || says(&["no matching function"]) && says(&["__global__"])
    {
        return Some(needs_toolkit("a launch from a kernel takes"));
    }
    let is_unknown = says(&[
        "undeclared identifier",
        "unknown type name",
        "no matching function",
        "reference to __host__ function",
        "no template named",
    ]);
    (is_unknown && is_among(TOOLKIT_NAMES))
        .then(|| needs_toolkit(&format!("`{name}` seems to come from")))
}
