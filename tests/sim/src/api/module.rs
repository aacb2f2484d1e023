//! Loading PTX.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::sync::Arc;

use cuda_sys::{CUcontext, CUdeviceptr, CUfunction, CUjit_option, CUmodule, CUresult};

use super::function::Function;
use super::{Out, array, given, write_text};
use crate::Config;
use crate::call::Call;
use crate::memory::Kind;
use crate::ptx::Program;
use crate::table::{Status, valid};

const NOT_FOUND: CUresult = CUresult::CUDA_ERROR_NOT_FOUND;

/// A loaded program, which launches keep.
pub(crate) struct Code {
    pub program: Program,
    /// A byte that each launch reads, so that unloading is checked like freeing memory.
    pub address: u64,
    pub variables: Vec<u64>,
}

pub(crate) struct Module {
    pub context: CUcontext,
    code: Arc<Code>,
    /// One for each of the program's kernels.
    functions: Vec<CUfunction>,
}

/// The newest PTX that a driver reads.
fn newest_ptx(driver_version: i32) -> (u32, u32) {
    let (major, minor) = (
        driver_version as u32 / 1000,
        driver_version as u32 % 1000 / 10,
    );
    // CUDA 12.6 brought no new PTX, and 12.7 was not released.
    let skipped = u32::from(major == 12 && minor >= 6);
    (major.saturating_sub(4), minor - skipped)
}

/// The program in `image`, or the error and the compiler's log.
fn compile(image: &[u8], config: &Config) -> Result<Program, (CUresult, String)> {
    if image.starts_with(b"\x7fELF") || image.starts_with(&0xba55_ed50_u32.to_le_bytes()) {
        let log = "the simulator runs only PTX, not cubins or fatbins";
        return Err((CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU, log.into()));
    }
    if image.is_empty() {
        return Err((CUresult::CUDA_ERROR_INVALID_IMAGE, String::new()));
    }
    let invalid = |log| (CUresult::CUDA_ERROR_INVALID_PTX, log);
    let program = Program::parse(&String::from_utf8_lossy(image));
    let program = program.map_err(|error| invalid(error.to_string()))?;
    let (version, newest) = (program.version(), newest_ptx(config.driver_version));
    if version > newest {
        let log = format!(
            "fatal: Unsupported .version {}.{}; current version is '{}.{}'",
            version.0, version.1, newest.0, newest.1
        );
        return Err((CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION, log));
    }
    let (target, architecture) = (program.target(), config.architecture);
    if target > architecture {
        return Err(invalid(format!(
            "fatal: .target sm_{target} is newer than this sm_{architecture} device"
        )));
    }
    Ok(program)
}

fn install(call: &mut Call, context: CUcontext, program: Program) -> Status<CUmodule> {
    let mut variables = Vec::new();
    for variable in program.variables() {
        let start = call.allocate(context, Kind::Module, variable.size.max(1) as u64)?;
        let bytes = &mut given(call.memory.region_mut(start))?.bytes;
        bytes.fill(0, variable.size, [0; 4]);
        bytes.write(0, &variable.init);
        variables.push(start);
    }
    let address = call.allocate(context, Kind::Module, 1)?;
    let code = Arc::new(Code {
        program,
        address,
        variables,
    });
    let kernels = 0..code.program.kernels().len();
    let functions =
        kernels.map(|kernel| call.functions.insert(Function::new(context, &code, kernel)));
    let functions = functions.collect();
    Ok(call.modules.insert(Module {
        context,
        code,
        functions,
    }))
}

/// # Safety
///
/// `image` must be null or have a zero byte in it.
unsafe fn load(call: &mut Call, image: *const c_char, log: &mut String) -> Status<CUmodule> {
    let (context, _) = call.current()?;
    valid(!image.is_null())?;
    // SAFETY: by this function's contract. The headers of binary images have zero bytes too.
    let image = unsafe { CStr::from_ptr(image) }.to_bytes();
    let program = compile(image, &call.config).map_err(|(code, text)| {
        *log = text;
        code
    })?;
    let is_busy = !call.contexts[context].all_work.is_within(&call.queue.done);
    call.counts.stalls += u64::from(is_busy);
    call.stall_behind(context)?;
    install(call, context, program)
}

fn module(call: &Call, handle: CUmodule) -> Status<&Module> {
    let module = call.modules.get(handle)?;
    call.usable(module.context)?;
    Ok(module)
}

