//! Puts a builder's objects in an archive, and tells Cargo to link it and what it needs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    host::cc_build,
    tools::{Language, Tools},
    unit::{CACHE, Output},
};
use crate::{
    cargo,
    error::{Error, Result},
    hash,
    image::text,
    output::write_if_changed,
    plan::Plan,
    scratch::Scratch,
    step::{OUTPUT, Site, Step},
};

pub(super) fn link(plan: &Plan, tools: &Tools, outputs: &[Output]) -> Result<()> {
    let objects: Vec<_> = outputs.iter().flat_map(|it| &it.object).collect();
    if objects.is_empty() {
        return Ok(());
    }
    let needs = |is_it: fn(&str) -> bool| {
        let mut undefined = objects.iter().flat_map(|it| &it.symbols.undefined);
        undefined.any(|it| is_it(it))
    };
    // Each builder of a script has an archive of its own.
    let sources = hash::Fields::default().add("source", plan.sources.iter().map(|it| &it.name));
    let name = format!("cuda_driver_functions_{}", &sources.finish()[..8]);
    let mut build = cc_build(plan, objects.iter().any(|it| it.language != Language::C));
    let folder = plan.out_dir.join(CACHE);
    build.out_dir(&folder);
    let failed = |error: cc::Error| Error::new(format!("cannot link the functions: {error}"));

    let mut paths: Vec<_> = objects.iter().map(|it| it.path.clone()).collect();
    let mut archive = build.try_create_archive(&name, &paths).map_err(failed)?;
    // Only code that was compiled with `-rdc=true` asks for this.
    let is_relocatable = needs(|it| it.starts_with("__cudaRegisterLinkedBinary"));
    if is_relocatable {
        let linked = device_link(plan, tools, &archive, folder.join(&name));
        paths.push(linked.map_err(|error| error.context("cannot link the code for the GPU"))?);
        archive = build.try_create_archive(&name, &paths).map_err(failed)?;
    }
    cc::try_emit_link_directives(&build, archive).map_err(failed)?;

    if is_relocatable {
        cargo::link("cudadevrt", &tools.toolkit.folder_of("cudadevrt")?);
    }
    let is_from_runtime = |symbol: &str| {
        let rest = symbol.trim_start_matches('_').strip_prefix("cuda");
        rest.is_some_and(|it| it.starts_with(char::is_uppercase))
    };
    match tools.toolkit.folder_of("cudart_static") {
        Ok(folder) if needs(is_from_runtime) => cargo::link("cudart_static", &folder),
        Err(error) if objects.iter().any(|it| it.language == Language::Cuda) => return Err(error),
        _ => {}
    }
    Ok(())
}

/// Returns the object that joins the GPU's code in `archive`, which it writes beside `stem`.
fn device_link(plan: &Plan, tools: &Tools, archive: &Path, stem: PathBuf) -> Result<PathBuf> {
    let (nvcc, target) = tools.nvcc()?;
    let (step, scratch) = (
        Step::DeviceLink(target),
        Scratch::new(stem.with_extension("scratch"), true)?,
    );
    let scratch = scratch.path();
    tools.toolkit.copy_device_runtime(scratch)?;
    fs::copy(archive, scratch.join(step.input())).map_err(Error::io("copy", archive))?;
    cargo::warn(&nvcc.run(
        Site {
            plan,
            scratch,
            source_folder: None,
        },
        step,
    )?);
    let object = stem.with_extension("o");
    write_if_changed(&object, &text::read(&scratch.join(OUTPUT))?)?;
    Ok(object)
}
