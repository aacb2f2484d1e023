//! Other people's programs, each a process that loads the plug-in as a shared library.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cuda_harness::{
    TestResult, artifact, cuda_test, library, missing, on_simulator, output, workspace_root,
};

pub fn sources() -> PathBuf {
    workspace_root().join("tests/interop")
}

pub fn tool(variable: &str, default: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| OsString::from(default)))
}

pub fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|it| it.status.success())
}

/// Runs a program on this run's driver. On the simulator, anything that it finds fails the test.
pub fn run(command: &mut Command) -> TestResult<String> {
    if on_simulator() {
        command
            .env("CUDA_DRIVER_LIBRARY", library("cuda_sim")?)
            .env("CUDA_SIM_LOG", "1");
    }
    let ran = command.output()?;
    let text = [ran.stdout, ran.stderr]
        .map(|it| String::from_utf8_lossy(&it).into_owned())
        .concat();
    println!("{text}");
    if !ran.status.success() || text.contains("cuda-sim") {
        return Err(format!("{command:?} failed ({})", ran.status).into());
    }
    Ok(text)
}

/// The command that runs a script which needs `module`.
pub fn python_with(script: &str, module: &str) -> TestResult<Command> {
    let python = || tool("PYTHON", "python3");
    let probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))";
    if !succeeds(python().args(["-c", probe, module])) {
        return missing(&format!("Python with {module}"));
    }
    let mut command = python();
    command.arg("-B").arg(sources().join("python").join(script));
    Ok(command)
}

fn python(script: &str, module: &str) -> TestResult {
    run(python_with(script, module)?.env("PLUGIN", library("cuda_interop")?)).map(drop)
}

/// Runs `body` with an empty folder.
pub fn in_scratch(body: impl FnOnce(&Path) -> TestResult) -> TestResult {
    let folder = env::temp_dir().join(format!("cuda-interop-{}", std::process::id()));
    fs::create_dir(&folder)?;
    let result = body(&folder);
    fs::remove_dir_all(&folder)?;
    result
}

#[cuda_test(no_driver)]
fn python_passes_capsules() -> TestResult {
    python("with_capsules.py", "ctypes")
}

#[cuda_test(no_driver, timeout(120))]
fn pyarrow_agrees_with_our_structs() -> TestResult {
    python("with_pyarrow.py", "pyarrow")
}

#[cuda_test(gpu, no_driver, timeout(120))]
fn pytorch_calls_and_captures_the_plug_in() -> TestResult {
    python("with_torch.py", "torch")
}

#[cuda_test(gpu, no_driver, timeout(120))]
fn cupy_exchanges_tensors_with_the_plug_in() -> TestResult {
    python("with_cupy.py", "cupy")
}

#[cuda_test(gpu, no_driver, timeout(120))]
fn a_host_on_the_runtime_api_lends_its_streams() -> TestResult {
    if !succeeds(tool("NVCC", "nvcc").arg("--version")) {
        return missing("nvcc");
    }
    in_scratch(|folder| {
        let (host, hosts) = (folder.join("host"), sources().join("hosts"));
        let files = [
            hosts.join("gpu_runtime.cu"),
            hosts.join("pool_host.c"),
            library("cuda_interop")?,
        ];
        output(
            tool("NVCC", "nvcc")
                .args(["-arch=native", "-ldl", "-lpthread", "-o"])
                .arg(&host)
                .args(files),
        )?;
        assert!(run(&mut Command::new(host))?.contains("the host's results are right"));
        Ok(())
    })
}

#[cuda_test(no_driver)]
fn the_example_beside_cudarc_runs() -> TestResult {
    let Ok(example) = artifact("examples/beside_cudarc") else {
        return missing("the example, which `cargo test` builds unless given a filter or a target");
    };
    in_scratch(|folder| {
        let mut command = Command::new(example);
        // cudarc finds the driver only by its name.
        if on_simulator() {
            std::os::unix::fs::symlink(library("cuda_sim")?, folder.join("libcuda.so"))?;
            command.env("LD_LIBRARY_PATH", folder);
        }
        assert!(run(&mut command)?.contains("both libraries saw each other's work"));
        Ok(())
    })
}
