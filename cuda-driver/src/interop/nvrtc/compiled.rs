//! NVRTC's output for one source and architecture.

use std::fmt;

use cuda_driver_image::Record;

use super::check;
use super::declared::Declared;
use crate::error::{Error, ErrorKind, Result};
use crate::module::declarations::Declarations;
use crate::module::declared::{Bound, Found};
use crate::{Context, Module};

/// A [`Source`](super::Source) that has been compiled, with the C++ signatures of its kernels and variables.
///
/// It can be loaded into any number of contexts whose devices have the architecture that it was compiled for.
#[derive(Clone)]
pub struct Compiled {
    pub(super) name: String,
    pub(super) output: Output,
    pub(super) is_from_cache: bool,
}

/// What the cache keeps.
#[derive(Clone)]
pub(super) struct Output {
    pub(super) image: Vec<u8>,
    /// A signature file, as a build script would have written.
    pub(super) record: String,
    pub(super) log: String,
}

impl Compiled {
    /// [Checks](Self::check) the declarations of a [`#[kernels]`](crate::kernels) type, and loads the code as that type.
    ///
    /// # Errors
    /// As for [`check`](Self::check), and if the driver refuses the code.
    ///
    /// # Safety
    /// Every `safe` item of `T` is true of this source too: its `unsafe extern` block cannot vouch for text that it
    /// never saw.
    pub unsafe fn load<T: Declared>(&self, context: &Context) -> Result<T> {
        let record = self.record()?;
        let found = self.find::<T>(&record)?;
        let (declared, Output { image, record, .. }) = (T::__types().declarations, &self.output);
        // SAFETY: the image is NVRTC's, the types have been compared, and the caller vouches for the rest.
        unsafe { Bound::compiled(context, declared, image, record, &found) }.map(T::__new)
    }

    /// Loads the code with no declarations. Its kernels are found by their C++ names, and
    /// [`Module::typed_kernel`] checks them as it does those of a build script.
    ///
    /// # Errors
    /// If the driver refuses the code.
    pub fn load_module(&self, context: &Context) -> Result<Module> {
        let (label, Output { image, record, .. }) = (format!("`{}`", self.name), &self.output);
        // SAFETY: the image is NVRTC's, and the record tells what its kernels do.
        unsafe { Module::new(context, label, image, Some(record), &Declarations::NONE) }
    }

    /// Compares each declaration of a [`#[kernels]`](crate::kernels) type with its C++ signature, and with the
    /// stores that its code makes. This needs no GPU.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidImage`], naming every kernel or variable that is missing or has other types.
    pub fn check<T: Declared>(&self) -> Result<()> {
        self.find::<T>(&self.record()?).map(drop)
    }

    fn find<'a, T: Declared>(&self, record: &'a Record) -> Result<Vec<Found<'a>>> {
        let (types, source) = (T::__types(), &self.name);
        check::block(types, &record.signatures).map_err(|error| {
            error.doing(format_args!(
                "use `{source}` as `{}`",
                types.declarations.name
            ))
        })
    }

    fn record(&self) -> Result<Record> {
        Record::parse(self.output.record.as_bytes()).map_err(|error| {
            Error::new(ErrorKind::InvalidImage, error.to_string())
                .doing(format_args!("read the signatures of `{}`", self.name))
        })
    }

    /// A cubin, or PTX if the device is newer than NVRTC.
    #[must_use]
    pub fn image(&self) -> &[u8] {
        &self.output.image
    }

    /// The compiler's warnings, also if the code came from the cache.
    #[must_use]
    pub fn log(&self) -> &str {
        &self.output.log
    }

    /// Whether it was read from the cache, so that NVRTC did not run.
    #[must_use]
    pub fn is_from_cache(&self) -> bool {
        self.is_from_cache
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("name", &self.name)
            .field("is_from_cache", &self.is_from_cache)
            .finish_non_exhaustive()
    }
}

/// NVRTC's output may not run on the simulator, so this loads clang's in its place.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Driver, LaunchConfig};

    #[crate::kernels(Portable)]
    unsafe extern "C" {
        #[link_name = "ops::polynomial"]
        #[launch(threads = n)]
        safe fn polynomial(#[len(x)] n: u32, x: &mut [f32]);

        #[launch(grid = 1, block = 1)]
        fn gather(job: Gather<'_>, scale: &[[f32; 2]], out: &mut [f32]);

        #[link_name = "ops::coefficients"]
        safe static COEFFICIENTS: [f32; 3];
        safe static SQUARES: [i32; 4];
    }

    #[derive(crate::Param)]
    #[repr(C)]
    struct Gather<'a> {
        from: [crate::View<'a, [f32; 4]>; 2],
        at: [i32; 2],
    }

    #[test]
    fn names_constness_and_alignment_come_from_the_record() -> Result<()> {
        let read = |extension| {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/downstream/prebuilt");
            std::fs::read_to_string(format!("{folder}/portable-a2f90c59.{extension}")).unwrap()
        };
        let compiled = Compiled {
            name: "portable.cu".into(),
            output: Output {
                image: read("ptx").into(),
                record: read("sig"),
                log: String::new(),
            },
            is_from_cache: false,
        };
        // SAFETY: the simulator behaves as the driver does.
        unsafe { Driver::install("simulator", cuda_sim::lookup) }?;
        let context = Context::primary(0)?;
        let stream = context.create_stream()?;
        // SAFETY: the declarations are true of that file.
        let kernels: Portable = unsafe { compiled.load(&context) }?;

        let mut x = stream.upload(&[2.0f32, 3.0, 0.0])?;
        stream.copy(&[1.0, 10.0, 100.0], &mut kernels.coefficients()?)?;
        kernels.polynomial(&stream, &mut x)?;
        assert_eq!(stream.download(&x)?, [421.0, 931.0, 1.0]);
        kernels.module().kernel("polynomial")?;

        assert_eq!(stream.download(&kernels.squares()?)?, [1, 4, 9, 16]);
        let error = stream.copy(&[0; 4], &mut kernels.squares()?).unwrap_err();
        assert!(error.to_string().contains("const"), "{error}");

        let (rows, mut out) = (stream.zeros::<[f32; 4]>(1)?, stream.zeros::<f32>(1)?);
        let job = Gather {
            from: [rows.as_view(), rows.as_view()],
            at: [0; 2],
        };
        let shifted = x.slice(1..).cast::<[f32; 2]>()?;
        // SAFETY: it would read the first element of each.
        let error = unsafe { kernels.gather(&stream, job, &shifted, &mut out) }.unwrap_err();
        assert!(error.to_string().contains("aligned to 8"), "{error}");

        let module = compiled.load_module(&context)?;
        assert!(
            module
                .typed_kernel::<(usize, f32, &[f32])>("ops::scale<float>")
                .is_err()
        );
        let scale = module.typed_kernel::<(usize, f32, &mut [f32])>("ops::scale<float>")?;
        // SAFETY: it touches the first `n` elements.
        unsafe { scale.launch(&stream, LaunchConfig::threads(3), (3, 2.0, &mut x)) }?;
        assert_eq!(stream.download(&x)?, [842.0, 1862.0, 2.0]);
        Ok(())
    }
}