/// # Safety
///
/// `name` must be null or a C string.
unsafe fn position<'a>(
    mut names: impl Iterator<Item = &'a String>,
    name: *const c_char,
) -> Status<usize> {
    valid(!name.is_null())?;
    // SAFETY: by this function's contract.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    Ok(names
        .position(|known| known.as_bytes() == name)
        .ok_or(NOT_FOUND)?)
}

calls!(
    fn cuModuleLoadData(call: &mut Call, module: Out<CUmodule>, image: *const c_char) -> Status {
        // SAFETY: the caller passes an image.
        module.make(|| unsafe { load(call, image, &mut String::new()) })
    }

    fn cuModuleLoadDataEx(
        call: &mut Call,
        module: Out<CUmodule>,
        image: *const c_char,
        count: c_uint,
        options: *const CUjit_option,
        values: *mut *mut c_void,
    ) -> Status {
        use CUjit_option as Jit;
        // SAFETY: the caller passes `count` options.
        let options = unsafe { array(options, count as usize) }?;
        valid(options.is_empty() || !values.is_null())?;
        let mut errors = String::new();
        // SAFETY: the caller passes an image.
        let outcome = module.make(|| unsafe { load(call, image, &mut errors) });
        let index = |wanted| options.iter().position(|&option| option == wanted);
        for (buffer, size, text) in [
            (
                Jit::CU_JIT_ERROR_LOG_BUFFER,
                Jit::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                &*errors,
            ),
            (
                Jit::CU_JIT_INFO_LOG_BUFFER,
                Jit::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
                "",
            ),
        ] {
            if let Some((buffer, size)) = index(buffer).zip(index(size)) {
                // SAFETY: each option has a value, and these two are a buffer and its size.
                unsafe {
                    let (buffer, size) = (Out((*values.add(buffer)).cast()), values.add(size));
                    let written = write_text(&buffer, (*size).addr() as c_uint as usize, text);
                    *size = std::ptr::without_provenance_mut(written);
                }
            }
        }
        outcome
    }

    fn cuModuleUnload(call: &mut Call, handle: CUmodule) -> Status {
        module(call, handle)?;
        call.forbid_during_capture()?;
        let Module {
            context,
            code,
            functions,
        } = call.modules.remove(handle)?;
        for function in functions {
            call.functions.remove(function)?;
        }
        let starts = || code.variables.iter().copied().chain([code.address]);
        for start in starts() {
            let span = given(call.memory.region(start))?.span();
            call.release_from_host(span);
        }
        // The driver waits for the whole context. If every unload ordered work, one in the background could hide any
        // race. So only that of a blank module does, which can reach no memory and so is only there for the wait.
        let kernels = code.program.kernels();
        if code.variables.is_empty() && kernels.iter().all(|it| it.params.is_empty()) {
            let all = call.contexts[context].all_work.clone();
            call.stall(&all)?;
            call.queue.learn(&all);
        } else {
            call.stall_behind(context)?;
        }
        starts().for_each(|start| call.discard(start));
        Ok(())
    }

    fn cuModuleGetFunction(
        call: &mut Call,
        function: Out<CUfunction>,
        handle: CUmodule,
        name: *const c_char,
    ) -> Status {
        let module = module(call, handle)?;
        let names = module
            .code
            .program
            .kernels()
            .iter()
            .map(|kernel| &kernel.name);
        // SAFETY: the caller passes a name.
        function.set(module.functions[unsafe { position(names, name) }?])
    }

    fn cuModuleGetFunctionCount(call: &mut Call, count: Out<c_uint>, handle: CUmodule) -> Status {
        count.set(module(call, handle)?.functions.len() as c_uint)
    }

    fn cuModuleEnumerateFunctions(
        call: &mut Call,
        functions: Out<CUfunction>,
        room: c_uint,
        handle: CUmodule,
    ) -> Status {
        let all = module(call, handle)?.functions.iter().copied();
        valid(!functions.is_null())?;
        // SAFETY: the caller says how much room there is.
        unsafe { functions.fill(all.take(room as usize)) };
        Ok(())
    }

    fn cuModuleGetGlobal_v2(
        call: &mut Call,
        address: Out<CUdeviceptr>,
        size: Out<usize>,
        handle: CUmodule,
        name: *const c_char,
    ) -> Status {
        let code = &module(call, handle)?.code;
        let variables = code.program.variables();
        // SAFETY: the caller passes a name.
        let index = unsafe { position(variables.iter().map(|variable| &variable.name), name) }?;
        address.set_optional(code.variables[index]);
        size.set_optional(variables[index].size);
        Ok(())
    }
);
